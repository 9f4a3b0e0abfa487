"""How far a folder has come, from its files alone. This needs neither JAX nor pandas."""

import statistics
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from ..progress import format_seconds
from .batch import Batch, BatchProgress, places
from .damage import damaged_files
from .folder import Folder
from .sweep import Sweep

STATES = ("done", "diverged", "running", "stale", "failed", "pending")
_MOST_LINES = 10
_MOST_BYTES_TO_VERIFY = 2_000_000_000  # so that a status stays quick


@dataclass(frozen=True)
class _Entry:
    batch: Batch
    progress: BatchProgress
    steps: int
    state: str

    @property
    def share(self) -> float:
        """Of its training that is saved."""
        return self.progress.step / self.steps if self.steps else float(self.state == "done")


class Status:
    """Work is `stale` if its process died without a word. Tables count that as pending."""

    def __init__(self, folder: Folder, sweep: Sweep | None = None) -> None:
        """`sweep` is the folder's own, or one that extends it."""
        batches, self.sweep = folder.batches(), sweep or folder.read_sweep()
        self._folder = folder
        progress = {batch.name: batch.read_progress() for batch in batches}
        entries = {
            batch.name: _entry(batch, progress[batch.name], steps)
            for batch, steps in zip(batches, _totals(self.sweep, batches), strict=True)
        }
        self._by_run = {run: entries[at[0].name] for run, at in places(batches, progress).items()}
        self._entries = list({id(entry): entry for entry in self._by_run.values()}.values())

    def state(self, run_id: str) -> str:
        if (entry := self._by_run.get(run_id)) is None:
            return "pending"
        return "diverged" if run_id in entry.progress.diverged else entry.state

    def is_finished(self, run_id: str) -> bool:
        return run_id in self._by_run and self._by_run[run_id].state == "done"

    def seconds_left(self) -> float | None:
        """For one process, at each point's pace so far, or at the mean pace if it has none."""
        paces = defaultdict(list)
        for run in self.sweep.runs:
            if (entry := self._by_run.get(run.id)) and entry.share:
                seconds = entry.progress.seconds / entry.share + entry.progress.measure_seconds
                paces[run.point].append(seconds / len(entry.batch.run_ids))
        if not (pace := {point: statistics.fmean(each) for point, each in paces.items()}):
            return None
        usual = statistics.fmean(pace.values())
        return sum(
            pace.get(run.point, usual) * (1 - self._share(run.id)) for run in self.sweep.runs
        )

    def report(self, *, advise: bool = True) -> str:
        sweep = self.sweep
        counts = Counter(self.state(run.id) for run in sweep.runs)
        lines = [
            f"{sweep.study} at {sweep.scale} scale{' (an export)' * sweep.exported}",
            f"{len(sweep.runs):,} runs: "
            + ", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state]),
        ]
        if total := sum(map(sweep.steps_of, sweep.runs)):
            saved = sum(entry.progress.step for entry in self._by_run.values())
            seconds = sum(entry.progress.seconds for entry in self._entries)
            flops = sum(entry.progress.flops or 0 for entry in self._entries)
            cost = f"{format_seconds(seconds)} of training" + f" ({flops:.1e} FLOP)" * bool(flops)
            lines.append(f"{100 * saved // total}% of all steps saved, in {cost}")
        is_open = not sweep.exported and not all(self.is_finished(run.id) for run in sweep.runs)
        running = [entry for entry in self._entries if entry.state == "running"]
        # A process that trains one batch may be measuring the one before.
        writers = sum(entry.share < 1 for entry in running) or len(running)
        if is_open and (left := self.seconds_left()):
            who = f"with the {writers} processes now at work" if writers > 1 else "for one process"
            lines.append(f"About {format_seconds(left / max(writers, 1))} left, {who}")
        for details in self._details():
            lines += details[:_MOST_LINES]
            if len(details) > _MOST_LINES:
                lines.append(f"and {len(details) - _MOST_LINES:,} more")
        if advise and is_open and not writers:
            lines.append("Nothing is running. Unless jobs are queued, give its command again.")
        return "\n".join(lines)

    def _share(self, run_id: str) -> float:
        return self._by_run[run_id].share if run_id in self._by_run else 0

    def _details(self) -> list[list[str]]:
        by_state = defaultdict(list)
        saved_by_batch = {entry.batch: entry.progress for entry in self._entries}
        by_state["damaged"] = damaged_files(self._folder, saved_by_batch)
        size = sum(sum(entry.progress.sizes.values()) for entry in self._entries)
        for entry in self._entries:
            name, progress = f"batch {entry.batch.name}", entry.progress
            if entry.state == "failed":
                by_state["failed"].append(f"{name} failed: {progress.error}")
            elif entry.state in ("running", "stale"):
                age = time.time() - (entry.batch.path / "progress.json").stat().st_mtime
                what = "is running" if entry.state == "running" else "is stale: its process died"
                at = f" at step {progress.step:,} of {entry.steps:,}," * bool(entry.steps)
                saved = f"last saved{at} {format_seconds(max(age, 0))} ago"
                by_state[entry.state].append(f"{name} {what}; {saved}")
            for run, step in progress.diverged.items():
                by_state["diverged"].append(f"{run} diverged by step {step:,}")
            if entry.state != "running" and entry.batch.has_checkpoints:
                by_state["damaged"] += [
                    f"{name}: the checkpoint of step {step:,} is missing or damaged; `run` mends it"
                    for step in entry.batch.damaged_steps(
                        progress, by_size=size > _MOST_BYTES_TO_VERIFY
                    )
                ]
        return [by_state[state] for state in ("running", "stale", "failed", "damaged", "diverged")]


def _totals(sweep: Sweep, batches: list[Batch]) -> list[int]:
    specs = {run.id: run for run in sweep.runs}
    return [sweep.steps_of(specs[batch.run_ids[0]]) for batch in batches]


def _entry(batch: Batch, progress: BatchProgress, steps: int) -> _Entry:
    state = batch.status(progress, steps)
    if state == "pending" and progress.running:
        progress = batch.read_progress()  # it may have finished a moment ago
        state = batch.status(progress, steps)
    return _Entry(
        batch, progress, steps, "stale" if state == "pending" and progress.running else state
    )
