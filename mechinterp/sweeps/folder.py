"""A sweep folder on disk. docs/format.md describes it. Reading one needs no JAX."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import UsageError
from .batch import Batch
from .files import digest, read_json, write_json
from .sweep import FORMAT, Sweep

# What a first command can leave behind if it is killed before sweep.json appears.
_OUR_LEFTOVERS = {".lock", ".sweep.json.tmp"}


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.shown = Path(path).expanduser()
        self.path = Path(os.path.realpath(self.shown))  # Orbax needs an absolute path
        self._lock: FileLock | None = None

    def exists(self) -> bool:
        return os.path.isfile(self.path / "sweep.json")  # noqa: PTH113 (never raises)

    def lock(self) -> FileLock:
        """Covers the top-level files. The system releases it if its holder dies."""
        self._lock = self._lock or FileLock(self.path / ".lock")
        return self._lock

    def read_sweep(self) -> Sweep:
        if not self.exists():
            raise UsageError(f"{self.shown} is not a sweep folder: it has no sweep.json.")
        stored = read_json(self.path / "sweep.json")
        version = stored.get("format") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise UsageError(
                f"{self.shown} has format {version}, and this version of mechinterp reads up "
                f"to {FORMAT}. Upgrade mechinterp."
            )
        try:
            return Sweep.from_json(stored)
        except (AttributeError, KeyError, TypeError) as error:
            raise UsageError(
                f"The sweep.json in {self.shown} is not one of mechinterp's."
            ) from error

    def write_sweep(self, sweep: Sweep) -> None:
        write_json(self.path / "sweep.json", sweep.to_json())

    def batches(self) -> list[Batch]:
        manifests = sorted((self.path / "manifests").glob("[!.]*.json"))
        try:
            entries = [entry for manifest in manifests for entry in read_json(manifest)]
            return [self.batch(entry["runs"], entry["width"]) for entry in entries]
        except (KeyError, TypeError) as error:
            self.read_sweep()  # explains, if the format is a newer one
            raise UsageError(f"A manifest in {self.shown} is damaged.") from error

    def batch(self, run_ids: Sequence[str], width: int) -> Batch:
        return Batch(self.path / "batches" / f"b{digest(list(run_ids), 12)}", tuple(run_ids), width)

    def add_batches(self, batches: Sequence[Batch]) -> None:
        """One file for all, so that a kill cannot leave half of a packing behind."""
        entries = [{"batch": b.name, "width": b.width, "runs": b.run_ids} for b in batches]
        write_json(self.path / "manifests" / f"m{digest(entries, 12)}.json", entries)

    def measure_versions(self) -> dict[str, str]:
        """The current version of each measure. Values stored under another are out of date."""
        return dict(self._read_measures()["versions"])

    def set_measure_version(self, name: str, version: str) -> None:
        with self.lock():
            measures = self._read_measures()
            self._write_measures(measures | {"versions": measures["versions"] | {name: version}})

    def study_measures(self) -> list[str]:
        return list(self._read_measures()["study"])

    def set_study_measures(self, names: list[str]) -> None:
        """A measure that the study has dropped or renamed leaves the tables. Its files stay."""
        if self.study_measures() != names:
            with self.lock():
                measures = self._read_measures()
                dropped = set(measures["study"]) - set(names)
                kept = {k: v for k, v in measures["versions"].items() if k not in dropped}
                self._write_measures({"versions": kept, "study": names})

    def _read_measures(self) -> dict[str, Any]:
        file = self.path / "measures.json"
        return dict(read_json(file)) if file.exists() else {"versions": {}, "study": []}

    def _write_measures(self, measures: dict[str, Any]) -> None:
        if measures != self._read_measures():
            write_json(self.path / "measures.json", measures)

    def require_free_or_ours(self) -> None:
        if self.exists() or not os.path.isdir(self.path):  # noqa: PTH112 (never raises)
            return
        try:
            others = sorted({entry.name for entry in self.path.iterdir()} - _OUR_LEFTOVERS)
        except OSError as error:
            raise UsageError(f"Cannot read {self.shown}: {error.strerror}.") from error
        if others and not self.exists():  # a twin command may have begun meanwhile
            raise UsageError(
                f"{self.shown} holds other files ({', '.join(others[:3])}"
                f"{', …' * (len(others) > 3)}) and no sweep. Choose a new or empty folder."
            )

    def require_writable(self) -> None:
        """Try it, leaving nothing behind: permission bits miss read-only disks, and root."""
        nearest = next(path for path in (self.path, *self.path.parents) if os.path.lexists(path))
        try:
            if any(len(os.fsencode(part)) > 255 for part in self.path.parts):
                raise OSError(0, "File name too long")
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            cause = error.strerror if nearest.is_dir() else f"{nearest} is not a folder"
            raise UsageError(
                f"Cannot write to {self.shown}: {cause}. Choose another folder."
            ) from error
