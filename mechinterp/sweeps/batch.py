"""One batch's files: how far it has come, and its curves."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from ..errors import UsageError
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
    sizes: dict[str, int] = field(default_factory=dict)
    """The bytes that each saved step has on disk. A step that is not here has been removed."""
    diverged: dict[str, int] = field(default_factory=dict)
    finished_at: int | None = None
    """The step at which the batch was last both trained and measured."""
    running: bool = False
    error: str | None = None
    seconds: float = 0.0
    step_seconds: float = 0.0
    measure_seconds: float = 0.0
    flops: float | None = None
    memory_bytes: int | None = None
    devices: list[str] = field(default_factory=list)
    runs_that_fit: int | None = None
    """Set if memory forced smaller slices than planned, so that a resume cuts the same."""

    @property
    def rank(self) -> tuple[int, bool]:
        """Higher for a batch that has come further."""
        return self.step, self.finished_at == self.step

    def retain(self, count: int) -> None:
        """Forget all saves but the snapshots and the latest checkpoints. With 0, forget all."""
        self.checkpoints = self.checkpoints[-count:] if count else []
        kept = set(map(str, self.checkpoints + self.snapshots)) if count else set()
        self.sizes = {step: size for step, size in self.sizes.items() if step in kept}


@dataclass(frozen=True)
class Batch:
    """Runs that train together. `width` counts the padding that lets batches share a program."""

    path: Path
    run_ids: tuple[str, ...] = field(compare=False)  # the path is named after them
    width: int

    @property
    def name(self) -> str:
        return self.path.name

    def lock(self) -> FileLock:
        """Held by the batch's one writer."""
        self.path.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / ".lock", thread_local=False)  # another thread may release it

    def read_progress(self) -> BatchProgress:
        file = self.path / "progress.json"
        if not file.exists():
            return BatchProgress()
        stored = read_json(file)
        try:
            unmeasured = {str(step): 0 for step in stored["checkpoints"] + stored["snapshots"]}
            return BatchProgress(**{"sizes": unmeasured} | stored)
        except (KeyError, TypeError) as error:
            raise UsageError(f"{file} is not a batch's progress.") from error

    def write_progress(self, progress: BatchProgress) -> None:
        write_json(self.path / "progress.json", dataclasses.asdict(progress))

    def commit(self, progress: BatchProgress) -> None:
        self.write_progress(progress)
        self.keep_only(progress)

    def status(self, progress: BatchProgress, steps: int) -> str:
        """The status of those of its runs that have not diverged."""
        if progress.running and self._has_writer():
            return "running"
        if progress.error:
            return "failed"
        return "done" if progress.finished_at == steps else "pending"

    def checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / str(step)

    def checkpoint_bytes(self, step: int) -> int:
        return sum(f.stat().st_size for f in self.checkpoint(step).rglob("*") if f.is_file())

    @property
    def has_checkpoints(self) -> bool:
        """False also where the folder's owner has cleared them all away, which is no damage."""
        return (self.path / "checkpoints").exists()

    def damaged_steps(self, progress: BatchProgress) -> list[int]:
        """The saved steps that are missing or cut short."""
        return [
            int(s) for s, size in progress.sizes.items() if self.checkpoint_bytes(int(s)) < size
        ]

    def keep_only(self, progress: BatchProgress) -> None:
        """Remove retired checkpoints, and whatever a killed save left behind."""
        for entry in (self.path / "checkpoints").glob("[0-9]*"):
            if entry.name not in progress.sizes:
                shutil.rmtree(entry)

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


def places(
    batches: Sequence[Batch], progress: Mapping[str, BatchProgress]
) -> dict[str, tuple[Batch, int]]:
    """Each run's batch and row. A run in two batches counts in the one that has come further."""
    ordered = sorted(batches, key=lambda batch: (progress[batch.name].rank, batch.name))
    return {name: (batch, row) for batch in ordered for row, name in enumerate(batch.run_ids)}
