"""The loss on the straight line between two networks."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, PyTree

from ...errors import UsageError, require_function, require_integer
from ...models.network import Network
from ..chunks import is_traced
from ..dynamics.landscape import Landscape
from ..sources import as_pair, as_pytree, is_run, require_same_shapes
from .matching import Layers, fold_embeddings, match_neurons


class Barrier(NamedTuple):
    """The loss on the straight line between two networks, as `loss_barrier` finds it.

    Attributes:
        height: the most by which the loss exceeds the straight line between its two ends.
        losses: at even steps from the first network to the second.
    """

    height: Float[Array, "*run"]
    losses: Float[Array, "*run point"]


def loss_barrier(
    first: Any,
    second: Any,
    loss: Any = None,
    data: PyTree = None,
    *,
    match: bool | Layers = False,
    points: int = 11,
    chunk_size: int = 1024,
) -> Barrier:
    """How far the loss rises on the straight line between two networks' weights.

    It is the most by which L((1 − t)a + tb) exceeds (1 − t)L(a) + tL(b) (Entezari et al. 2022).

    Between two networks, batch statistics and fields such as the attention rate move with the
    weights. A run's own loss cannot follow those, and is refused where they differ.

    Args:
        first, second: weights, networks or runs, of the same shapes.
        loss: a mean over examples: `loss(params, batch)` for weights, and `loss(network, batch)`
            otherwise. For runs, by default the first one's own.
        data: examples on the first axis. For runs, by default the training sets of both.
        match: apply `match_neurons` first, and then `fold_embeddings` to both. For any model but
            `MLP`, give its `layers` here.
        points: at how many points of the line the loss is taken, with both ends.
        chunk_size: how many examples are taken at a time.
    """
    require_integer("points", points, 3)
    own_losses = None
    if is_run(first) and is_run(second):
        (one, start, examples), (other, end, more) = first.objective, second.objective
        data = jax.tree.map(lambda *x: jnp.concatenate(x), examples, more) if data is None else data
        own_losses = (one, other) if loss is None else None
        if own_losses and not (first.has_network and second.has_network):
            first, second = start, end
    first, second = as_pair(first, second, "sets of weights")
    if not own_losses:
        require_function("The loss", loss, "network or params", "batch")

    def landscape(point: Any, own: Partial | None) -> Landscape:
        if not isinstance(point, Network):
            return Landscape.of(own or loss, point, data, chunk_size)
        of_weights = own or Partial(_of_weights, as_pytree(loss), point.replace(params=None))
        return Landscape.of(of_weights, point.params, data, chunk_size)

    own, others = own_losses or (None, None)
    as_given = landscape(second, others)
    if match is not False:
        layers, inputs = None if match is True else match, getattr(data, "inputs", None)
        second = match_neurons(first, second, layers, inputs=inputs).matched
        if isinstance(first, Network):
            folded = fold_embeddings(first)
            if own and folded.module is not first.module:
                raise UsageError(
                    "Folding this MLP's narrow embedding changes its shapes, so the run's own loss "
                    "cannot take it. Give a loss(network, batch)."
                )
            first, second = folded, fold_embeddings(second)
    require_same_shapes(
        "The two networks", *(x.params if isinstance(x, Network) else x for x in (first, second))
    )
    ends = landscape(first, own), landscape(second, own)
    with jax.default_matmul_precision("highest"):
        found, expected = _barrier(*ends, as_given, points, chunk_size)
    if not is_traced(found) and jnp.isnan(found.height) and jnp.isfinite(found.losses).all():
        raise UsageError(
            f"The second's end has a loss of {found.losses[-1]:.4g}, not its {expected:.4g}. "
            "If they differ in settings or batch statistics, give a loss(network, batch). If "
            "neurons were matched, list every array that has them."
        )
    return Barrier(*found)


def _of_weights(loss: Partial, network: Network, params: PyTree, batch: PyTree) -> Any:
    return loss(network.replace(params=params), batch)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _barrier(
    start: Landscape, end: Landscape, as_given: Landscape, points: int, chunk_size: int
) -> tuple[Barrier, Float[Array, ""]]:
    """The height is NaN unless the line ends at the second's own loss, which is returned too."""
    is_alike = len({jax.tree.structure(each.loss) for each in (start, end)}) == 1
    ends = (start.loss, start.params), (end.loss if is_alike else start.loss, end.params)

    def loss_at(share: Array) -> Float[Array, ""]:
        def mixed(a: Array, b: Array) -> Array:
            return (1 - share) * a + share * b if jnp.issubdtype(a.dtype, jnp.floating) else a

        loss, params = jax.tree.map(mixed, *ends)
        return jnp.asarray(start.mean(functools.partial(loss, params), chunk_size))

    shares = jnp.linspace(0, 1, points)
    losses = jnp.where(start.is_mean, jax.lax.map(loss_at, shares), jnp.nan)
    expected = as_given.mean(functools.partial(as_given.loss, as_given.params), chunk_size)
    height = jnp.max(losses - (1 - shares) * losses[0] - shares * losses[-1])
    arrives = jnp.isclose(losses[-1], expected, rtol=1e-2, atol=1e-3 * jnp.abs(losses).max() + 1e-6)
    return Barrier(jnp.where(arrives, height, jnp.nan), losses), expected
