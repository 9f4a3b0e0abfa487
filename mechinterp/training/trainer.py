"""The one driver. `mechinterp.train` and `mechinterp run` differ only in their `Recorder`."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, PyTree

from . import loop, stacks
from .devices.costs import estimate_cost
from .devices.executor import Executor
from .devices.regrouping import halving_steps
from .devices.streaming import Blocks
from .loop import Carry
from .one_run import OneRun, Population, RunSettings
from .outcomes import HEALTHY, STOPPED, curve_rows
from .schedule import Schedule
from .task import State, Task, Update

if TYPE_CHECKING:
    import pandas as pd

FIRST_STEPS = 4
"""Every run pauses here, so that how it begins can be recorded."""

_INTERVALS = 32  # the most evaluations that one chunk holds
_CHUNK_SECONDS = 2.0  # the longest wait for progress, or for an interrupt to be noticed

Callback = Callable[["pd.DataFrame"], object]


class Chunk(NamedTuple):
    """The outcome of some steps. `carry` is donated to the next chunk: copy it to keep it."""

    step: int
    carry: Carry
    evaluated_steps: Int[np.ndarray, "evaluation"]
    metrics: dict[str, Float[np.ndarray, "evaluation run"]]
    seconds: float
    """In the compiled program."""

    def rows(self, labels: pd.DataFrame) -> pd.DataFrame:
        """The curves of the runs that have a row in `labels`. The others are padding."""
        ended_at = self.carry.ended_at[: len(labels)]
        return curve_rows(labels, self.evaluated_steps, self.metrics, ended_at)


class Recorder(Protocol):
    """Keeps a group's results, in memory or on disk."""

    def resume(self) -> tuple[Carry, int] | None:
        """Forget what is not saved. Return where to go on from, and its step, if anywhere."""

    def starting_state(self, fresh: State) -> State: ...

    def add(self, chunk: Chunk) -> bool:
        """Whether training should go on."""


