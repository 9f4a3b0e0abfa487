"""`mechinterp.train`: many runs of one task, with no config and no files."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
from jaxtyping import PyTree

from ...errors import UsageError, require_integer, unknown_name
from ...training.devices.memory import MemoryLimit
from ...training.grids import Grid
from ...training.memory_recorder import train_in_memory
from ...training.one_run import RunSettings
from ...training.outcomes import require_own_columns
from ...training.schedule import Schedule
from ...training.seeds import MAX_SEED, Seeds, require_plannable, resolve_seeds
from ...training.task import DATA_SEED, Stop, Task
from ...training.trainer import Trainer
from ..read.from_memory import MemoryResults
from ..read.runs import Runs
from .starting import from_runs, from_weights
from .trained import Trained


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
    stop: Stop | None = None,
    init: Runs | PyTree = None,
) -> Trained:
    """Train a run for each seed and each point of `sweep`, in vmapped groups.

    Args:
        task: from `mechinterp.supervised` or `minimize`, or your own `Task`.
        seeds: a count N, for 0 to N − 1, or the seeds themselves.
        steps: the number of updates.
        sweep: values by key, such as {"optimizer.learning_rate": [1e-3, 1e-2]}, whose every
            combination is trained. The keys may be any of `task.settings`, and "task.data_seed".
        eval_every: steps between evaluations.
        eval_per_decade: if above 0, evaluate this often for each factor of ten in steps instead.
        snapshot_steps: steps at which to keep the weights, besides the last.
        callback: called as training goes with the new rows of `curves`, one step at a time.
        precision: that of float32 matmuls on accelerators: "highest", "high" or "default".
        memory_gb: the memory limit of each device, in GB. By default it follows from the device.
        runs_per_batch: the most runs in one vmapped group. By default it follows from the memory
            limit and the device.
        progress: show progress on standard error.
        stop: `stop(metrics)` ends a run at the first evaluation where it is true. It is traced, so
            join conditions with & and |. By default the task's own.
        init: runs, a `Network` or weights to begin from, at step 0 and with a fresh optimiser.

    Returns:
        A `Trained`: `Runs` in memory, which also unpack as `state, curves`.

    Example:
        >>> task = mi.supervised(mi.MLP(vocabulary=5, width=8), mi.modular_arithmetic(5))
        >>> rates = {"optimizer.learning_rate": [1e-3, 1e-2]}
        >>> trained = mi.train(task, seeds=2, steps=10, sweep=rates, progress=False)
        >>> trained.table[["seed", "optimizer.learning_rate", "status", "step"]]
           seed  optimizer.learning_rate status  step
        0     0                    0.001   done    10
        1     1                    0.001   done    10
        2     0                    0.010   done    10
        3     1                    0.010   done    10
        >>> trained.state.params["embed"]["W_E"].shape  # run, token, width
        (4, 5, 8)
    """
    if not isinstance(task, Task):
        raise UsageError("train takes a Task. For a Flax model, use supervised(model, data).")
    if not isinstance(snapshot_steps, Iterable):
        raise UsageError(f"snapshot_steps must be a list of steps; got {snapshot_steps!r}.")
    if stop is not None:
        task = dataclasses.replace(task, stop=stop)
    trainer = Trainer(task, precision)
    schedule = Schedule(steps, eval_every, eval_per_decade, steps, tuple(snapshot_steps))
    for step in schedule.snapshot_steps:
        require_integer("Each of snapshot_steps", step, 0, steps)
    seeds = resolve_seeds(seeds)
    points = _points(task, sweep or {}, seeds)
    runs: list[RunSettings] = [(seed, point) for point in points for seed in seeds]
    start = None
    if isinstance(init, Runs):
        runs, start = from_runs(init, trainer.one_run, seeds, points)
    elif init is not None:
        start = from_weights(init, trainer.one_run, len(seeds), len(runs))
    require_own_columns(runs[0][1], ["run", "seed", *trainer.one_run.evaluation_trace.outputs])
    limit = MemoryLimit(memory_gb, runs_per_batch)
    outcome = train_in_memory(
        trainer, runs, schedule, limit, start=start, callback=callback, progress=progress
    )
    return Trained(MemoryResults(task, precision, schedule, runs, outcome))


def _points(
    task: Task, sweep: Mapping[str, Iterable[float]], seeds: Sequence[int]
) -> list[dict[str, Any]]:
    def checked(key: str, value: Any) -> Any:
        if key not in (known := [*task.settings, DATA_SEED]):
            raise unknown_name("vmappable setting", key, known)
        task.check_settings({key: value})
        if key == DATA_SEED:
            require_integer(key, value, 0, MAX_SEED)
        return value

    grid = Grid.parse(sweep, checked)
    require_plannable(len(seeds) * grid.size)
    return list(grid.points())
