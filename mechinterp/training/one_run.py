"""A task's functions as the loop calls them for one run: with a context, and checked."""

import contextlib
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.tree_util import Partial
from jaxtyping import Array, Float, PyTree, UInt

from ..errors import UsageError, require_choice, require_integer, unknown_name
from .numerics import fixed_numerics
from .outcomes import STOPPED
from .seeds import MAX_SEED
from .task import DATA_SEED, Context, Metrics, SettingOwners, State, Stop, Task, Update

PRECISIONS = ("highest", "high", "default")

_INIT, _STEP, _EVALUATE, _ENTER, _DATA = range(5)  # independent streams of random keys

RunSettings = tuple[int, Mapping[str, Any]]
"""A run's seed, and its settings by dotted key."""


class Population(NamedTuple):
    """What tells the runs of one group apart. Inside the vmap, each leaf is one run's."""

    seeds: UInt[np.ndarray | Array, "*run"]
    data_seeds: UInt[np.ndarray | Array, "*run"]
    settings: Mapping[str, Float[np.ndarray | Array, "*run"]]


class Trace(NamedTuple):
    """What a function computes, as JAX records it without running it."""

    program: core.ClosedJaxpr
    arguments: tuple[PyTree, ...]
    """Their leaves are the program's inputs, in order."""
    outputs: PyTree
    """The result, with a shape and a type in place of each array."""


class OneRun:
    def __init__(self, task: Task, precision: str = "highest") -> None:
        require_choice("train.precision", precision, PRECISIONS)
        self.task, self.precision = task, precision
        self.owners = SettingOwners(task.settings)
        self._traces: dict[Hashable, Trace] = {}

    def numerics(self) -> contextlib.AbstractContextManager[None]:
        """The task's precision and float width, for the enclosed code alone."""
        return fixed_numerics(self.precision, float64=self.task.float64)

    def population(self, runs: Sequence[RunSettings], shortcuts: Collection[str]) -> Population:
        """This is how a setting gets from a run's config to `Context.settings`."""
        seeds = [seed for seed, _ in runs]
        data_seeds = [
            seed if config.get(DATA_SEED) is None else config[DATA_SEED] for seed, config in runs
        ]
        dtype = np.float64 if self.task.float64 else np.float32
        settings = {
            key: np.array([config.get(key, default) for _, config in runs], dtype)
            for key, default in self.task.settings.items()
            if key not in shortcuts
        }
        return Population(np.array(seeds, np.uint32), np.array(data_seeds, np.uint32), settings)

    def example(self, shortcuts: Collection[str] = ()) -> Population:
        """Without a run axis, for tracing."""
        population = self.population([(0, {})], shortcuts)
        run: Population = jax.tree.map(lambda column: column[0], population)
        return run

    def init(self, run: Population, data: PyTree, total: Array) -> State:
        state = self.task.init(self._context(_INIT, run, data, jnp.int32(0), total))
        if not isinstance(state, State):
            raise UsageError(f"A task's init must return a mechinterp.State; got {type(state)}.")
        # A Python number is weakly typed, and would come back from a checkpoint as another type.
        return State(*jax.tree.map(lambda x: jnp.asarray(x, jnp.asarray(x).dtype), state))

    def step(
        self, update: Update, state: State, run: Population, data: PyTree, step: Array, total: Array
    ) -> State:
        context = self._context(_STEP, run, data, step, total)
        updated = update(state, context)
        if self.owners.has_erred():
            updated = update(state, context)
        _require_same_shapes(state, updated)
        return updated

    def enter(
        self, enter: Update, state: State, run: Population, data: PyTree, step: Array, total: Array
    ) -> State:
        return enter(state, self._context(_ENTER, run, data, step, total))

    def evaluate(
        self, state: State, run: Population, data: PyTree, step: Array, total: Array
    ) -> dict[str, Float[Array, ""]]:
        metrics = self.task.evaluate(state, self._context(_EVALUATE, run, data, step, total))
        if not isinstance(metrics, Mapping):
            raise UsageError("A task's evaluate must return a dict of scalar metrics by name.")
        for name, value in metrics.items():
            if jnp.ndim(value) or name in ("run", "run_id", "seed", "status", "step"):
                raise UsageError(f"The metric {name!r} must be a scalar with a name of its own.")
        logged = {name: jnp.asarray(value, float) for name, value in metrics.items()}
        return logged | {STOPPED: _is_met(self.task.stop, logged)} if self.task.stop else logged

    def objective(
        self, state: State, seed: Any, config: Mapping[str, Any], *steps: Any
    ) -> tuple[Partial, PyTree]:
        """The task's loss(params, batch), with an evaluation's key, and its examples if it has any.

        `steps` are the present one and the total.
        """
        if self.task.loss is None:
            raise UsageError("This task names no loss. Give it `Task.loss`, or use `minimize`.")
        if self.task.stream:
            raise UsageError("This task's loss is on streamed data, which only training reads.")
        with fixed_numerics(float64=self.task.float64):
            context = self.context_outside_the_loop(_EVALUATE, seed, config, *steps)
            context = context.of(jax.tree.map(jnp.asarray, state._replace(params=None)))
            examples = self.task.examples(context) if self.task.examples else None
        # As arrays alone, so that every run's loss is the same function to jit.
        return Partial(self._loss, context._replace(owners=None, training=None)), examples  # type: ignore[arg-type]

    def _loss(self, context: Context, params: PyTree, batch: PyTree) -> Float[Array, ""]:
        assert self.task.loss is not None
        with fixed_numerics(float64=self.task.float64):
            context = context._replace(training=False, batch=batch)
            return self.task.loss(jax.tree.map(jnp.asarray, params), context)

    def context_outside_the_loop(
        self, stream: int, seed: Any, config: Mapping[str, Any], step: Any, total: Any
    ) -> Context:
        """The one that the loop would give. The seed, settings and steps may be traced."""
        data_seed = seed if config.get(DATA_SEED) is None else config[DATA_SEED]
        settings = {
            key: jnp.asarray(config.get(key, x), float) for key, x in self.task.settings.items()
        }
        run = Population(jnp.uint32(seed), jnp.uint32(data_seed), settings)
        data = jax.tree.map(jnp.asarray, self.task.data)
        return self._context(stream, run, data, jnp.int32(step), jnp.int32(total))

    @property
    def shapes(self) -> State:
        """The state, with a shape and a type in place of each array."""
        return State(*self.init_trace.outputs)

    @cached_property
    def init_trace(self) -> Trace:
        return self._trace(self.init, self.example(), self.task.data, np.int32(0))

    @cached_property
    def step_traces(self) -> list[Trace]:
        """Of the task's step, and then of each phase that has its own."""
        updates = [self.task.step, *(phase.step for phase in self.task.phases if phase.step)]
        return [self.trace(partial(self.step, update)) for update in updates]

    @cached_property
    def evaluation_trace(self) -> Trace:
        return self.trace(self.evaluate)

    def trace(self, function: Callable[..., PyTree], shortcuts: Collection[str] = ()) -> Trace:
        """Of a function with the arguments of `evaluate`."""
        run, step = self.example(shortcuts), np.int32(0)
        return self._trace(function, self.shapes, run, self.task.data, step, step)

    def from_trace(self, function: Callable[..., PyTree]) -> Callable[..., PyTree]:
        """The same function. Where it has been traced, that is used in place of its Python."""

        def replay(*arguments: PyTree) -> PyTree:
            trace = self._traces.get(_signature(function, arguments))
            # With several optimisers, a trace may be from before it was clear whose a setting is.
            if trace is None or self.owners.has_met_another:
                return function(*arguments)
            values = core.jaxpr_as_fun(trace.program)(*jax.tree.leaves(arguments))
            return jax.tree.unflatten(jax.tree.structure(trace.outputs), values)

        return replay

    def _trace(self, function: Callable[..., PyTree], *arguments: PyTree) -> Trace:
        with self.numerics():
            if (key := _signature(function, arguments)) not in self._traces:
                program, outputs = jax.make_jaxpr(function, return_shape=True)(*arguments)
                self._traces[key] = Trace(program, arguments, outputs)
        return self._traces[key]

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
            owners=self.owners,
            training=stream == _STEP,
        )


