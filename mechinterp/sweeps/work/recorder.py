"""A group's results on disk, saved so that a kill at any moment loses none of them."""

import math
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import numpy as np

from ... import interrupts
from ...errors import UsageError
from ...training import stacks
from ...training.loop import Carry
from ...training.outcomes import HEALTHY
from ...training.task import State
from ...training.trainer import Chunk
from ..origins.replay import FirstSteps
from ..plan.branching import with_parent_weights
from ..plan.plan import Job, Plan
from ..spec.compile_groups import CompileGroup, schedule_of
from ..spec.sweep import KEEP_CHECKPOINTS, PARENT_RUN
from ..store import checkpoints, curves
from ..store.checksums import write_arrays


class FolderRecorder:
    """A save is written in the background: the checkpoint, the curves, and then progress.json."""

    def __init__(
        self, plan: Plan, job: Job, compiled: CompileGroup, on_chunk: Callable[[Chunk], None]
    ) -> None:
        self._group, self._compiled, self._on_chunk = job.group, compiled, on_chunk
        self._configs = [plan.sweep.config_of(run) for run in job.runs]
        self._schedule = schedule_of(self._configs[0])
        self._is_branch, self._parents = PARENT_RUN in self._configs[0], plan.request.init_from
        # With 0 none are kept once it is measured, but until then it must be able to resume.
        self._kept = self._configs[0][KEEP_CHECKPOINTS] or 2
        self._step_flops = compiled.flops(compiled.task.shortcuts_at(*self._configs))
        self._writer = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with interrupts.shielded():  # the writer must end before the group's lock is let go
            self._writer.shutdown()
        self._wait()

    def resume(self) -> tuple[Carry, int] | None:
        self._wait()
        self._progress = self._group.read_progress()
        resumed = self._restore()
        self._curves = [curves.read_curves(self._group, self._progress)]
        self._first_steps, self._step_seconds = FirstSteps(), self._progress.step_seconds
        self._began = time.perf_counter() - self._progress.seconds
        return resumed

    def starting_state(self, fresh: State) -> State:
        if self._is_branch and self._parents is not None:
            return with_parent_weights(fresh, self._parents, self._configs)
        return fresh

    def add(self, chunk: Chunk) -> bool:
        self._on_chunk(chunk)
        own, is_stopping = np.arange(len(self._configs)), interrupts.pending()
        if not self._is_branch:  # which could not be begun again without its parents
            self._first_steps.see(chunk)
        self._step_seconds += chunk.seconds
        metrics = {name: values[:, own] for name, values in chunk.metrics.items()}
        self._curves.append({"step": chunk.evaluated_steps, **metrics})
        is_checkpoint = is_stopping or self._schedule.is_checkpoint(chunk.step)
        if is_checkpoint or self._schedule.is_snapshot(chunk.step):
            self._wait()  # one at a time, so that copies do not pile up behind a slow disk
            state = chunk.carry.state
            state = stacks.take(state if is_checkpoint else state._replace(optimizer=None), own)
            self._curves = [curves.concatenate(self._curves)]
            self._advance(chunk, is_checkpoint)
            self._pending = self._writer.submit(self._write, chunk.step, state, self._curves[0])
        return not is_stopping

    def _restore(self) -> tuple[Carry, int] | None:
        """The newest checkpoint that is whole. The progress is wound back to it, or to the start.

        A damaged snapshot can only be made again from a checkpoint before it, and curves from 0.
        """
        group, progress = self._group, self._progress
        group.fetch(map(int, progress.sizes), progress)
        damaged = set(group.damaged_steps(progress))
        reports = [checkpoints.damage_report(group, each) for each in sorted(damaged)]
        lost = min(damaged.intersection(progress.snapshots), default=math.inf)
        if group.curves_file in group.damaged_results(progress):
            lost = 0
            reports.append(f"batches/{group.name}/curves.npz is missing or damaged.")
        usable = [step for step in progress.checkpoints if step < lost and step not in damaged]
        if not usable and self._is_branch and self._parents is None:
            advice = "These runs branch from others. Resume them with the same init_from."
            raise UsageError(" ".join([*reports, advice]))
        resumed = None
        if usable:  # before any is removed, since an error in reading a whole one may pass
            state = checkpoints.load(group, usable[-1], progress, self._compiled.shapes)
            diverged_at, stopped_at = (
                np.array([each.get(name, HEALTHY) for name in group.run_ids], np.int32)
                for each in (progress.diverged, progress.stopped)
            )
            for ended_at in (diverged_at, stopped_at):
                ended_at[ended_at > usable[-1]] = HEALTHY
            carry = Carry(state, diverged_at, stopped_at if self._compiled.task.stop else None)
            resumed = carry, usable[-1]
        progress.wind_back(usable)
        if reports:
            print(*reports, f"Going on from step {progress.step:,}.", file=sys.stderr)
        group.commit(progress)
        return resumed

    def _advance(self, chunk: Chunk, is_checkpoint: bool) -> None:
        progress, executor = self._progress, self._compiled.trainer.executor
        progress.step = chunk.step
        if is_checkpoint:
            progress.checkpoints.append(chunk.step)
        if self._schedule.is_snapshot(chunk.step):
            progress.snapshots.append(chunk.step)
        progress.diverged = self._group.ended(chunk.carry.diverged_at)
        progress.stopped = self._group.ended(chunk.carry.stopped_at)
        progress.first_steps = self._first_steps.summary or progress.first_steps
        progress.seconds = time.perf_counter() - self._began
        progress.step_seconds = self._step_seconds
        steps = sum(progress.reached(name, chunk.step) for name in self._group.run_ids)
        progress.flops = self._step_flops * steps
        progress.memory_bytes = executor.compiled_bytes
        progress.devices = [executor.backend.device_kind] * executor.sub_group.devices
        progress.runs_that_fit = executor.runs_that_fit

    def _write(self, step: int, state: State, logged: curves.Curves) -> None:
        group, progress = self._group, self._progress
        checkpoints.save(group, step, state, progress)
        write_arrays(group.curves_file, logged)
        progress.retain(self._kept)
        group.commit(progress)

    def _wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()
