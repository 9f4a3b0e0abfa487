"""All that a function depends on in the user's own code: source text, and the data that it names.

In its own file that is what it reaches, so a figure beside it is no part of it. Any other own
module that it uses counts whole, with those that this imports. A library counts by name alone.
"""

import ast
import collections
import copyreg
import dataclasses
import os
import sys
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from .digests import digest, exact_digest
from .source_text import (
    PACKAGE,
    Definition,
    Module,
    definition_of,
    imported_by,
    is_own,
    nested_codes,
    own_module,
    text_of,
)

_DATA_ENDINGS = (".npy", ".npz", ".csv", ".tsv", ".parquet", ".mat", ".h5", ".pt", ".safetensors")
_CONTAINERS = (list, dict, set, collections.deque)
_NAMES_OF_CODE_WITHOUT_TEXT: weakref.WeakKeyDictionary[CodeType, str] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Source:
    text: str
    """A digest of the source text alone."""
    text_and_data: str
    words: frozenset[str]
    """The attributes and strings in the code that it reaches."""
    is_built_in: bool
    data_files: tuple[Path, ...]
    """Those that its text names outright, in the working folder or beside its module."""


def source_of(value: object, array_digest: Callable[[Any], str] = exact_digest) -> Source:
    walk = _Walk(array_digest)
    pending = [value]
    while pending:  # not recursion, since a notebook's objects can be deep
        pending += reversed(list(walk.visit(pending.pop())))
    text = digest([walk.texts, _whole_texts(walk.modules - {walk.home})])
    is_built_in = walk.home is not None and walk.home.package.startswith(PACKAGE)
    names = sorted(word for word in walk.words if word.endswith(_DATA_ENDINGS))
    folders = [Path(), *sorted({Path(module.file).parent for module in walk.modules})]
    files = tuple(file for name in names for each in folders if os.path.isfile(file := each / name))  # noqa: PTH113 (never raises)
    return Source(text, digest([text, walk.data]), frozenset(walk.words), is_built_in, files)


class _Walk:
    def __init__(self, array_digest: Callable[[Any], str]) -> None:
        self._array_digest = array_digest
        self._seen: dict[int, tuple[int, object]] = {}  # held, so that no id is used twice
        self.texts: list[str] = []
        self.data: list[str] = []
        self.words: set[str] = set()
        self.modules: set[Module] = set()
        self.home: Module | None = None

    def visit(self, value: Any) -> Iterable[object]:
        """Note what is in `value` itself, and return the values that it holds or names."""
        if type(value) in (type(None), bool, int, float, complex, str, bytes, range):
            self.data.append(repr(value))
            self.words.update([value] if isinstance(value, str) else [])
            return ()
        if type(value) in (tuple, frozenset):
            self.data.append(f"{type(value).__name__} of {len(value)}")
            return value if isinstance(value, tuple) else sorted(value, key=repr)
        if id(value) in self._seen:
            self.data.append(f"as number {self._seen[id(value)][0]}")
            return ()
        self._seen[id(value)] = len(self._seen), value
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            return () if self._use(value) else [value.__name__]
        return self._instance(value)

    def _function(self, function: FunctionType) -> Iterator[object]:
        code = function.__code__
        module = Module(code.co_filename, function.__globals__.get("__package__") or "")
        held = _closure(function)
        if is_own(*module) and not _is_generated(function):
            self.home = self.home or module
            self.modules.add(module)
            yield from self._own_function(function, module, held)
        elif _is_importable(function):
            yield f"{function.__module__}.{function.__qualname__}"
            return
        else:  # a library made it to order, perhaps around a function of the user's
            yield code.co_qualname, tuple(held.values())
        yield function.__defaults__, function.__kwdefaults__

    def _own_function(
        self, function: FunctionType, module: Module, held: dict[str, Any]
    ) -> Iterator[object]:
        code = function.__code__
        mentioned = {name for each in nested_codes(code) for name in each.co_names}
        names = {k: function.__globals__[k] for k in mentioned & function.__globals__.keys()} | held
        if definition := definition_of(code):
            self.texts.append(ast.unparse(definition))
            self.modules |= imported_by(definition, module.package)
            self.words.update(_words(definition))
            names = _only_those_read(definition, names)
        else:  # nothing can show it to be the same in another process
            self.texts.append(_NAMES_OF_CODE_WITHOUT_TEXT.setdefault(code, uuid.uuid4().hex))
            self.words |= mentioned
        for name in sorted(names.keys() - {"__file__", "__name__"}):
            yield names[name]
            yield from _attributes(names[name], mentioned, depth=8)

    def _class(self, kind: type) -> Iterator[object]:
        home = sys.modules.get(kind.__module__)
        is_in_a_file = hasattr(home, "__file__") or kind.__module__ in sys.builtin_module_names
        if is_in_a_file and not self._use(home):
            yield f"{kind.__module__}.{kind.__qualname__}"
            return
        yield kind.__qualname__, kind.__bases__
        for name, member in vars(kind).items():
            if callable(member) or not name.startswith("__"):
                yield name, member
        if dataclasses.is_dataclass(kind):
            yield [(f.name, f.default, f.default_factory) for f in dataclasses.fields(kind)]

    def _instance(self, value: Any) -> Iterator[object]:
        kind = type(value)
        if isinstance(value, np.ndarray | np.generic) or hasattr(kind, "addressable_shards"):
            is_of_objects = getattr(value.dtype, "hasobject", False)
            yield value.tolist() if is_of_objects else self._array_digest(value)
        elif isinstance(value, PurePath):  # a study's folder may move
            self.words.add(str(value))
            home = self.home if value.is_absolute() else None
            yield os.path.relpath(value, home.file) if home else str(value)
        elif kind in (list, set):
            yield tuple(value) if kind is list else frozenset(value)
        elif kind is dict:
            yield tuple(value.items())
        elif isinstance(value, property):
            yield value.fget
        elif callable(value) or isinstance(value, classmethod):
            wrapped = getattr(value, "__wrapped__", None)
            yield from (kind, wrapped if wrapped else _pickled_parts(value))
        elif kind.__module__.startswith("mechinterp.sweeps"):  # open runs, which hold caches
            yield repr(value) if "__repr__" in vars(kind) else kind
        else:
            yield from (kind, _pickled_parts(value))

    def _use(self, module: object) -> bool:
        """Whether it is the user's own. If so, its text will count."""
        if own := own_module(module):
            self.modules.add(own)
        return own is not None


