"""One batch's files: how far it has come, and whether they are whole."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import UsageError
from .checksums import CheckedJson, DamageError, are_arrays_whole, checksum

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
    checksums: dict[str, str] = field(default_factory=dict)
    """Of the files of each step in `sizes`."""
    weights: dict[str, str] = field(default_factory=dict)
    """A digest of each snapshot's arrays, by which a measure knows if they were trained anew."""
    first_steps: list[float] | None = None
    """How the first run's weights first moved: see `origins.replay`."""
    measures: list[str] = field(default_factory=list)
    """Those that have a file, so that a lost one can be named."""

    @property
    def rank(self) -> tuple[int, bool]:
        """Higher for a batch that has come further."""
        return self.step, self.finished_at == self.step

    def retain(self, count: int) -> None:
        """Forget all saves but the snapshots and the latest checkpoints. With 0, forget all."""
        self.checkpoints = self.checkpoints[-count:] if count else []
        kept = set(map(str, self.checkpoints + self.snapshots)) if count else set()
        self.sizes = {step: size for step, size in self.sizes.items() if step in kept}
        self.checksums = {step: each for step, each in self.checksums.items() if step in kept}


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

    @property
    def progress_file(self) -> CheckedJson:
        return CheckedJson(self.path / "progress.json")

    @property
    def curves_file(self) -> Path:
        return self.path / "curves.npz"

    def measure_file(self, name: str) -> Path:
        return self.path / "measures" / f"{name}.npz"

    def read_progress(self) -> BatchProgress:
        """With no whole record of it, the work is to do again."""
        try:
            stored = self.progress_file.read()
            unmeasured = {str(step): 0 for step in stored["checkpoints"] + stored["snapshots"]}
            return BatchProgress(**{"sizes": unmeasured} | stored)
        except DamageError:
            return BatchProgress()
        except (KeyError, TypeError) as error:
            raise UsageError(f"{self.progress_file.path} is not a batch's progress.") from error

    def write_progress(self, progress: BatchProgress) -> None:
        self.progress_file.write(dataclasses.asdict(progress))

    def commit(self, progress: BatchProgress) -> None:
        self.write_progress(progress)
        self.keep_only(progress)

    def status(self, progress: BatchProgress, steps: int) -> str:
        """The status of those of its runs that have not diverged."""
        if progress.running and self._has_writer():
            return "running"
        if progress.error:
            return "failed"
        is_done = progress.finished_at == steps and not self.damaged_results(progress)
        return "done" if is_done else "pending"

    def checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / str(step)

    def checkpoint_bytes(self, step: int) -> int:
        return sum(f.stat().st_size for f in self.checkpoint(step).rglob("*") if f.is_file())

    @property
    def has_checkpoints(self) -> bool:
        """False also where the folder's owner has cleared them all away, which is no damage."""
        return (self.path / "checkpoints").exists()

    def damaged_steps(self, progress: BatchProgress, *, by_size: bool = False) -> list[int]:
        """The saved steps that are missing or damaged. `by_size` reads none of their bytes."""
        steps = map(int, progress.sizes)
        return [step for step in steps if not self.is_whole(step, progress, by_size=by_size)]

    def is_whole(self, step: int, progress: BatchProgress, *, by_size: bool = False) -> bool:
        if by_size or str(step) not in progress.checksums:
            return self.checkpoint_bytes(step) >= progress.sizes.get(str(step), 0)
        return checksum(self.checkpoint(step)) == progress.checksums[str(step)]

    def damaged_results(self, progress: BatchProgress) -> list[Path]:
        """The files of its curves and measures that are missing or damaged."""
        files = {*map(self.measure_file, progress.measures), *self.path.glob("measures/*.npz")}
        if progress.step:
            files.add(self.curves_file)
        return sorted(file for file in files if not are_arrays_whole(file))

    def has_lost_curves(self, progress: BatchProgress) -> bool:
        return progress.step > 0 and not are_arrays_whole(self.curves_file)

    def keep_only(self, progress: BatchProgress) -> None:
        """Remove retired checkpoints, and whatever a killed save left behind."""
        for entry in (self.path / "checkpoints").glob("[0-9]*"):
            if entry.name not in progress.sizes:
                shutil.rmtree(entry)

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