def first_step(task: Task, seed: int = 0, *, steps: int = 1000) -> tuple[State, Context]:
    """One run's first state and the context of its first step, to call `task.step` without jit.

    Args:
        task: the one to debug. Its settings have their default values.
        seed: the run's seed.
        steps: the length of the run, for a schedule that depends on it.
    """
    require_integer("The seed", seed, 0, MAX_SEED)
    one_run = OneRun(task)
    with one_run.numerics():
        state = task.init(one_run.context_outside_the_loop(_INIT, seed, {}, 0, steps))
        context = one_run.context_outside_the_loop(_STEP, seed, {}, 0, steps)
        if task.stream:
            context = context._replace(
                data=context.data | jax.device_put(dict(task.stream.load(0)))
            )
    return state, context


def _signature(function: Callable[..., PyTree], arguments: PyTree) -> Hashable:
    """What a trace is of. It leaves out the devices, which only the loop knows."""
    name: Hashable = function
    if isinstance(function, partial):
        name = function.func, function.args, *function.keywords.items()
    leaves, structure = jax.tree.flatten(arguments)
    types = map(jax.typeof, leaves)
    return name, structure, *((each.shape, each.dtype, each.weak_type) for each in types)


def _is_met(stop: Stop, metrics: Metrics) -> Float[Array, ""]:
    if STOPPED in metrics:
        raise UsageError(f"With `stop`, the name {STOPPED!r} is taken. Rename that metric.")
    try:
        is_met = stop(dict(metrics))
    except KeyError as error:
        raise unknown_name("metric", str(error.args[0]), metrics) from error
    except jax.errors.JAXTypeError as error:
        raise UsageError(
            "stop is traced, so it cannot use `and`, `or`, `if` or NumPy on the metrics. "
            "Write (a > 0.9) & (b < 0.1)."
        ) from error
    if is_met is None or jnp.ndim(is_met) or jnp.result_type(is_met).kind != "b":
        raise UsageError("stop must return true or false, as in metrics['test_loss'] < 0.1.")
    return jnp.asarray(is_met, float)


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
