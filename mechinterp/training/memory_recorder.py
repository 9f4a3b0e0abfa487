"""Train any number of runs of one task, and keep their results in memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from ..errors import UsageError
from ..machine import format_bytes, host_memory
from ..progress import Progress, latest_metrics
from . import stacks
from .devices.costs import estimate_cost
from .devices.memory import MemoryLimit
from .loop import Carry
from .one_run import RunSettings
from .schedule import Schedule
from .task import State
from .trainer import Callback, Chunk, Trainer

Start = Callable[[State, Int[np.ndarray, "run"]], State]
"""From the fresh state of these runs, by index, to the one that they begin with."""


class Outcome(NamedTuple):
    """Arrays have a leading run axis."""

    end: Carry
    snapshots: Mapping[int, State]
    curves: pd.DataFrame
    """A row for each `run` and evaluated step."""


def train_in_memory(
    trainer: Trainer,
    runs: Sequence[RunSettings],
    schedule: Schedule,
    limit: MemoryLimit,
    *,
    start: Start | None = None,
    callback: Callback | None = None,
    progress: bool,
) -> Outcome:
    cost = estimate_cost(trainer.one_run, trainer.executor.backend.platform)
    size = limit.group_size(cost, len(runs))
    result_bytes = cost.state_bytes * len(runs) * (1 + len(schedule.snapshot_steps))
    if 2 * result_bytes > host_memory():
        raise UsageError(
            f"The results would take about {format_bytes(result_bytes)}, too much to hold in "
            "memory. Use fewer runs or snapshots, or mechinterp.run, which keeps them on disk."
        )

    limit.apply(trainer.executor, cost)
    labels = pd.DataFrame([{"run": i, "seed": s, **point} for i, (s, point) in enumerate(runs)])
    groups = []
    with Progress("Training", len(runs) * schedule.steps, show=progress) as bar:
        for first in range(0, len(runs), size):
            own = slice(first, first + size)
            groups.append(_MemoryRecorder(labels[own], schedule, start, bar))
            trainer.train(runs[own], labels[own], size, schedule, groups[-1], callback)

    end, earlier = stacks.concatenate([(group.end, group.earlier) for group in groups])
    curves = pd.concat(rows for group in groups for rows in group.rows)
    curves = curves.sort_values(["run", "step"], ignore_index=True)
    return Outcome(end, {**earlier, schedule.steps: end.state}, curves)


class _MemoryRecorder:
    """The `Recorder` of one group."""

    end: Carry

    def __init__(
        self, labels: pd.DataFrame, schedule: Schedule, start: Start | None, bar: Progress
    ) -> None:
        self._labels, self._schedule, self._start = labels, schedule, start
        self._bar, self._done_before = bar, bar.done
        self.rows: list[pd.DataFrame] = []
        self.earlier: dict[int, State] = {}

    def resume(self) -> None:
        self.rows.clear()

    def starting_state(self, fresh: State) -> State:
        if self._start is None:
            return fresh
        rows = stacks.padded_rows(len(self._labels), stacks.length(fresh, "A state"))
        return self._start(fresh, self._labels["run"].to_numpy()[rows])

    def add(self, chunk: Chunk) -> bool:
        own = np.arange(len(self._labels))
        if len(chunk.evaluated_steps):
            self.rows.append(chunk.rows(self._labels))
        if chunk.step == self._schedule.steps:
            self.end = stacks.take(chunk.carry, own)
        elif self._schedule.is_snapshot(chunk.step):
            self.earlier[chunk.step] = stacks.take(chunk.carry.state._replace(optimizer=None), own)
        self._bar.reach(
            self._done_before + len(own) * chunk.step, latest_metrics(chunk.metrics, len(own))
        )
        return True
