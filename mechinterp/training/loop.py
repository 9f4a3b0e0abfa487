"""The training loop: a jit of a scan over evaluations, of a loop over steps, of a vmap over runs.

Where it starts, stops and evaluates are arguments. So chunks of every length run the same compiled
step, and where a run is paused cannot change its result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float, Int, PyTree

from .one_run import OneRun, Population
from .outcomes import HEALTHY
from .task import State, Update


class Carry(NamedTuple):
    """All that is needed to continue, with a leading run axis."""

    state: State
    diverged_at: Int[Array | np.ndarray, "run"]
    """The first evaluated step with a non-finite weight or loss, or HEALTHY."""
    stopped_at: Int[Array | np.ndarray, "run"] | None = None
    """The same for the task's `stop`, if it has one. Such a run is left out of later chunks."""

    @property
    def ended_at(self) -> Int[np.ndarray, "run"]:
        stopped_at = HEALTHY if self.stopped_at is None else np.asarray(self.stopped_at)
        return np.asarray(np.maximum(np.asarray(self.diverged_at), stopped_at))


def train_chunk(
    one_run: OneRun,
    update: Update,
    carry: Carry,
    population: Population,
    data: PyTree,
    edges: Int[Array, "edge"],
    evaluates: Bool[Array, "interval"],
    total: Int[Array, ""],
) -> tuple[Carry, dict[str, Float[Array, "run interval"]]]:
    """Interval i trains from step edges[i] to edges[i + 1], and evaluates if evaluates[i]."""
    step_one = one_run.from_trace(partial(one_run.step, update))
    evaluate_one = one_run.from_trace(one_run.evaluate)

    def train_step(step: Array, state: State) -> State:
        return State(*vmap(step_one, (state, population), data, step, total))

    def evaluate(carry: Carry, step: Array) -> tuple[Array, dict[str, Array]]:
        metrics = vmap(evaluate_one, (carry.state, population), data, step, total)
        losses = [value for name, value in metrics.items() if name.endswith("loss")]
        is_finite = jax.vmap(_all_finite)((carry.state.params, losses))
        has_just_diverged = (carry.diverged_at == HEALTHY) & ~is_finite
        return jnp.where(has_just_diverged, step, carry.diverged_at), metrics

    _, shapes = jax.eval_shape(evaluate, carry, edges[0])

    def skip(carry: Carry, step: Array) -> tuple[Array, dict[str, Array]]:
        return jnp.asarray(carry.diverged_at), jax.tree.map(jnp.zeros_like, shapes)

    def interval(carry: Carry, bounds: tuple[Array, Array, Array]) -> tuple[Carry, PyTree]:
        first, last, is_evaluated = bounds
        # A device with no healthy run has nothing left to compute.
        stop = jnp.where(jnp.any(carry.diverged_at == HEALTHY), last, first)
        carry = carry._replace(state=jax.lax.fori_loop(first, stop, train_step, carry.state))
        diverged_at, metrics = jax.lax.cond(is_evaluated, evaluate, skip, carry, last)
        return carry._replace(diverged_at=diverged_at), metrics

    carry, metrics = jax.lax.scan(interval, carry, (edges[:-1], edges[1:], evaluates))
    return carry, jax.tree.map(jnp.transpose, metrics)


def init(one_run: OneRun, _: None, population: Population, data: PyTree, total: Array) -> Carry:
    state = jax.vmap(one_run.from_trace(one_run.init), (0, None, None))(population, data, total)
    healthy = jnp.full(len(population.seeds), HEALTHY, jnp.int32)
    return Carry(state, healthy, healthy if one_run.task.stop else None)


def enter_phase(
    one_run: OneRun, enter: Update, carry: Carry, population: Population, *shared: PyTree
) -> Carry:
    state = vmap(partial(one_run.enter, enter), (carry.state, population), *shared)
    return carry._replace(state=state)


def jit(
    function: Callable[..., PyTree], mesh: Mesh, shared_count: int, options: dict[str, Any] | None
) -> Any:
    """For `function(carry, population, *shared)`. Runs never talk, so each device works alone."""
    by_run, whole = PartitionSpec("run"), PartitionSpec()
    specs = (by_run, by_run, *[whole] * shared_count)
    if mesh.size > 1:
        function = jax.shard_map(
            function, mesh=mesh, in_specs=specs, out_specs=by_run, check_vma=False
        )
    return jax.jit(
        function,
        in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs),
        out_shardings=NamedSharding(mesh, by_run),
        donate_argnums=0,
        compiler_options=options,
    )


def vmap(function: Callable[..., PyTree], by_run: tuple[PyTree, ...], *shared: Any) -> PyTree:
    """Over runs. One run goes without, since on a CPU XLA's batched operations are slower."""
    if len(jax.tree.leaves(by_run)[0]) > 1:
        return jax.vmap(lambda *run: function(*run, *shared))(*by_run)
    only_run = jax.tree.map(lambda leaf: leaf[0], by_run)
    return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), function(*only_run, *shared))


def _all_finite(tree: PyTree) -> Bool[Array, ""]:
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]))