def _pickled_parts(value: object) -> object:
    """What pickle would store of it, or None if it is such a thing as a lock or an open file."""
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        parts = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:
        return None
    if isinstance(parts, str):
        return parts
    return [list(part) if isinstance(part, Iterator) else part for part in parts[1:]]


def _closure(function: FunctionType) -> dict[str, Any]:
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            held[name] = cell.cell_contents
        except ValueError:  # not yet assigned
            continue
    return held


def _is_importable(function: FunctionType) -> bool:
    """Whether it is a library's, and its name alone says which it is."""
    found: object = sys.modules.get(function.__module__)
    if not hasattr(found, "__file__") or own_module(found):
        return False
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function


def _is_generated(function: FunctionType) -> bool:
    """Whether it is a method that a dataclass or a named tuple wrote for itself."""
    of_a_tuple = str(function.__globals__.get("__name__")).startswith("namedtuple_")
    return of_a_tuple or function.__code__.co_qualname.startswith("__create_fn__")


def _attributes(value: object, mentioned: set[str], depth: int) -> Iterator[object]:
    """What `helpers.SCALE` and its like stand for, as they are in memory."""
    if isinstance(value, ModuleType) and depth and own_module(value):
        for name in sorted((mentioned & vars(value).keys()) - {"__file__", "__name__"}):
            yield vars(value)[name]
            yield from _attributes(vars(value)[name], mentioned, depth - 1)


def _only_those_read(definition: Definition, names: Mapping[str, Any]) -> dict[str, Any]:
    """A container that is only added to, as by `seen.append(x)` or `seen[x] = 1`, is no input."""
    added_to = set()
    for node in ast.walk(definition):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name) as use))) | ast.Subscript(
                ast.Name(name) as use, _, ast.Store()
            ) if isinstance(names.get(name), _CONTAINERS):
                added_to.add(use)
    uses = [node for node in ast.walk(definition) if isinstance(node, ast.Name)]
    read = {use.id for use in uses if isinstance(use.ctx, ast.Load) and use not in added_to}
    return {name: value for name, value in names.items() if name in read}


def _words(definition: Definition) -> Iterator[str]:
    """Strings, and attributes that end a chain and are not called. `config.model` stays whole."""
    nodes = list(ast.walk(definition))
    inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    inner |= {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and node not in inner:
            yield node.attr
            yield ".".join(ast.unparse(node).split(".")[-2:])
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def _whole_texts(modules: set[Module]) -> list[str]:
    texts: dict[Module, str] = {}
    pending = list(modules)
    while pending:
        if (module := pending.pop()) not in texts:
            texts[module], imported = text_of(module)
            pending += imported
    return sorted(filter(None, texts.values()))
