"""Carry out a plan: train and measure each batch, under its lock."""

import contextlib
import sys

from filelock import Timeout

from ..progress import Progress
from . import interrupts
from .analyze import measure_batch
from .batch_training import train_batch
from .loading import describe
from .plan import Job, Plan
from .results import Results


def execute(plan: Plan, *, show_progress: bool) -> list[Exception]:
    """Return what made batches fail. One failure does not stop the other batches."""
    results = Results(plan.folder, plan.file, plan.programs)
    total = sum(len(job.runs) * max(job.steps, 1) for job in plan.jobs)
    done = sum(len(job.runs) * job.batch.read_progress().step for job in plan.jobs)
    failures = []
    queue = list(enumerate(plan.jobs, start=1))
    with Progress("Running", total, done, show=show_progress and bool(queue)) as bar:
        while queue:
            interrupts.check()
            number, job = queue.pop(0)
            with contextlib.ExitStack() as stack:
                try:
                    stack.enter_context(job.batch.lock().acquire(timeout=0.2))
                except Timeout:  # another process has it: do the rest, then wait for it
                    queue.append((number, job))
                    bar.advance(0, "waiting for another process")
                    continue
                try:
                    _finish(plan, job, results, bar, f"batch {number}/{len(plan.jobs)}")
                except Exception as error:
                    failures.append(error)
                    print(f"Batch {job.batch.name} failed: {describe(error)}", file=sys.stderr)
    return failures


def _finish(plan: Plan, job: Job, results: Results, bar: Progress, label: str) -> None:
    batch = job.batch
    progress = batch.read_progress()
    if progress.finished_at == job.steps and not progress.error:  # by another process
        bar.advance(len(job.runs) * max(job.steps, 1))
        return
    progress.running, progress.error = True, None
    batch.write_progress(progress)
    error, finished_at = None, progress.finished_at
    try:
        if job.program:
            train_batch(plan, job, bar, label)
        else:
            progress.snapshots = [0]
            batch.write_progress(progress)
        results.refresh(batch)
        measures, computed = plan.file.study.named_measures, 0
        # With nothing to train, the measures are the work that the bar counts.
        share = 0 if job.program else 1 / max(len(measures), 1)
        for measure in measures:
            computed += measure_batch(
                results, batch, measure, batch.run_ids, lambda: bar.advance(share, label)
            )
        results.forget_states()  # so that memory does not grow with the number of batches
        bar.advance(0 if job.program else len(job.runs) - share * computed, label)
        finished_at = job.steps
    except Exception as failure:
        error = describe(failure).replace(str(plan.folder.path), ".")
        raise
    finally:
        progress = batch.read_progress()  # what was committed, not what was under way
        progress.running, progress.error, progress.finished_at = False, error, finished_at
        batch.write_progress(progress)
