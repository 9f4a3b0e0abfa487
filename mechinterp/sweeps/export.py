"""Copy a folder's small results, without its checkpoints."""

import dataclasses
import json
import shutil
from pathlib import Path

from ..errors import UsageError
from .files import replacing
from .folder import Folder
from .sweep import Sweep
from .tables import write_runs_csv

_RESULTS = (
    "manifests/*.json",
    "batches/*/progress.json",
    "batches/*/curves.npz",
    "batches/*/measures/*.npz",
    "measures.json",
    "summary.json",
    "claims.json",
    "figures/*.png",
    "figures/*.pdf",
)


def export(source: Folder, destination: Folder) -> None:
    """An earlier export of the same study at `destination` is replaced. Other files there stay."""
    sweep = source.read_sweep()
    if destination.path.is_relative_to(source.path):
        raise UsageError(f"Cannot export {source.shown} into itself. Choose a folder outside it.")
    destination.require_free_or_ours()
    if destination.exists():
        earlier = destination.read_sweep()
        if not earlier.exported or earlier.study != sweep.study:
            raise UsageError(f"{destination.shown} holds another sweep. Choose a new folder.")
    destination.require_writable()

    destination.path.mkdir(parents=True, exist_ok=True)
    with destination.lock():
        for file in _results(destination):
            if file.parent.name != "figures":  # the user may have added some
                file.unlink()
        for directory in sorted(destination.path.glob("batches/**/"), reverse=True):
            if not any(directory.iterdir()):
                directory.rmdir()
        names = _file_names(sweep)
        public = json.loads(_shortened(json.dumps(sweep.to_json()), names))
        destination.write_sweep(dataclasses.replace(Sweep.from_json(public), exported=True))
        for file in _results(source):
            with replacing(destination.path / file.relative_to(source.path)) as copy:
                if file.suffix == ".json":
                    copy.write(_shortened(file.read_text(), names).encode())
                else:
                    with file.open("rb") as original:
                        shutil.copyfileobj(original, copy)
        write_runs_csv(destination)
    (destination.path / ".lock").unlink(missing_ok=True)


def _results(folder: Folder) -> list[Path]:
    return [file for pattern in _RESULTS for file in sorted(folder.path.glob(pattern))]


def _file_names(sweep: Sweep) -> dict[str, str]:
    """Each input's path and its file name, as JSON spells them, longest first."""
    paths = sorted((path for path in sweep.inputs if Path(path).name), key=len, reverse=True)
    return {json.dumps(path)[1:-1]: json.dumps(Path(path).name)[1:-1] for path in paths}


def _shortened(json_text: str, names: dict[str, str]) -> str:
    for path, name in names.items():
        json_text = json_text.replace(path, name)
    return json_text
