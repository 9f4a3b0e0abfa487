"""Import a study, built in or from the user's own folder."""

import contextlib
import importlib
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from ...errors import UsageError, require_local, unknown_name
from ...training.numerics import fixed_draws
from ..origins.digests import content_digest, digest, rounded_digest
from ..origins.source import source_of
from ..origins.source_text import PACKAGE, USERS_PACKAGE, is_library
from .about import About, completed
from .catalog import built_in_studies
from .study import Study

_load_count = itertools.count()
_sibling_modules: set[str] = set()


@dataclass(frozen=True)
class StudyFile:
    name: str
    """`paper/study`, or the name of the user's file without its folder."""
    study: Study
    get_config: Callable[[str], Any]
    source: str | None
    """A digest of the user's own files that the study imported. None if it is built in."""
    header: str = ""
    """The file's docstring."""

    @property
    def is_built_in(self) -> bool:
        return self.source is None and "/" in self.name

    @cached_property
    def about(self) -> About:
        return completed(self.study.about, self.header, self.name if self.is_built_in else None)

    @cached_property
    def task_source(self) -> str:
        """A digest of the code that builds the task, which is the same on every machine."""
        task, stop = self.study.task, self.study.stop
        return source_of([task, stop] if stop else task, rounded_digest).text_and_data


def load_study(reference: str | Path) -> StudyFile:
    built_in, name = built_in_studies(), str(reference)
    source = None
    require_local("The study", name)
    if name in built_in:
        module = importlib.import_module(f"{PACKAGE}.{name.replace('/', '.configs.')}")
    elif name.endswith(".py"):
        module, source = import_user_file(Path(name))
        name = Path(name).name
    else:
        hint = " For a study of your own, give the path of its .py config file."
        raise UsageError(str(unknown_name("study", name, built_in)) + hint)
    study, get_config = getattr(module, "STUDY", None), getattr(module, "get_config", None)
    if not isinstance(study, Study) or not callable(get_config):
        raise UsageError(f"{name} must define get_config(scale) and STUDY = mechinterp.Study(...).")
    file = StudyFile(name, study, get_config, source, inspect.getdoc(module) or "")
    if source:  # now, before a file is edited, a cache fills or another study takes a module's name
        _ = file.task_source, [measure.stored_version for measure in study.named_measures]
    return file


def import_user_file(path: Path) -> tuple[ModuleType, str]:
    """Import `path` afresh. Return it, and a digest of what it imported from its own folder.

    That folder is the file's, or the one above `configs/`. Both `from ..model import Net` and
    `from model import Net` work.
    """
    file = path.expanduser().resolve()
    if not file.is_file():
        raise UsageError(f"There is no file {path}.")
    if "." in file.stem:
        raise UsageError(f"Python cannot import {file.name}: remove the dots from its name.")
    root = file.parents[1] if file.parent.name == "configs" else file.parent
    package = module_from_spec(
        ModuleSpec(f"{USERS_PACKAGE}{next(_load_count)}", None, is_package=True)
    )
    package.__path__ = [str(root)]
    sys.modules[package.__name__] = package
    while _sibling_modules:  # a notebook must see edits, and another folder's `model.py`
        sys.modules.pop(_sibling_modules.pop(), None)
    importlib.invalidate_caches()

    name = ".".join([package.__name__, *file.relative_to(root).with_suffix("").parts])
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    folders = [str(root), str(file.parent)]
    sys.path[:0] = folders
    sys.dont_write_bytecode = True  # cached bytecode misses an edit made within the same second
    try:
        with users_code(f"Importing {path}"):
            module = importlib.import_module(name)
    finally:
        for folder in folders:
            sys.path.remove(folder)
        sys.dont_write_bytecode = wrote_bytecode

    own = {key: found for key in sys.modules.copy() if (found := _file_under(root, key))}
    _sibling_modules.update(own.keys() - before)
    # A sibling that the notebook imported earlier counts too, if the study uses a name from it.
    used = own.keys() - before
    for key in list(used):
        for value in vars(sys.modules[key]).values():
            home = getattr(value, "__name__" if isinstance(value, ModuleType) else "__module__", "")
            used |= {str(home)} & own.keys()
    return module, digest(sorted({content_digest(own[key]) for key in used}))


@contextlib.contextmanager
def users_code(action: str) -> Iterator[None]:
    """Report an exception in a study's own code as the user's mistake, with its line."""
    try:
        with fixed_draws():
            yield
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{action} failed: {describe(error)}") from error


def describe(error: BaseException) -> str:
    """An exception in a line or two, with the last line outside any library that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not is_library(frame.filename)]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    message = "\n".join(str(error).splitlines()[:3])
    return f"{type(error).__name__}: {message}{where}"


def _file_under(root: Path, module_name: str) -> Path | None:
    file = getattr(sys.modules[module_name], "__dict__", {}).get("__file__")
    if not isinstance(file, str) or module_name == "__main__" or is_library(file):
        return None
    return Path(file) if Path(file).is_relative_to(root) else None
