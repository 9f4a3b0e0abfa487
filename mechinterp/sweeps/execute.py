"""Carry out a plan. Each batch is trained under its lock, and measured while the next trains."""

import contextlib
import errno
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pandas as pd
from filelock import Timeout

from ..progress import Progress
from ..training.placement import is_out_of_memory
from ..training.trainer import Chunk
from . import interrupts, tables
from .analyze import measure_batch
from .batch_training import train_batch
from .damage import repair_batch
from .loading import describe
from .plan import Job, Plan, needs_work
from .results import Results
from .sweep import KEEP_CHECKPOINTS

Callback = Callable[[pd.DataFrame], object]


def execute(plan: Plan, callback: Callback | None, *, show_progress: bool) -> list[Exception]:
    """Return what made batches fail. Only a full disk stops the other batches."""
    counted = {job.batch.name: job.batch.read_progress().step * len(job.runs) for job in plan.jobs}
    total = sum(len(job.runs) * max(job.steps, 1) for job in plan.jobs)
    queue = deque(enumerate(plan.jobs, start=1))
    measuring: list[Future[None]] = []

    def wait_for_measures() -> None:
        worker.is_idle.set()
        while measuring:
            measuring.pop().result()

    with (
        Progress("Running", total, sum(counted.values()), show=show_progress) as bar,
        ThreadPoolExecutor(1) as background,
        contextlib.ExitStack() as at_the_end,
    ):
        worker = _Worker(plan, callback, bar)
        at_the_end.callback(worker.is_idle.set)  # or an interrupt would leave a measure waiting
        while queue:
            interrupts.check()
            number, job = queue.popleft()
            with contextlib.ExitStack() as held:
                try:
                    held.enter_context(job.batch.lock().acquire(timeout=0.2))
                except Timeout:  # another process has it: do the rest, then wait for it
                    queue.append((number, job))
                    bar.advance(0, "waiting for another process")
                    worker.is_idle.set()  # that process may be waiting for our measures
                    continue
                label, before = (
                    f"batch {number}/{len(plan.jobs)}",
                    bar.done - counted[job.batch.name],
                )
                if worker.train(job, label, before):
                    with worker.recording_failure(job):
                        wait_for_measures()
                    if job.program and queue:
                        worker.is_idle.clear()
                        measuring += [background.submit(worker.measure, job, label, held.pop_all())]
                    else:
                        worker.measure(job, label, held.pop_all())
                bar.reach(before + len(job.runs) * max(job.steps, 1))
        wait_for_measures()
    return worker.failures


class _Worker:
    def __init__(self, plan: Plan, callback: Callback | None, bar: Progress) -> None:
        self._plan, self._callback, self._bar = plan, callback, bar
        self._results = Results(plan.folder, plan.file, plan.programs)  # for `measure` alone
        self.failures: list[Exception] = []
        self.is_idle = threading.Event()
        """Set while no training competes with the measures for memory."""

    def train(self, job: Job, label: str, before: float) -> bool:
        """Whether it is now ready to be measured."""
        batch, progress = job.batch, job.batch.read_progress()
        if not needs_work(batch, progress, self._plan.sweep.config_of(job.runs[0])):
            return False  # another process has done it
        repair_batch(batch)
        progress = batch.read_progress()
        progress.running, progress.error = True, None
        progress.snapshots = progress.snapshots if job.program else [0]
        batch.write_progress(progress)
        labels = tables.labels(self._plan.sweep, job.runs)

        def on_chunk(chunk: Chunk) -> None:
            self._bar.reach(before + len(job.runs) * chunk.step, f"{label}, step {chunk.step:,}")
            if self._callback:
                for _, at_step in chunk.rows(labels).groupby("step"):
                    self._callback(at_step.reset_index(drop=True))

        with self.recording_failure(job):
            if job.program:
                train_batch(self._plan, job, job.program, on_chunk)
            return True
        return False

    def measure(self, job: Job, label: str, lock: contextlib.ExitStack) -> None:
        batch, results, measures = job.batch, self._results, self._plan.file.study.named_measures

        def on_each() -> None:  # with nothing to train, the measures are what the bar counts
            self._bar.advance(0 if job.program else 1 / len(measures), "" if job.program else label)

        with lock, self.recording_failure(job):
            lock.callback(results.forget_states)  # so that memory does not grow with the batches
            results.refresh(batch)
            began = time.perf_counter()
            for measure in measures:
                try:
                    measure_batch(results, batch, measure, batch.run_ids, on_each)
                except Exception as error:
                    if not is_out_of_memory(error):
                        raise
                    self.is_idle.wait()
                    measure_batch(results, batch, measure, batch.run_ids, on_each)
            progress = batch.read_progress()
            progress.running, progress.finished_at = False, job.steps
            progress.measure_seconds += time.perf_counter() - began
            progress.retain(self._plan.sweep.config.get(KEEP_CHECKPOINTS, 0))
            batch.commit(progress)

    @contextlib.contextmanager
    def recording_failure(self, job: Job) -> Iterator[None]:
        try:
            yield
        except BaseException as failure:
            progress = job.batch.read_progress()  # what was committed, not what was under way
            progress.running = False
            if isinstance(failure, Exception):
                progress.error = describe(failure).replace(str(self._plan.folder.path), ".")
            with contextlib.suppress(OSError):  # on a full disk, the first error is the one to show
                job.batch.keep_only(progress)
                job.batch.write_progress(progress)
            is_disk_full = getattr(failure, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            if is_disk_full or not isinstance(failure, Exception):
                raise
            self.failures.append(failure)
            print(f"Batch {job.batch.name} failed: {describe(failure)}", file=sys.stderr)
