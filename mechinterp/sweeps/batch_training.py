"""Train one batch from its last checkpoint, saving so that a kill at any moment loses no result."""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

from ..errors import RunError
from ..progress import Progress
from ..training.trainer import HEALTHY, Carry, Chunk
from . import checkpoints, interrupts
from .batch import Batch, BatchProgress
from .branching import with_parent_weights
from .plan import Job, Plan
from .programs import Program, timetable
from .sweep import PARENT_RUN

_CHECKPOINTS_KEPT = 2  # the older is the fallback if the newer is damaged


def train_batch(plan: Plan, job: Job, bar: Progress, label: str) -> None:
    batch, program = job.batch, job.program
    assert program
    trainer = program.trainer
    configs = [plan.sweep.config_of(run) for run in job.runs]
    times = timetable(configs[0])
    seeded = [(run.seed, config) for run, config in zip(job.runs, configs, strict=True)]
    population = trainer.population(seeded, batch.width)

    progress = batch.read_progress()
    carry = _restore(batch, program, progress)
    after = progress.step if carry else -1
    if carry is None:
        carry = trainer.init(population, times.steps)
        if PARENT_RUN in configs[0]:
            padded = [configs[row] for row in _padded_rows(batch)]
            with trainer.numerics():
                state = with_parent_weights(carry.state, plan.request.init_from, padded)
            carry = carry._replace(state=state)
    curves = {name: [values] for name, values in batch.read_curves(up_to=after).items()}
    checkpoints.keep_only(batch, progress.checkpoints + progress.snapshots)

    reached, clock = progress.step, time.perf_counter()
    for chunk in trainer.chunks(carry, population, times, after):
        curves["step"].append(chunk.evaluated_steps)
        for name, values in chunk.metrics.items():
            curves.setdefault(name, []).append(values[:, : len(job.runs)])
        bar.advance(len(job.runs) * (chunk.step - reached), f"{label}, step {chunk.step:,}")
        reached = chunk.step

        stopping = interrupts.pending()
        resumable = stopping or times.is_checkpoint(chunk.step)
        if resumable or times.is_snapshot(chunk.step):
            state = chunk.carry.state
            checkpoints.save(
                batch, chunk.step, state if resumable else state._replace(optimizer=None)
            )
            batch.write_curves({name: np.concatenate(parts) for name, parts in curves.items()})
            _record(progress, batch, chunk, resumable, times.is_snapshot(chunk.step))
            progress.seconds += time.perf_counter() - clock
            clock = time.perf_counter()
            progress.memory_bytes = trainer.compiled_bytes
            if flops := program.cost.step_flops:
                progress.flops = flops * chunk.step * batch.width
            batch.write_progress(progress)
            checkpoints.keep_only(batch, progress.checkpoints + progress.snapshots)
        if stopping:
            interrupts.check()


def _record(
    progress: BatchProgress, batch: Batch, chunk: Chunk, resumable: bool, snapshot: bool
) -> None:
    progress.step = chunk.step
    if resumable:
        progress.checkpoints = [*progress.checkpoints, chunk.step][-_CHECKPOINTS_KEPT:]
    if snapshot:
        progress.snapshots.append(chunk.step)
    steps = zip(batch.run_ids, np.asarray(chunk.carry.diverged_at).tolist(), strict=False)
    progress.diverged = {name: step for name, step in steps if step != HEALTHY}


def _restore(batch: Batch, program: Program, progress: BatchProgress) -> Carry | None:
    """The newest checkpoint that can be read. `progress` is wound back to it, or to the start."""
    leaves = None
    while progress.checkpoints and leaves is None:
        try:
            leaves = checkpoints.load(batch, progress.checkpoints[-1])
        except RunError as error:
            print(f"{error} Going back to the one before, or to the start.", file=sys.stderr)
            progress.checkpoints.pop()
    step = progress.checkpoints[-1] if leaves else -1
    state = checkpoints.as_state(leaves, program.shapes) if leaves else None
    progress.step = max(step, 0)
    progress.snapshots = [saved for saved in progress.snapshots if saved <= step]
    progress.diverged = {name: at for name, at in progress.diverged.items() if at <= step}
    batch.write_progress(progress)
    if state is None:
        return None
    diverged_at = np.array(
        [progress.diverged.get(name, HEALTHY) for name in batch.run_ids], np.int32
    )
    rows = _padded_rows(batch)
    with program.trainer.numerics():
        padded = jax.tree.map(lambda leaf: jnp.array(leaf[rows]), (state, diverged_at))
    return Carry(*padded)


def _padded_rows(batch: Batch) -> np.ndarray:
    return np.minimum(np.arange(batch.width), len(batch.run_ids) - 1)
