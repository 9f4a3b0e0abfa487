"""Train one batch from its last checkpoint, saving so that a kill at any moment loses no result."""

import math
import sys
import time
from collections.abc import Callable

import jax
import numpy as np

from ..errors import RunError
from ..training import stacks
from ..training.timetable import Timetable
from ..training.trainer import HEALTHY, Carry, Chunk, Population
from . import checkpoints, interrupts
from .batch import Batch, BatchProgress
from .branching import with_parent_weights
from .plan import Job, Plan
from .programs import Program, timetable
from .sweep import KEEP_CHECKPOINTS, PARENT_RUN


def train_batch(plan: Plan, job: Job, program: Program, on_chunk: Callable[[Chunk], None]) -> None:
    placement = program.trainer.placement
    placement.limit(plan.budget.runs_per_device(program.cost), plan.budget.bytes)
    placement.limit(job.batch.read_progress().runs_per_device or job.batch.width)
    placement.splitting_until_it_fits(job.batch.width, lambda: _train(plan, job, program, on_chunk))


def _train(plan: Plan, job: Job, program: Program, on_chunk: Callable[[Chunk], None]) -> None:
    batch, trainer = job.batch, program.trainer
    configs = [plan.sweep.config_of(run) for run in job.runs]
    times = timetable(configs[0])
    seeded = [(run.seed, config) for run, config in zip(job.runs, configs, strict=True)]
    population = trainer.population(seeded, batch.width)
    rows = stacks.padded_rows(len(job.runs), len(population.seeds))

    progress = batch.read_progress()
    carry = _restore(batch, program, progress)
    after = progress.step if carry else -1
    saver = _Saver(batch, program, progress, times, population, configs[0][KEEP_CHECKPOINTS], after)
    if carry:
        carry = stacks.take(carry, rows)
    else:
        carry = trainer.init(population, times.steps)
        if PARENT_RUN in configs[0]:
            padded = [configs[row] for row in rows]
            state = with_parent_weights(carry.state, plan.request.init_from, padded)
            carry = carry._replace(state=state)

    for chunk in trainer.chunks(carry, population, times, after):
        on_chunk(chunk)
        stopping = interrupts.pending()
        saver.add(chunk, stopping=stopping)
        if stopping:
            interrupts.check()


class _Saver:
    """Writes the checkpoint, then the curves, then progress.json, which commits both."""

    def __init__(
        self,
        batch: Batch,
        program: Program,
        progress: BatchProgress,
        times: Timetable,
        population: Population,
        kept: int,
        after: int,
    ) -> None:
        self._batch, self._program, self._progress, self._times = batch, program, progress, times
        self._width = len(population.seeds)
        self._kept = kept or 2  # none are kept once it is measured, but until then it must resume
        self._curves = {name: [values] for name, values in batch.read_curves(up_to=after).items()}
        self._clock = time.perf_counter()

    def add(self, chunk: Chunk, *, stopping: bool) -> None:
        batch, curves = self._batch, self._curves
        curves["step"].append(chunk.evaluated_steps)
        for name, values in chunk.metrics.items():
            curves.setdefault(name, []).append(values[:, : len(batch.run_ids)])
        resumable = stopping or self._times.is_checkpoint(chunk.step)
        if resumable or self._times.is_snapshot(chunk.step):
            state = chunk.carry.state
            kept = state if resumable else state._replace(optimizer=None)
            checkpoints.save(batch, chunk.step, kept)
            batch.write_curves({name: np.concatenate(parts) for name, parts in curves.items()})
            self._record(chunk, resumable)
            self._record_costs(chunk)
            batch.commit(self._progress)

    def _record(self, chunk: Chunk, resumable: bool) -> None:
        progress = self._progress
        progress.step = chunk.step
        progress.sizes[str(chunk.step)] = self._batch.checkpoint_bytes(chunk.step)
        progress.checkpoints += [chunk.step] * resumable
        progress.snapshots += [chunk.step] * self._times.is_snapshot(chunk.step)
        progress.retain(self._kept)
        diverged_at = np.asarray(chunk.carry.diverged_at).tolist()
        steps = zip(self._batch.run_ids, diverged_at, strict=False)
        progress.diverged = {name: step for name, step in steps if step != HEALTHY}

    def _record_costs(self, chunk: Chunk) -> None:
        progress, placement = self._progress, self._program.trainer.placement
        now, layout = time.perf_counter(), placement.layout(self._width)
        progress.seconds, self._clock = progress.seconds + now - self._clock, now
        progress.flops = self._program.cost.step_flops * chunk.step * self._width
        progress.memory_bytes = placement.compiled_bytes(self._width)
        progress.devices = [device.device_kind for device in jax.local_devices()[: layout.devices]]
        progress.runs_per_device = layout.runs_per_device if layout.width < self._width else None


def _restore(batch: Batch, program: Program, progress: BatchProgress) -> Carry | None:
    """The newest checkpoint that can be read. `progress` is wound back to it, or to the start.

    A damaged snapshot can only be made again from a checkpoint before it.
    """
    damaged, leaves = set(batch.damaged_steps(progress)), None
    while leaves is None:
        lost = min(damaged.intersection(progress.snapshots), default=math.inf)
        usable = [step for step in progress.checkpoints if step < lost and step not in damaged]
        if not usable:
            break
        try:
            leaves = checkpoints.load(batch, usable[-1])
        except RunError:
            damaged.add(usable[-1])
    step = usable[-1] if usable else -1
    if damaged:
        reports = [checkpoints.damage_report(batch, each) for each in sorted(damaged)]
        print(*reports, f"Going on from step {max(step, 0):,}.", file=sys.stderr)
    state = checkpoints.as_state(leaves, program.shapes) if leaves else None

    progress.step, progress.checkpoints = max(step, 0), usable
    progress.finished_at = None
    progress.snapshots = [saved for saved in progress.snapshots if saved <= step]
    progress.diverged = {name: at for name, at in progress.diverged.items() if at <= step}
    progress.retain(len(usable) or 1)
    batch.commit(progress)
    diverged_at = [progress.diverged.get(name, HEALTHY) for name in batch.run_ids]
    return Carry(state, np.array(diverged_at, np.int32)) if state else None
