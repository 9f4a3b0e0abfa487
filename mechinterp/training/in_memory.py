"""`mechinterp.train`: many runs of one task, with no config and no files."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from ..errors import UsageError, require_integer, unknown_name
from ..machine import format_bytes, host_memory
from ..models.network import Network
from ..progress import Progress
from . import stacks
from .costs import estimate_cost
from .packing import Budget
from .seeds import MAX_SEED, Seeds, require_plannable, resolve_seeds
from .task import State, Task
from .timetable import Timetable
from .trainer import HEALTHY, Trainer


@dataclass(frozen=True, repr=False)
class Trained:
    """What `train` returns. It unpacks as `state, curves`. Arrays have a leading run axis."""

    state: State
    curves: pd.DataFrame
    """A row for each run and evaluated step."""
    table: pd.DataFrame
    """A row a run, in the order of the run axis: its seed, settings, status and last metrics."""
    snapshots: Mapping[int, State]
    task: Task = field(repr=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.state, self.curves))

    def __repr__(self) -> str:
        return f"<Trained: {len(self.table)} runs, snapshots at {list(self.snapshots)}>"

    def networks(self, step: int | None = None) -> Network:
        """The networks at a snapshot, or at the end, ready for `jax.vmap`."""
        if step is not None and step not in self.snapshots:
            raise UsageError(f"No snapshot at step {step}. There are: {list(self.snapshots)}.")
        settings = {
            key: np.full(len(self.table), self.table.get(key, default))
            for key, default in self.task.settings.items()
        }
        state = self.state if step is None else self.snapshots[step]
        return self.task.network(state, settings).replace(index=np.arange(len(self.table)))


class _Batch(NamedTuple):
    rows: pd.DataFrame
    snapshots: dict[int, State]
    diverged_at: Int[np.ndarray, "run"]


def train(
    task: Task,
    seeds: Seeds,
    steps: int,
    *,
    sweep: Mapping[str, Iterable[float]] | None = None,
    eval_every: int = 100,
    eval_per_decade: int = 0,
    snapshot_steps: Iterable[int] = (),
    callback: Callable[[pd.DataFrame], object] | None = None,
    precision: str = "highest",
    memory_gb: float | None = None,
    runs_per_batch: int | None = None,
    progress: bool = True,
) -> Trained:
    """Train a run for each seed and each point of `sweep`, in vmapped batches.

    Args:
        task: from `mechinterp.supervised`, or your own `Task`.
        seeds: a count, or the seeds themselves.
        steps: the number of updates.
        sweep: a grid over any of `task.settings`, and `task.data_seed`.
        eval_every: steps between evaluations.
        eval_per_decade: if above 0, evaluate this often for each factor of ten in steps instead.
        snapshot_steps: steps at which to keep the weights.
        callback: called as training goes with the new rows of `curves`, one step at a time.
        precision: of float32 matmuls on accelerators: "highest", "high" or "default".
        memory_gb: the budget for each device.
        runs_per_batch: the most runs in one batch.
        progress: show progress on standard error.
    """
    if not isinstance(task, Task):
        raise UsageError("train takes a Task. For a Flax model, use supervised(model, data).")
    if not isinstance(snapshot_steps, Iterable):
        raise UsageError(f"snapshot_steps must be a list of steps; got {snapshot_steps!r}.")
    trainer = Trainer(task, precision)
    timetable = Timetable(steps, eval_every, eval_per_decade, steps, tuple(snapshot_steps))
    for step in timetable.snapshot_steps:
        require_integer("Each of snapshot_steps", step, 0, steps)
    runs = _runs(task, seeds, sweep or {})
    cost = estimate_cost(trainer)
    budget = Budget(memory_gb, runs_per_batch)
    width = budget.width(cost, len(runs))
    result_bytes = cost.state_bytes * len(runs) * (1 + len(timetable.snapshot_steps))
    if 2 * result_bytes > host_memory():
        raise UsageError(
            f"The results would take about {format_bytes(result_bytes)}, too much to hold in "
            "memory. Use fewer runs or snapshots, or mechinterp.run, which keeps them on disk."
        )

    budget.apply(trainer.placement, cost)
    labels = pd.DataFrame([{"run": i, "seed": s, **point} for i, (s, point) in enumerate(runs)])

    def train_batch(first: int) -> _Batch:
        batch = runs[first : first + width]
        population = trainer.population(batch, width)
        rows, saved = [], {}
        for chunk in trainer.chunks(trainer.init(population, steps), population, timetable):
            rows.append(chunk.rows(labels.iloc[first : first + width]))
            if callback:
                for _, at_step in rows[-1].groupby("step"):
                    callback(at_step.reset_index(drop=True))
            if timetable.is_snapshot(chunk.step):
                state = chunk.carry.state
                kept = state if chunk.step == steps else state._replace(optimizer=None)
                saved[chunk.step] = stacks.take(kept, np.arange(len(batch)))
            bar.reach(first * steps + len(batch) * chunk.step)
        return _Batch(pd.concat(rows), saved, np.asarray(chunk.carry.diverged_at)[: len(batch)])

    with Progress("Training", len(runs) * steps, show=progress) as bar:
        batches = [
            trainer.placement.splitting_until_it_fits(partial(train_batch, first))
            for first in range(0, len(runs), width)
        ]

    snapshots = stacks.concatenate([batch.snapshots for batch in batches])
    curves = pd.concat(batch.rows for batch in batches)
    curves = curves.sort_values(["run", "step"], ignore_index=True)
    diverged = np.concatenate([batch.diverged_at for batch in batches]) != HEALTHY
    table = curves.drop_duplicates("run", keep="last").reset_index(drop=True)
    table.insert(2, "status", np.where(diverged, "diverged", "done"))
    return Trained(snapshots[steps], curves, table, snapshots, task)


def _runs(
    task: Task, seeds: Seeds, sweep: Mapping[str, Iterable[float]]
) -> list[tuple[int, dict[str, Any]]]:
    axes = {}
    for key, values in sweep.items():
        if key not in (known := [*task.settings, "task.data_seed"]):
            raise unknown_name("vmappable setting", key, known)
        if not isinstance(values, Iterable) or not (listed := list(values)):
            raise UsageError(f"The axis {key} must be a list of at least one value.")
        for value in listed:
            task.check_settings({key: value})
            if key == "task.data_seed":
                require_integer(key, value, 0, MAX_SEED)
        axes[key] = listed
    seeds = resolve_seeds(seeds)
    require_plannable(len(seeds) * math.prod(map(len, axes.values())))
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return [(seed, point) for point in points for seed in seeds]
