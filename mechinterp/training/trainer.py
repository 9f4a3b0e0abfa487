"""The one trainer: vmap over runs, scan over steps, in chunks, on every local device."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, PyTree, UInt

from ..errors import UsageError, require_choice
from .numerics import fixed_numerics
from .placement import Placement
from .streaming import Blocks
from .task import Context, State, Task, Update
from .timetable import Timetable
from .traces import Trace, trace

PRECISIONS = ("highest", "high", "default")
HEALTHY = -1

_SEGMENTS = 32  # the most evaluations that one chunk holds
_CHUNK_SECONDS = 2.0  # the longest wait for progress, or for an interrupt to be noticed
_INIT, _STEP, _EVALUATE, _ENTER, _DATA = range(5)  # independent streams of random keys

_Result = TypeVar("_Result")


class Population(NamedTuple):
    """What tells the runs of one batch apart."""

    seeds: UInt[np.ndarray, "run"]
    data_seeds: UInt[np.ndarray, "run"]
    settings: Mapping[str, Float[np.ndarray, "run"]]


class Carry(NamedTuple):
    """All that is needed to continue, with a leading run axis."""

    state: State
    diverged_at: Int[Array | np.ndarray, "run"]
    """The first evaluated step with a non-finite weight or loss, or HEALTHY."""


class Chunk(NamedTuple):
    """The outcome of some steps. `carry` is donated to the next chunk: copy it to keep it."""

    step: int
    carry: Carry
    evaluated_steps: Int[np.ndarray, "evaluation"]
    metrics: dict[str, Float[np.ndarray, "evaluation run"]]
    seconds: float
    """In the compiled program."""

    def rows(self, labels: pd.DataFrame) -> pd.DataFrame:
        """A row for each evaluation of each labelled run, up to the one at which it diverged."""
        diverged_at = np.asarray(self.carry.diverged_at)[: len(labels)]
        alive = (diverged_at == HEALTHY) | (self.evaluated_steps[:, None] <= diverged_at)
        evaluation, run = np.nonzero(alive)
        metrics = {name: values[evaluation, run] for name, values in self.metrics.items()}
        return labels.iloc[run].assign(step=self.evaluated_steps[evaluation], **metrics)


class Trainer:
    """Compiles a task once for each batch width, and then trains any number of batches.

    A chunk's start, stops and evaluations are arguments of the program. So chunks of every length
    run the same compiled step, and where a run is paused cannot change its result.
    """

    def __init__(self, task: Task, precision: str = "highest") -> None:
        require_choice("train.precision", precision, PRECISIONS)
        self.task, self.precision = task, precision
        self.placement = Placement()
        self._data_by_devices: dict[int, PyTree] = {}
        self._seconds_per_step = _CHUNK_SECONDS

    def numerics(self) -> contextlib.AbstractContextManager[None]:
        """The task's precision and float width, for the enclosed code alone."""
        return fixed_numerics(self.precision, float64=self.task.float64)

    def population(self, runs: Sequence[tuple[int, Mapping[str, Any]]], width: int) -> Population:
        """Take up a batch of `width`: (seed, settings) pairs, with the last repeated as needed."""
        self.placement.width = width
        padded = [*runs, *[runs[-1]] * (self.placement.layout.width - len(runs))]
        taken = frozenset.intersection(*(self.task.shortcuts_at(values) for _, values in runs))
        return self._stacked(padded, taken)

    def one_run(self, shortcuts: Collection[str] = ()) -> Population:
        """Without a run axis, for tracing."""
        run: Population = jax.tree.map(
            lambda column: column[0], self._stacked([(0, {})], shortcuts)
        )
        return run

    def _stacked(
        self, runs: Sequence[tuple[int, Mapping[str, Any]]], shortcuts: Collection[str]
    ) -> Population:
        data_seeds = [
            seed if values.get("task.data_seed") is None else values["task.data_seed"]
            for seed, values in runs
        ]
        dtype = np.float64 if self.task.float64 else np.float32
        settings = {
            key: np.array([values.get(key, default) for _, values in runs], dtype)
            for key, default in self.task.settings.items()
            if key not in shortcuts
        }
        seeds = [seed for seed, _ in runs]
        return Population(np.array(seeds, np.uint32), np.array(data_seeds, np.uint32), settings)

    def init(self, population: Population, total_steps: int) -> Carry:
        def init(_: None, population: Population, data: PyTree, total: Array) -> Carry:
            state = jax.vmap(self.init_one, in_axes=(0, None, None))(population, data, total)
            return Carry(state, jnp.full(len(population.seeds), HEALTHY, jnp.int32))

        # This runs once a batch. Fully optimised, its many random draws take longer to compile on a
        # CPU than the training program does; level 1 gives the same bits in a quarter of the time.
        options = {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else None
        with self.numerics():
            shared = (self._data(), np.int32(total_steps))
            return Carry(
                *self.placement.compile("init", init, (None, population), shared, options)()
            )

    def chunks(
        self,
        carry: Carry,
        population: Population,
        timetable: Timetable,
        after: int = -1,
        pause_at: int = 0,
    ) -> Iterator[Chunk]:
        """Train on from step `after`, or from the start. Pause at each save, and at `pause_at`."""
        stream = self.task.stream
        blocks = (
            Blocks(stream, timetable.steps, self.placement.layout.sharding()) if stream else None
        )
        with contextlib.closing(blocks) if blocks else contextlib.nullcontext():
            yield from self._chunks(carry, population, timetable, after, pause_at, blocks)

    def _chunks(
        self,
        carry: Carry,
        population: Population,
        timetable: Timetable,
        after: int,
        pause_at: int,
        blocks: Blocks | None,
    ) -> Iterator[Chunk]:
        while after < timetable.steps:
            start = max(after, 0)
            update = self.task.step
            limit = timetable.next_save(after) if after >= 0 else 0
            if start < pause_at:
                limit = min(limit, pause_at)
            for phase in self.task.phases:
                if phase.start > start:
                    limit = min(limit, phase.start)
                    break
                update = phase.step or update
                if phase.start == start and phase.enter:
                    carry = self._enter(phase.enter, carry, population, start, timetable.steps)
            limit = min(limit, start + max(1, int(_CHUNK_SECONDS / self._seconds_per_step)))
            data = self._data()
            if blocks:
                data, limit = data | blocks.at(start), min(limit, blocks.end_after(start))
            chunk = self._run_chunk(update, carry, population, data, timetable, after, limit)
            yield chunk
            carry, after = chunk.carry, chunk.step

    @cached_property
    def shapes(self) -> State:
        """One run's state, with a shape and a type in place of each array."""
        state: State = self.init_trace.outputs
        return state

    def trace(self, function: Callable[..., PyTree], shortcuts: Collection[str] = ()) -> Trace:
        """Of a function with the arguments of `evaluate_one`."""
        step = np.int32(0)
        with self.numerics():
            return trace(function, self.shapes, self.one_run(shortcuts), self.task.data, step, step)

    @cached_property
    def step_traces(self) -> list[Trace]:
        """Of the task's step, and then of each phase that has its own."""
        updates = [self.task.step, *(phase.step for phase in self.task.phases if phase.step)]
        return [self.trace(partial(self.update_one, update)) for update in updates]

    @cached_property
    def evaluation_trace(self) -> Trace:
        return self.trace(self.evaluate_one)

    @cached_property
    def init_trace(self) -> Trace:
        with self.numerics():
            return trace(self.init_one, self.one_run(), self.task.data, np.int32(0))

    def init_one(self, run: Population, data: PyTree, total: Array) -> State:
        state = self.task.init(self._context(_INIT, run, data, jnp.int32(0), total))
        if not isinstance(state, State):
            raise UsageError(f"A task's init must return a mechinterp.State; got {type(state)}.")
        # A Python number is weakly typed, and would come back from a checkpoint as another type.
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)  # type: ignore[no-any-return]

    def update_one(
        self, update: Update, state: State, run: Population, data: PyTree, step: Array, total: Array
    ) -> State:
        updated = update(state, self._context(_STEP, run, data, step, total))
        _require_same_shapes(state, updated)
        return updated

    def enter_one(
        self, enter: Update, state: State, run: Population, data: PyTree, step: Array, total: Array
    ) -> State:
        return enter(state, self._context(_ENTER, run, data, step, total))

    def evaluate_one(
        self, state: State, run: Population, data: PyTree, step: Array, total: Array
    ) -> dict[str, Float[Array, ""]]:
        metrics = self.task.evaluate(state, self._context(_EVALUATE, run, data, step, total))
        if not isinstance(metrics, Mapping):
            raise UsageError("A task's evaluate must return a dict of scalar metrics by name.")
        for name, value in metrics.items():
            if jnp.ndim(value) or name in ("run", "run_id", "seed", "status", "step"):
                raise UsageError(f"The metric {name!r} must be a scalar with a name of its own.")
        return {name: jnp.asarray(value, float) for name, value in metrics.items()}

    def _data(self) -> PyTree:
        """A copy on each device that this batch uses."""
        sharding = self.placement.layout.sharding()
        if sharding.num_devices not in self._data_by_devices:
            with self.numerics():
                placed = jax.device_put(self.task.data, sharding)
            self._data_by_devices = {sharding.num_devices: placed}
        return self._data_by_devices[sharding.num_devices]

    def _context(
        self, stream: int, run: Population, data: PyTree, step: Array, total: Array
    ) -> Context:
        def key(seed: Any, stream: int) -> Array:
            return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), stream)

        shortcuts: Mapping[str, Any] = self.task.shortcuts
        return Context(
            key=jax.random.fold_in(key(run.seeds, stream), step),
            data_key=key(run.data_seeds, _DATA),
            step=step,
            total_steps=total if self.task.reads_total_steps else None,
            settings={**shortcuts, **{key: jnp.asarray(x) for key, x in run.settings.items()}},
            data=data,
        )

    def _enter(
        self, enter: Update, carry: Carry, population: Population, step: int, total: int
    ) -> Carry:
        def enter_all(carry: Carry, population: Population, *shared: PyTree) -> Carry:
            enter_one = partial(self.enter_one, enter)
            return carry._replace(state=_over_runs(enter_one, carry.state, population, *shared))

        with self.numerics():
            shared = (self._data(), np.int32(step), np.int32(total))
            call = self.placement.compile((_ENTER, enter), enter_all, (carry, population), shared)
            return Carry(*call())

    def _run_chunk(
        self,
        update: Update,
        carry: Carry,
        population: Population,
        data: PyTree,
        timetable: Timetable,
        after: int,
        limit: int,
    ) -> Chunk:
        # Segment i trains from edges[i] to edges[i + 1]. Unused segments are empty.
        edges = np.full(_SEGMENTS + 1, max(after, 0), np.int32)
        evaluates = np.zeros(_SEGMENTS, bool)
        for segment in range(_SEGMENTS):
            if after < limit:
                due = timetable.next_evaluation(after) if after >= 0 else 0
                after, evaluates[segment] = min(due, limit), due <= limit
            edges[segment + 1] = after

        def train_chunk(*arguments: Any) -> PyTree:
            return self._train_chunk(update, *arguments)

        with self.numerics():
            shared = (data, edges, evaluates, np.int32(timetable.steps))
            call = self.placement.compile(update, train_chunk, (carry, population), shared)
            began = time.perf_counter()
            carry, metrics = call()
            healthy = HEALTHY in np.asarray(carry.diverged_at)
        seconds = time.perf_counter() - began
        if healthy and after > edges[0]:
            self._seconds_per_step = seconds / int(after - edges[0])
        logged = {name: np.asarray(values).T[evaluates] for name, values in metrics.items()}
        return Chunk(after, carry, edges[1:][evaluates], logged, seconds)

    def _train_chunk(
        self,
        update: Update,
        carry: Carry,
        population: Population,
        data: PyTree,
        edges: Int[Array, "segment+1"],
        evaluates: Bool[Array, "segment"],
        total: Int[Array, ""],
    ) -> tuple[Carry, dict[str, Float[Array, "run segment"]]]:
        def train_step(step: Array, state: State) -> State:
            update_one = partial(self.update_one, update)
            return _over_runs(update_one, state, population, data, step, total)

        def evaluate(carry: Carry, step: Array) -> tuple[Array, dict[str, Array]]:
            metrics = _over_runs(self.evaluate_one, carry.state, population, data, step, total)
            losses = [value for name, value in metrics.items() if name.endswith("loss")]
            finite = jax.vmap(_all_finite)((carry.state.params, losses))
            newly = (carry.diverged_at == HEALTHY) & ~finite
            return jnp.where(newly, step, carry.diverged_at), metrics

        _, shapes = jax.eval_shape(evaluate, carry, edges[0])

        def skip(carry: Carry, step: Array) -> tuple[Array, dict[str, Array]]:
            return jnp.asarray(carry.diverged_at), jax.tree.map(jnp.zeros_like, shapes)

        def segment(carry: Carry, plan: tuple[Array, Array, Array]) -> tuple[Carry, PyTree]:
            first, last, is_evaluated = plan
            # A device with no healthy run has nothing left to compute.
            stop = jnp.where(jnp.any(carry.diverged_at == HEALTHY), last, first)
            carry = carry._replace(state=jax.lax.fori_loop(first, stop, train_step, carry.state))
            diverged_at, metrics = jax.lax.cond(is_evaluated, evaluate, skip, carry, last)
            return carry._replace(diverged_at=diverged_at), metrics

        carry, metrics = jax.lax.scan(segment, carry, (edges[:-1], edges[1:], evaluates))
        return carry, jax.tree.map(jnp.transpose, metrics)


def _over_runs(
    function: Callable[..., _Result], state: State, population: Population, *shared: Any
) -> _Result:
    """vmap, except for a batch of one run: on a CPU, XLA's batched operations are slower."""
    if len(population.seeds) > 1:
        return jax.vmap(lambda *run: function(*run, *shared))(state, population)
    only_run = jax.tree.map(lambda leaf: leaf[0], (state, population))
    result: _Result = jax.tree.map(lambda x: jnp.expand_dims(x, 0), function(*only_run, *shared))
    return result


def _require_same_shapes(before: State, after: State) -> None:
    wanted: object = jax.tree.structure(before)
    if wanted != (found := jax.tree.structure(after)):
        raise UsageError(
            f"A task's step must return a State like the one it was given: {wanted}; got {found}."
        )
    for (path, old), new in zip(
        jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True
    ):
        if old.shape != jnp.shape(new):
            raise UsageError(
                f"A task's step changed the shape of state{jax.tree_util.keystr(path)} "
                f"from {old.shape} to {jnp.shape(new)}."
            )


def _all_finite(tree: PyTree) -> Bool[Array, ""]:
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]))
