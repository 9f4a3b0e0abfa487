"""Read and change a network's activations and weights.

Every function is pure, is written for one network, and goes through `jax.jit` and `jax.vmap`;
`stack` and `over_runs` take one to a population. Most return a new `Network`, so they compose, and
leave the old one as it was.

Shared args:
    network: one `Network`, not a stack. It is left as it was.
    inputs: a batch for the model, with examples on the first axis.
    site: the name of an activation, such as "blocks.0.mlp.hook_post".
    sites: a name, a pattern such as "*.hook_post", or several. By default all but those that are
        made only on request.
    where: a boolean mask of the entries to change, which broadcasts against the activation without
        its example axis. By default all of them.
    weights: a path such as "embed/W_E", a pattern such as "*/mlp/W_*", or several. By default all.
    chunk_size: how many examples are computed at a time. It bounds memory and changes no result:
        where examples may affect each other, or their number or order may matter, they are computed
        all at once.
"""

import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, Real

from ..errors import Bounds, UsageError, unknown_name
from ..models.network import Network
from ..models.weights import by_path, map_weights
from .chunks import map_examples, mean_over_examples, over_runs

__all__ = [
    "add_noise",
    "cache",
    "edit",
    "gradients",
    "mean_ablate",
    "outputs",
    "over_runs",
    "patch",
    "project",
    "prune",
    "replace_weights",
    "stack",
    "zero_ablate",
]

_CHUNK = 4096

Mask = Bool[ArrayLike, "..."] | None
Names = str | Iterable[str]


def stack(networks: Sequence[Network]) -> Network:
    """Join networks into one with a leading run axis, for `over_runs` or `jax.vmap`.

    Args:
        networks: one or more, all of the same model and shapes.
    """
    each = [network.replace(index=index) for index, network in enumerate(networks)]
    kinds = [(jax.tree.structure(n), list(map(np.shape, jax.tree.leaves(n)))) for n in each]
    if not kinds or kinds.count(kinds[0]) < len(kinds):
        raise UsageError("A stack needs one or more networks, all of the same model and shapes.")
    stacked: Network = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
    return stacked


def outputs(network: Network, inputs: Any, *, chunk_size: int = _CHUNK) -> Any:
    """The network's outputs on many inputs, computed a chunk at a time."""
    network.check(inputs)
    return map_examples(network, inputs, chunk_size)


def cache(
    network: Network, inputs: Any, sites: Names | None = None, *, chunk_size: int = _CHUNK
) -> dict[str, Float[Array, "example ..."]]:
    """The activations at some sites, by name. No other is kept beyond its chunk.

    Example:
        >>> model, data = mi.MLP(vocabulary=5, width=8), mi.modular_arithmetic(5)
        >>> state, _ = mi.first_step(mi.supervised(model, data))
        >>> network = mi.Network(model, state.params)
        >>> found = mi.interventions.cache(network, data.inputs, "layers.*")
        >>> {site: values.shape for site, values in sorted(found.items())}
        {'layers.0.hook_post': (25, 8), 'layers.0.hook_pre': (25, 8)}
    """
    network.check(inputs)
    names = sites if sites is None or isinstance(sites, str) else list(sites)
    return dict(map_examples(lambda rows: network.with_sites(rows, names)[1], inputs, chunk_size))


def gradients(
    network: Network, inputs: Any, metric: Callable[[Any], ArrayLike], sites: Names | None = None
) -> dict[str, Float[Array, "example ..."]]:
    """The gradient of a metric with respect to the activations at some sites, by name.

    Args:
        metric: maps the outputs to a number, or to an array, which is summed. So for a metric with
            a value an example, each row is the gradient of its own example's.
    """
    network.check(inputs)
    names = sites if sites is None or isinstance(sites, str) else list(sites)
    shapes = jax.eval_shape(lambda: OrderedDict(network.with_sites(inputs, names)[1]))

    def total(nudges: dict[str, Array]) -> Float[Array, ""]:
        edits = {site: jax.tree_util.Partial(jnp.add, nudge) for site, nudge in nudges.items()}
        return jnp.sum(metric(network.with_sites(inputs, [], edits)[0]))

    found = jax.grad(total)({site: jnp.zeros_like(shape) for site, shape in shapes.items()})
    return {site: found[site] for site in shapes}


def edit(network: Network, site: str, function: Callable[..., Array], *arrays: Any) -> Network:
    """The network with a site's activation passed through a function, after earlier edits.

    Args:
        function: `function(*arrays, activation)` returns a new activation of the same shape.
        *arrays: its first arguments. They become leaves of the network, so they may be traced, and
            may differ between runs.
    """
    network.check()
    step = jax.tree_util.Partial(function, *arrays)
    return network.replace(edits={**network.edits, site: (*network.edits.get(site, ()), step)})


def zero_ablate(network: Network, site: str, where: Mask = None) -> Network:
    """The network with a site's activation set to zero.

    Example:
        >>> model, data = mi.MLP(vocabulary=5, width=8), mi.modular_arithmetic(5)
        >>> state, _ = mi.first_step(mi.supervised(model, data))
        >>> network = mi.Network(model, state.params)
        >>> silent = mi.interventions.zero_ablate(network, "layers.0.hook_post")
        >>> bool(network(data.inputs).any()), bool(silent(data.inputs).any())
        (True, False)
    """
    return edit(network, site, _overwrite, _mask(where), None)


