"""Execute a plan. Each group is trained under its lock, and measured while the next trains."""

import contextlib
import errno
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from filelock import Timeout

from ... import interrupts
from ...progress import Progress, latest_metrics
from ...training.devices.executor import is_out_of_memory
from ...training.trainer import Callback, Chunk
from ..plan.plan import Job, Plan, needs_work
from ..read import tables
from ..read.measuring import measure_group
from ..read.results import Results
from ..spec.compile_groups import CompileGroup, schedule_of
from ..spec.loading import describe
from ..spec.sweep import KEEP_CHECKPOINTS
from ..store.damage import repair_group
from .recorder import FolderRecorder


def execute(plan: Plan, callback: Callback | None, *, show_progress: bool) -> list[Exception]:
    """Return what made groups fail. Only a full disk stops the other groups."""
    counted = {job.group.name: job.work(job.group.read_progress().step) for job in plan.jobs}
    total = sum(job.work(max(job.steps, 1)) for job in plan.jobs)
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
                    held.enter_context(job.group.lock().acquire(timeout=0.2))
                except Timeout:  # another process has it: do the rest, then wait for it
                    queue.append((number, job))
                    bar.advance(0, "waiting for another process")
                    worker.is_idle.set()  # that process may be waiting for our measures
                    continue
                label = f"group {number}/{len(plan.jobs)}"
                before = bar.done - counted[job.group.name]
                if worker.train(job, label, before):
                    with worker.recording_failure(job):
                        wait_for_measures()
                    if job.compile_group and queue:
                        worker.is_idle.clear()
                        measuring += [background.submit(worker.measure, job, label, held.pop_all())]
                    else:
                        worker.measure(job, label, held.pop_all())
                bar.reach(before + job.work(max(job.steps, 1)))
        wait_for_measures()
    return worker.failures


class _Worker:
    def __init__(self, plan: Plan, callback: Callback | None, bar: Progress) -> None:
        self._plan, self._callback, self._bar = plan, callback, bar
        self._results = Results(plan.folder, plan.file, plan.compile_groups)  # for `measure` alone
        self.failures: list[Exception] = []
        self.is_idle = threading.Event()
        """Set while no training competes with the measures for memory."""

    def train(self, job: Job, label: str, before: float) -> bool:
        """Whether it is now ready to be measured."""
        group = job.group
        if not needs_work(group, group.read_progress(), self._plan.sweep.config_of(job.runs[0])):
            return False  # another process has done it
        progress = repair_group(group)
        progress.running, progress.error = True, None
        if not job.compile_group:
            progress.snapshots = [0]  # so that there is a step to measure
        group.write_progress(progress)
        with self.recording_failure(job):
            if job.compile_group:
                self._train(job, job.compile_group, label, before)
            return True
        return False

    def _train(self, job: Job, compiled: CompileGroup, label: str, before: float) -> None:
        sweep, trainer, stored = self._plan.sweep, compiled.trainer, job.group.read_progress()
        self._plan.limit.apply(trainer.executor, compiled.cost)
        if stored.runs_that_fit and trainer.executor.backend.device_kind in stored.devices:
            trainer.executor.shrink(stored.runs_that_fit)

        latest = ""

        def on_chunk(chunk: Chunk) -> None:
            nonlocal latest
            latest = latest_metrics(chunk.metrics, len(job.runs)) or latest
            note = f"{label}, step {chunk.step:,}{latest and ': '}{latest}"
            self._bar.reach(before + job.work(chunk.step), note)

        runs = [(run.seed, sweep.config_of(run)) for run in job.runs]
        labels = tables.labels(sweep, job.runs) if self._callback else None  # it imports pandas
        schedule = schedule_of(runs[0][1])
        with FolderRecorder(self._plan, job, compiled, on_chunk) as recorder:
            trainer.train(runs, labels, job.group.size, schedule, recorder, self._callback)
        interrupts.check()

    def measure(self, job: Job, label: str, lock: contextlib.ExitStack) -> None:
        group, results, measures = job.group, self._results, self._plan.file.study.named_measures

        def on_each() -> None:
            if not job.compile_group:  # with nothing to train, the bar counts the measures
                self._bar.advance(1 / len(measures), label)
            elif self.is_idle.is_set():
                self._bar.advance(0, f"{label}, measuring {measure.name}")

        with lock, self.recording_failure(job):
            lock.callback(results.forget_states)  # so that memory does not grow with the groups
            results.refresh(group)
            began = time.perf_counter()
            for measure in measures:
                try:
                    measure_group(results, group, measure, group.run_ids, on_each)
                except Exception as error:
                    if not is_out_of_memory(error):
                        raise
                    self.is_idle.wait()
                    measure_group(results, group, measure, group.run_ids, on_each)
            progress = group.read_progress()
            progress.running, progress.finished_at = False, job.steps
            progress.measure_seconds += time.perf_counter() - began
            progress.retain(self._plan.sweep.config.get(KEEP_CHECKPOINTS, 0))
            group.commit(progress)

    @contextlib.contextmanager
    def recording_failure(self, job: Job) -> Iterator[None]:
        try:
            yield
        except BaseException as failure:
            progress = job.group.read_progress()  # what was committed, not what was under way
            progress.running = False
            if isinstance(failure, Exception):
                progress.error = describe(failure).replace(str(self._plan.folder.path), ".")
            with contextlib.suppress(OSError):  # on a full disk, the first error is the one to show
                job.group.keep_only(progress)
                job.group.write_progress(progress)
            is_disk_full = getattr(failure, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            if is_disk_full or not isinstance(failure, Exception):
                raise
            self.failures.append(failure)
            print(f"Run group {job.group.name} failed: {describe(failure)}", file=sys.stderr)
