"""One batch's files: how far it has come, and its curves."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from .files import read_arrays, read_json, write_arrays, write_json

STATUSES = ("pending", "running", "done", "diverged", "failed")


@dataclass
class BatchProgress:
    """progress.json. Writing it commits a save: files that it does not name do not count."""

    step: int = 0
    checkpoints: list[int] = field(default_factory=list)
    """The saved steps that training can resume from."""
    snapshots: list[int] = field(default_factory=list)
    """The saved steps that are kept for analysis."""
    diverged: dict[str, int] = field(default_factory=dict)
    finished_at: int | None = None
    """The step at which the batch was last both trained and measured."""
    running: bool = False
    error: str | None = None
    seconds: float = 0.0
    flops: float | None = None
    memory_bytes: int | None = None


@dataclass(frozen=True)
class Batch:
    """Runs that train together. `width` counts the padding that lets batches share a program."""

    path: Path
    run_ids: tuple[str, ...]
    width: int

    @property
    def name(self) -> str:
        return self.path.name

    def lock(self) -> FileLock:
        """Held by the batch's one writer."""
        self.path.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / ".lock")

    def read_progress(self) -> BatchProgress:
        file = self.path / "progress.json"
        return BatchProgress(**read_json(file)) if file.exists() else BatchProgress()

    def write_progress(self, progress: BatchProgress) -> None:
        write_json(self.path / "progress.json", dataclasses.asdict(progress))

    def status(self, progress: BatchProgress, steps: int) -> str:
        """The status of those of its runs that have not diverged."""
        if progress.running and self._has_writer():
            return "running"
        if progress.error:
            return "failed"
        return "done" if progress.finished_at == steps else "pending"

    def read_curves(self, up_to: int) -> dict[str, np.ndarray]:
        """`step`, and each metric as [evaluation, run]. Later rows belong to an unfinished save."""
        file = self.path / "curves.npz"
        curves = read_arrays(file) if file.exists() else {"step": np.zeros(0, np.int32)}
        return {name: values[curves["step"] <= up_to] for name, values in curves.items()}

    def write_curves(self, curves: dict[str, np.ndarray]) -> None:
        write_arrays(self.path / "curves.npz", curves)

    def _has_writer(self) -> bool:
        """A killed writer leaves `running` set, but not its lock."""
        try:
            with self.lock().acquire(blocking=False):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False
