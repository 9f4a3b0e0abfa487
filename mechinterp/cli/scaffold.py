"""The `new` command: a copy of the template experiment."""

import shlex
import shutil
from pathlib import Path

from ..errors import UsageError
from ..sweeps.store.folder import Folder

_TEMPLATE = Path(__file__).parents[1] / "template"


def new_experiment(path: str) -> None:
    folder = Folder(path)
    if folder.path.exists() and (not folder.path.is_dir() or _visible(folder.path)):
        raise UsageError(f"{folder.shown} exists and is not an empty folder. Choose a new name.")
    folder.require_writable()
    for file in (*_TEMPLATE.rglob("*.py"), _TEMPLATE / "README.md"):
        copy = folder.path / file.relative_to(_TEMPLATE)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)  # without the permissions of a read-only installation
    print("Wrote an experiment. Its README.md says what to change. To try it:\n")
    print(f"  cd {shlex.quote(str(folder.shown))}\n  mechinterp run configs/parity.py")


def _visible(folder: Path) -> list[Path]:
    """A fresh repository, or a folder with a .venv, counts as empty."""
    return list(folder.glob("[!.]*"))