def mean_ablate(
    network: Network, site: str, inputs: Any, where: Mask = None, *, chunk_size: int = _CHUNK
) -> Network:
    """The network with a site's activation set to its mean, for each position and unit apart.

    Args:
        inputs: the examples that the mean is taken over.
    """
    network.check(inputs)
    mean = mean_over_examples(lambda x: network.with_sites(x, site)[1][site], inputs, chunk_size)
    return edit(network, site, _overwrite, _mask(where), mean)


def patch(
    network: Network,
    site: str,
    inputs: Any,
    source_inputs: Any,
    where: Mask = None,
    *,
    source: Network | None = None,
    chunk_size: int = _CHUNK,
) -> Any:
    """The outputs on `inputs`, with a site's activation taken from `source_inputs`, row for row.

    Args:
        source_inputs: as many examples as `inputs`, on which the activation is read.
        source: the network that it is read from: another snapshot, say. By default `network`.
    """
    donor, mask = network if source is None else source, _mask(where)
    network.check(inputs)
    donor.check(source_inputs)

    def patched(rows: tuple[Any, Any]) -> Any:
        taken = donor.with_sites(rows[1], site)[1][site]
        return edit(network, site, _overwrite, mask, taken)(rows[0])

    return map_examples(patched, (inputs, source_inputs), chunk_size)


def project(
    network: Network, site: str, directions: Real[ArrayLike, "... width"], *, remove: bool = False
) -> Network:
    """The network with a site's last axis projected on the span of some directions.

    Args:
        directions: [direction, width], or one vector. They need not be orthonormal.
        remove: keep all but the part in their span.
    """
    rows = jnp.atleast_2d(jnp.asarray(directions, float))
    if rows.ndim != 2:
        raise UsageError(f"directions must have shape [direction, width]; got {rows.shape}.")
    return edit(network, site, _outside if remove else _inside, rows, jnp.linalg.pinv(rows))


def prune(network: Network, share: Real[ArrayLike, ""], weights: Names = "*") -> Network:
    """The network with the entries of least magnitude set to zero, in each weight apart.

    Args:
        share: of each weight's entries, from 0 to 1.
    """
    if isinstance(share, int | float):  # else traced
        Bounds(0, 1).check("The share to prune", share)

    def pruned(_: str, weight: Array) -> Array:
        rank = jnp.argsort(jnp.argsort(jnp.abs(weight), axis=None)).reshape(weight.shape)
        return jnp.where(rank < jnp.round(share * weight.size), 0, weight)

    return _with_weights(network, pruned, weights)


def add_noise(
    network: Network, key: PRNGKeyArray, deviation: Real[ArrayLike, ""], weights: Names = "*"
) -> Network:
    """The network with normal noise added to its weights.

    Args:
        key: a random key. A weight's draw depends on it and on its own path alone.
        deviation: the standard deviation of the noise, in the weights' own units.
    """

    def noisy(path: str, weight: Array) -> Array:
        own_key = jax.random.fold_in(key, zlib.crc32(path.encode()))
        return weight + deviation * jax.random.normal(own_key, weight.shape, weight.dtype)

    return _with_weights(network, noisy, weights)


def replace_weights(network: Network, values: Mapping[str, ArrayLike]) -> Network:
    """The network with other arrays in place of some weights.

    Args:
        values: the new arrays by path, such as "embed/W_E", each of the old one's shape.
    """
    network.check()
    old = by_path(network.params)
    for path, value in values.items():
        if path not in old:
            raise unknown_name("weight", path, old)
        if np.shape(value) != old[path].shape:
            raise UsageError(f"{path} has shape {old[path].shape}; got {np.shape(value)}.")
    return _with_weights(network, lambda path, _: jnp.asarray(values[path]), values)


def _with_weights(
    network: Network, change: Callable[[str, Array], Array], weights: Names
) -> Network:
    network.check()
    return network.replace(params=map_weights(change, network.params, weights))


def _mask(where: Mask) -> Array | None:
    if where is None:
        return None
    if (mask := jnp.asarray(where)).dtype != bool:  # indices would be read as all true
        raise UsageError(f"`where` must be a boolean mask, not indices; got {mask.dtype}.")
    return mask


def _overwrite(mask: Array | None, values: Array | None, activation: Array) -> Array:
    shape = activation.shape[1:]
    mask = jnp.array(True) if mask is None else mask
    sizes = zip(mask.shape[::-1], shape[::-1], strict=False)
    if mask.ndim > len(shape) or any(ours not in (1, theirs) for ours, theirs in sizes):
        raise UsageError(f"`where` has shape {mask.shape}, and this site {shape} an example.")
    if values is not None and values.shape not in (shape, activation.shape):
        raise UsageError(f"The new activation has shape {values.shape}, not {activation.shape}.")
    return jnp.where(mask, 0 if values is None else values, activation)


def _inside(directions: Array, inverse: Array, activation: Array) -> Array:
    if directions.shape[-1] != activation.shape[-1]:
        raise UsageError(
            f"The directions have width {directions.shape[-1]}, the site {activation.shape[-1]}."
        )
    return activation @ inverse @ directions


def _outside(directions: Array, inverse: Array, activation: Array) -> Array:
    return activation - _inside(directions, inverse, activation)
