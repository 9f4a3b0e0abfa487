"""Train one batch from its last checkpoint, saving so that a kill at any moment loses no result."""

import math
import sys
from collections.abc import Callable

import jax
import numpy as np

from ..errors import UsageError
from ..training import stacks
from ..training.trainer import HEALTHY, Carry, Chunk
from . import checkpoints, interrupts
from .batch import Batch, BatchProgress
from .branching import with_parent_weights
from .origins.replay import FIRST_STEPS, FirstSteps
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
    can_begin = PARENT_RUN not in configs[0] or plan.request.init_from is not None
    carry = _restore(batch, program, progress, can_begin=can_begin)
    after = progress.step if carry else -1
    shortcuts = frozenset(program.task.settings.keys() - population.settings.keys())
    kept = configs[0][KEEP_CHECKPOINTS]
    saver = Saver(batch, progress, times, trainer.placement, kept, program.flops(shortcuts))
    if carry:
        carry = stacks.take(carry, rows)
    else:
        carry = trainer.init(population, times.steps)
        if plan.request.init_from is not None and PARENT_RUN in configs[0]:
            padded = [configs[row] for row in rows]
            state = with_parent_weights(carry.state, plan.request.init_from, padded)
            carry = carry._replace(state=state)

    first_steps = FirstSteps()
    with saver:
        for chunk in trainer.chunks(carry, population, times, after, pause_at=FIRST_STEPS):
            on_chunk(chunk)
            if PARENT_RUN not in configs[0]:  # a branch could not be begun again without its parent
                first_steps.see(chunk)
            stopping = interrupts.pending()
            saver.add(chunk, first_steps.summary, stopping=stopping)
            if stopping:
                break
    interrupts.check()


def _restore(
    batch: Batch, program: Program, progress: BatchProgress, *, can_begin: bool
) -> Carry | None:
    """The newest checkpoint that is whole. `progress` is wound back to it, or to the start.

    A damaged snapshot can only be made again from a checkpoint before it; curves, from the start.
    """
    damaged = set(batch.damaged_steps(progress))
    reports = [checkpoints.damage_report(batch, each) for each in sorted(damaged)]
    lost = min(damaged.intersection(progress.snapshots), default=math.inf)
    if batch.has_lost_curves(progress):
        lost = 0
        reports.append(f"batches/{batch.name}/curves.npz is missing or damaged.")
    usable = [step for step in progress.checkpoints if step < lost and step not in damaged]
    if not usable and not can_begin:
        advice = "These runs branch from others. Resume them with the same init_from."
        raise UsageError(" ".join([*reports, advice]))
    # An error in reading a whole one may pass, so it must not cost the checkpoint.
    leaves = checkpoints.load(batch, usable[-1], progress) if usable else None
    step = usable[-1] if usable else -1
    if reports:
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
