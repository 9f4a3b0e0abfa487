"""The `new` command: a copy of the template experiment, anywhere or among the papers."""

import keyword
import re
import shlex
from argparse import Namespace
from pathlib import Path

from ..errors import UsageError
from ..sweeps.spec.catalog import papers_folder
from ..sweeps.store.folder import Folder

_TEMPLATE = Path(__file__).parents[1] / "template"
_CONFIG = "configs/parity.py"


def new_experiment(arguments: Namespace) -> None:
    folder = Folder(arguments.folder)
    # A fresh repository, or a folder with a .venv, counts as empty.
    if folder.path.exists() and (not folder.path.is_dir() or any(folder.path.glob("[!.]*"))):
        raise UsageError(f"{folder.shown} exists and is not an empty folder. Choose a new name.")
    texts = {
        file.relative_to(_TEMPLATE).as_posix(): file.read_text("utf-8")
        for file in (*_TEMPLATE.rglob("*.py"), _TEMPLATE / "README.md")
    }
    if folder.path.parent == papers_folder().resolve():
        texts = _as_paper(texts, folder.path.name)
        commands = f"mechinterp run {folder.path.name}/parity"
    elif (folder.path.parent / "keys.toml").exists() and folder.path.parent.name == "experiments":
        raise UsageError(
            f"{folder.shown} would be a paper of a checkout that is not the installed one. Run "
            "`pip install --editable .` in that checkout first."
        )
    else:
        # Such a folder is no package, so pytest imports from it by plain names.
        texts["test_study.py"] = texts["test_study.py"].replace("from .", "from ")
        commands = f"cd {shlex.quote(str(folder.shown))}\n  mechinterp run {_CONFIG}"
    folder.require_writable()
    for name, text in texts.items():
        (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
        (folder.path / name).write_text(text, "utf-8")
    print(f"Wrote an experiment. Its README.md says what to change. To try it:\n\n  {commands}")


def _as_paper(texts: dict[str, str], paper: str) -> dict[str, str]:
    """The template as a package, whose commands name the study and not its file."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", paper) or keyword.iskeyword(paper):
        raise UsageError(
            f"A paper is a Python package, so it cannot be called {paper!r}. "
            "Use lower-case letters, digits and underscores, as in my_paper."
        )
    files = {
        "__init__.py": '"""A paper: its studies, and the code that they share."""\n',
        "configs/__init__.py": '"""One file a study."""\n',
    }
    for name, text in texts.items():
        text = text.replace(f" --study={_CONFIG}", "")
        files[name] = re.sub(rf"(run|launch) {re.escape(_CONFIG)}", rf"\1 {paper}/parity", text)
    return files
