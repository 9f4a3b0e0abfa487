"""Carry out a plan: train and measure each batch, under its lock."""

import contextlib
import errno
import sys
import time
from collections import deque
from collections.abc import Callable

import pandas as pd
from filelock import Timeout

from ..progress import Progress
from ..training.trainer import Chunk
from . import interrupts, tables
from .analyze import measure_batch
from .batch_training import train_batch
from .loading import describe
from .plan import Job, Plan, needs_work
from .results import Results
from .sweep import KEEP_CHECKPOINTS

Callback = Callable[[pd.DataFrame], object]


def execute(plan: Plan, callback: Callback | None, *, show_progress: bool) -> list[Exception]:
    """Return what made batches fail. Only a full disk stops the other batches."""
    results = Results(plan.folder, plan.file, plan.programs)
    counted = {job.batch.name: job.batch.read_progress().step * len(job.runs) for job in plan.jobs}
    total = sum(len(job.runs) * max(job.steps, 1) for job in plan.jobs)
    failures: list[Exception] = []
    queue = deque(enumerate(plan.jobs, start=1))
    with Progress("Running", total, sum(counted.values()), show=show_progress) as bar:
        while queue:
            interrupts.check()
            number, job = queue.popleft()
            with contextlib.ExitStack() as stack:
                try:
                    stack.enter_context(job.batch.lock().acquire(timeout=0.2))
                except Timeout:  # another process has it: do the rest, then wait for it
                    queue.append((number, job))
                    bar.advance(0, "waiting for another process")
                    continue
                label = f"batch {number}/{len(plan.jobs)}"
                before = bar.done - counted[job.batch.name]
                try:
                    _finish(plan, job, results, callback, _Meter(bar, before, label))
                except Exception as error:
                    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                        raise
                    failures.append(error)
                    print(f"Batch {job.batch.name} failed: {describe(error)}", file=sys.stderr)
                bar.reach(before + len(job.runs) * max(job.steps, 1))
    return failures


class _Meter:
    """One batch's part of the progress bar."""

    def __init__(self, bar: Progress, before: float, label: str) -> None:
        self._bar, self._before, self._label = bar, before, label

    def trained(self, runs: int, step: int) -> None:
        self._bar.reach(self._before + runs * step, f"{self._label}, step {step:,}")

    def measured(self, share: float) -> None:
        self._bar.advance(share, f"{self._label}, measuring")


def _finish(
    plan: Plan, job: Job, results: Results, callback: Callback | None, meter: _Meter
) -> None:
    batch, config = job.batch, plan.sweep.config_of(job.runs[0])
    progress = batch.read_progress()
    if not needs_work(batch, progress, config):  # another process has done it
        return
    progress.running, progress.error = True, None
    batch.write_progress(progress)
    labels = tables.labels(plan.sweep, job.runs)

    def on_chunk(chunk: Chunk) -> None:
        meter.trained(len(job.runs), chunk.step)
        if callback:
            for _, at_step in chunk.rows(labels).groupby("step"):
                callback(at_step.reset_index(drop=True))

    try:
        if job.program:
            train_batch(plan, job, job.program, on_chunk)
        else:
            progress.snapshots = [0]
            batch.write_progress(progress)
        results.refresh(batch)
        began, measures = time.perf_counter(), plan.file.study.named_measures
        # With nothing to train, the measures are the work that the bar counts.
        share = 0 if job.program else 1 / max(len(measures), 1)
        for measure in measures:
            measure_batch(results, batch, measure, batch.run_ids, lambda: meter.measured(share))
    except BaseException as failure:
        progress = batch.read_progress()  # what was committed, not what was under way
        progress.running = False
        if isinstance(failure, Exception):
            progress.error = describe(failure).replace(str(plan.folder.path), ".")
        with contextlib.suppress(OSError):  # on a full disk, the first error is the one to show
            batch.keep_only(progress)
            batch.write_progress(progress)
        raise
    finally:
        results.forget_states()  # so that memory does not grow with the number of batches
    progress = batch.read_progress()
    progress.running, progress.finished_at = False, job.steps
    progress.measure_seconds += time.perf_counter() - began
    progress.retain(config.get(KEEP_CHECKPOINTS, 0))
    batch.commit(progress)
