"""Train one batch from its last checkpoint, saving so that a kill at any moment loses no result."""

import math
import sys
from collections.abc import Callable

import jax
import numpy as np

from ..training import stacks
from ..training.trainer import HEALTHY, Carry, Chunk
from . import checkpoints, interrupts
from .batch import Batch, BatchProgress
from .branching import with_parent_weights
from .plan import Job, Plan
from .programs import Program, timetable
from .saving import Saver
from .sweep import KEEP_CHECKPOINTS, PARENT_RUN


def train_batch(plan: Plan, job: Job, program: Program, on_chunk: Callable[[Chunk], None]) -> None:
    placement = program.trainer.placement
    plan.budget.apply(placement, program.cost)
    stored = job.batch.read_progress()
    if stored.runs_that_fit and jax.local_devices()[0].device_kind in stored.devices:
        placement.shrink(stored.runs_that_fit)
    placement.splitting_until_it_fits(lambda: _train(plan, job, program, on_chunk))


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
    shortcuts = frozenset(program.task.settings.keys() - population.settings.keys())
    kept = configs[0][KEEP_CHECKPOINTS]
    saver = Saver(batch, progress, times, trainer.placement, kept, program.flops(shortcuts), after)
    if carry:
        carry = stacks.take(carry, rows)
    else:
        carry = trainer.init(population, times.steps)
        if PARENT_RUN in configs[0]:
            padded = [configs[row] for row in rows]
            state = with_parent_weights(carry.state, plan.request.init_from, padded)
            carry = carry._replace(state=state)

    with saver:
        for chunk in trainer.chunks(carry, population, times, after):
            on_chunk(chunk)
            stopping = interrupts.pending()
            saver.add(chunk, stopping=stopping)
            if stopping:
                break
    interrupts.check()


def _restore(batch: Batch, program: Program, progress: BatchProgress) -> Carry | None:
    """The newest checkpoint that is whole. `progress` is wound back to it, or to the start.

    A damaged snapshot can only be made again from a checkpoint before it.
    """
    damaged = set(batch.damaged_steps(progress))
    lost = min(damaged.intersection(progress.snapshots), default=math.inf)
    usable = [step for step in progress.checkpoints if step < lost and step not in damaged]
    # An error in reading a whole one may pass, so it must not cost the checkpoint.
    leaves = checkpoints.load(batch, usable[-1]) if usable else None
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