class Trainer:
    """Compiles a task once for each group size, and then trains any number of groups."""

    def __init__(self, task: Task, precision: str = "highest") -> None:
        self.task, self.one_run, self.executor = task, OneRun(task, precision), Executor()
        self._data_by_devices: dict[int, PyTree] = {}
        self._seconds_per_step = _CHUNK_SECONDS

    def train(
        self,
        runs: Sequence[RunSettings],
        labels: pd.DataFrame | None,
        group_size: int,
        schedule: Schedule,
        recorder: Recorder,
        callback: Callback | None,
    ) -> None:
        """Train one group. If memory runs out, it resumes with fewer runs at a time.

        `labels` has a row for each run, which only a callback needs.
        """

        def attempt() -> None:
            population = self.population(runs, group_size)
            if resumed := recorder.resume():
                saved, after = resumed
                carry = stacks.take(saved, stacks.padded_rows(len(runs), len(population.seeds)))
            else:
                self._compile_side_by_side(population, schedule)
                carry, after = self._begin(population, schedule.steps, recorder), -1
            for chunk in self.chunks(carry, population, schedule, after):
                if callback and labels is not None:
                    for _, at_step in chunk.rows(labels).groupby("step"):
                        callback(at_step.reset_index(drop=True))
                if not recorder.add(chunk):
                    break

        self.executor.splitting_until_it_fits(attempt)

    def population(self, runs: Sequence[RunSettings], group_size: int) -> Population:
        """Take up a group of this size, with the last run repeated as needed."""
        self.executor.group_size = group_size
        padding = [runs[-1]] * (self.executor.sub_group.size - len(runs))
        shortcuts = self.task.shortcuts_at(*(config for _, config in runs))
        return self.one_run.population([*runs, *padding], shortcuts)

    def init(self, population: Population, total_steps: int) -> Carry:
        options = self.executor.backend.init_options
        shared = self._data(), np.int32(total_steps)
        carry, _ = self._call(loop.init, (), (None, population), shared, options)
        return Carry(*carry)

    def chunks(
        self, carry: Carry, population: Population, schedule: Schedule, after: int = -1
    ) -> Iterator[Chunk]:
        """Train on from step `after`, or from the start, pausing at every step to be saved."""
        with contextlib.ExitStack() as at_the_end:
            at_the_end.callback(self._data_by_devices.clear)  # the next group's may be other data
            blocks = None
            if self.task.stream:
                blocks = Blocks(self.task.stream, schedule.steps, self.executor.replicated)
                at_the_end.callback(blocks.close)
            while after < schedule.steps:
                start, data = max(after, 0), self._data()
                stop = self._next_pause(schedule, after)
                if blocks:
                    data, stop = data | blocks.at(start), min(stop, blocks.end_after(start))
                run = self._run_unstopped if self.task.stop else self._run_chunk
                chunk = run(carry, population, data, schedule, after, stop)
                yield chunk
                carry, after = chunk.carry, chunk.step

    def _compile_side_by_side(self, population: Population, schedule: Schedule) -> None:
        """With a core to spare, `init` compiles while the loop is lowered and compiled."""
        backend, total = self.executor.backend, np.int32(schedule.steps)
        if backend.workers == 1 or self.task.stream:  # a stream's data has yet to be read
            return
        state = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape), leaf.dtype), self.one_run.shapes
        )
        healthy = np.full(1, HEALTHY, np.int32)
        carry = Carry(state, healthy, healthy if self.task.stop else None)
        init = self._bound(loop.init, ())
        chunk = self._bound(loop.train_chunk, (self.task.step_at(0),))
        data, intervals = self._data(), _intervals(schedule, -1, 0)
        ahead = self.executor.compile_ahead
        with self.one_run.numerics():
            ahead(*init, (None, population), (data, total), backend.init_options)
            ahead(*chunk, (carry, population), (data, *intervals, total))

    def _begin(self, population: Population, total: int, recorder: Recorder) -> Carry:
        fresh = self.init(population, total)
        carry = fresh._replace(state=recorder.starting_state(fresh.state))
        if self.task.restart and carry.state is not fresh.state:
            return self._enter(self.task.restart, carry, population, 0, total)
        return carry

    def _next_pause(self, schedule: Schedule, after: int) -> int:
        if after < 0:
            return 0
        by_the_clock = after + max(1, int(_CHUNK_SECONDS / self._seconds_per_step))
        fixed = [FIRST_STEPS, *(phase.start for phase in self.task.phases)]
        return min(schedule.next_save(after), by_the_clock, *(at for at in fixed if at > after))

    def _enter_phases(self, carry: Carry, population: Population, step: int, total: int) -> Carry:
        for phase in self.task.phases:
            if phase.start == step and phase.enter:
                carry = self._enter(phase.enter, carry, population, step, total)
        return carry

    def _enter(
        self, enter: Update, carry: Carry, population: Population, step: int, total: int
    ) -> Carry:
        shared = self._data(), np.int32(step), np.int32(total)
        return Carry(*self._call(loop.enter_phase, (enter,), (carry, population), shared)[0])

    def _run_unstopped(
        self,
        carry: Carry,
        population: Population,
        data: PyTree,
        schedule: Schedule,
        after: int,
        stop: int,
    ) -> Chunk:
        """`_run_chunk` for the runs that have not ended, as far as the next evaluation at most."""
        ended_at = carry.ended_at
        going = np.flatnonzero(ended_at == HEALTHY)
        if not going.size:  # each later snapshot has the weights that the runs ended with
            return Chunk(schedule.next_snapshot(after), carry, np.zeros(0, np.int32), {}, 0.0)
        halvings = halving_steps(ended_at, self.executor, self._step_bytes)
        stop = min(stop, schedule.next_evaluation(after), *(at for at in halvings if at > after))
        part, is_whole = carry, len(going) == len(ended_at)
        if not is_whole:
            part, population = stacks.take((carry, population), going)
        with self.executor.halved(sum(at <= after for at in halvings)):
            chunk = self._run_chunk(part, population, data, schedule, after, stop)

        is_met = chunk.metrics[STOPPED].any(axis=0) & (chunk.carry.ended_at == HEALTHY)
        trained = chunk.carry._replace(
            stopped_at=np.where(is_met, np.int32(stop), np.int32(HEALTHY))
        )
        metrics = {}
        for name, values in chunk.metrics.items():
            metrics[name] = np.full((len(values), len(ended_at)), np.nan, values.dtype)
            metrics[name][:, going] = values
        whole = trained if is_whole else stacks.put(carry, going, trained)
        return chunk._replace(carry=whole, metrics=metrics)

    @cached_property
    def _step_bytes(self) -> int:
        return estimate_cost(self.one_run, self.executor.backend.platform).step_bytes

    def _run_chunk(
        self,
        carry: Carry,
        population: Population,
        data: PyTree,
        schedule: Schedule,
        after: int,
        stop: int,
    ) -> Chunk:
        carry = self._enter_phases(carry, population, max(after, 0), schedule.steps)
        edges, evaluates = _intervals(schedule, after, stop)
        first, last = int(edges[0]), int(edges[-1])
        shared = data, edges, evaluates, np.int32(schedule.steps)
        (carry, metrics), seconds = self._call(
            loop.train_chunk, (self.task.step_at(first),), (carry, population), shared
        )
        if last > first and HEALTHY in np.asarray(carry.diverged_at):
            self._seconds_per_step = seconds / (last - first)
        logged = {name: np.asarray(values).T[evaluates] for name, values in metrics.items()}
        return Chunk(last, carry, edges[1:][evaluates], logged, seconds)

    def _call(
        self,
        function: Callable[..., PyTree],
        static: tuple[Update, ...],
        by_run: tuple[Carry | None, Population],
        shared: tuple[PyTree, ...],
        options: dict[str, Any] | None = None,
    ) -> tuple[PyTree, float]:
        """One of the loop's functions: its result, and its seconds without compilation."""
        with self.one_run.numerics():
            call = self.executor.compile(*self._bound(function, static), by_run, shared, options)
            began = time.perf_counter()
            return jax.block_until_ready(call()), time.perf_counter() - began

    def _bound(
        self, function: Callable[..., PyTree], static: tuple[Update, ...]
    ) -> tuple[Hashable, Callable[..., PyTree]]:
        """The name of its program, and the function of the arrays alone."""

        def bound(*arguments: PyTree) -> PyTree:
            return function(self.one_run, *static, *arguments)

        bound.__name__ = function.__name__  # which names it in profiles and in the compile cache
        return (function, static), bound

    def _data(self) -> PyTree:
        """A copy on each device that this group uses."""
        sharding = self.executor.replicated
        if sharding.num_devices not in self._data_by_devices:
            self._data_by_devices.clear()
            with self.one_run.numerics():
                self._data_by_devices[sharding.num_devices] = jax.device_put(
                    self.task.data, sharding
                )
        return self._data_by_devices[sharding.num_devices]


def _intervals(
    schedule: Schedule, after: int, stop: int
) -> tuple[Int[np.ndarray, "edge"], Bool[np.ndarray, "interval"]]:
    """The `edges` and `evaluates` of `loop.train_chunk`. Unused intervals are empty."""
    edges = np.full(_INTERVALS + 1, max(after, 0), np.int32)
    evaluates = np.zeros(_INTERVALS, bool)
    for interval in range(_INTERVALS):
        if after < stop:
            due = schedule.next_evaluation(after) if after >= 0 else 0
            after, evaluates[interval] = min(due, stop), due <= stop
        edges[interval + 1] = after
    return edges, evaluates
