"""Neurons have no fixed order. Put one network's in the order of another's."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Integer, PyTree
from scipy.optimize import linear_sum_assignment

from ...errors import UsageError, unknown_name
from ...models.mlp import MLP
from ...models.network import Network
from ...models.weights import by_path, map_weights
from ..chunks import is_traced, require_room
from ..sources import as_pair, is_run, require_same_shapes

_MOST_ROUNDS = 100

Layers = Mapping[str, Mapping[str, int]]
Orders = dict[str, Integer[Array, "*run neuron"]]
_Places = tuple[tuple[str, tuple[tuple[str, int], ...]], ...]  # `Layers`, as a static argument


class Matching(NamedTuple):
    """A network with its neurons in the order of another's, as `match_neurons` gives it.

    Attributes:
        matched: the second network or set of weights, reordered.
        orders: by layer. Neuron i of `matched` was number `orders[layer][i]`.
    """

    matched: Any
    orders: Orders


def match_neurons(
    first: Any, second: Any, layers: Layers | None = None, *, inputs: PyTree = None
) -> Matching:
    """Permute a second network's neurons so as to maximise its weights' product with a first's.

    One layer takes one linear assignment. Several take turns until none changes, and can end at a
    local optimum (Ainsworth et al. 2023). An `MLP` is compared with its embeddings folded in.

    Args:
        first, second: weights, networks or runs, of the same shapes. Runs give a network back.
        layers: for any model but `MLP`, each hidden layer's weights by path, with the axis on which
            they have its neurons, from the input on: {"hidden": {"W1": 1, "b1": 0, "W2": 0}}. List
            its batch statistics too, by their paths in `extras`.
        inputs: on which to check that a network's outputs stay as they were. By default the first
            run's data. An `MLP`'s weights for a token at a position where it never stands do
            nothing, and are then left out of the product.
    """
    if is_run(first) and inputs is None:
        inputs = getattr(first.data, "inputs", None)
    first, second = as_pair(first, second, "sets of weights")
    compared: tuple[Any, ...] = first, second
    if isinstance(first, Network):
        for network in compared:
            network.check()
        if layers is None and isinstance(first.module, MLP):
            compared = _in_use(fold_embeddings(first), inputs), fold_embeddings(second)
            layers = _layers_of(first)
        compared = tuple(by_path(each.extras) | by_path(each.params) for each in compared)
    require_same_shapes("The two networks", *compared)
    places = _checked(layers, by_path(compared[0]))
    orders = _orders(by_path(compared[0]), by_path(compared[1]), places)

    def permuted(arrays: PyTree) -> PyTree:
        change = functools.partial(_reordered, orders, places)
        return map_weights(change, arrays, "*") if jax.tree.leaves(arrays) else arrays

    if not isinstance(second, Network):
        return Matching(permuted(second), orders)
    matched = second.replace(params=permuted(second.params), extras=permuted(second.extras))
    if inputs is not None:
        _require_same_function(second, matched, jax.tree.map(lambda leaf: leaf[:32], inputs))
    return Matching(matched, orders)


def _require_same_function(given: Network, matched: Network, inputs: PyTree) -> None:
    with jax.default_matmul_precision("highest"):
        before, after = (ravel_pytree(each(inputs))[0] for each in (given, matched))
    if not is_traced((before, after)) and abs(after - before).max() > 1e-2 * abs(before).max():
        raise UsageError(
            "With its neurons reordered the network gives other outputs, so a layer lacks an array "
            f"that has them. There are {', '.join(by_path(given.params) | by_path(given.extras))}."
        )


def fold_embeddings(network: Any) -> Network:
    """The same function, with an `MLP`'s embedding multiplied into its first layer.

    Any invertible map of the embeddings can be undone by that layer, so only their product can be
    compared. The embedding becomes the identity, widened to a column for each token at least.
    Any other network is returned as it is.

    Args:
        network: a `Network` or a `Run`.
    """
    network = network.network if is_run(network) else network
    model = network.module
    if not isinstance(model, MLP) or model.one_hot:
        return network  # type: ignore[no-any-return]
    network.check()
    embedding, layer = jnp.asarray(network.params["embed"]["W_E"]), network.params["layers_0"]
    tokens, size = embedding.shape
    blocks = jnp.reshape(layer["W"], (-1, size, model.width))
    if size < tokens:
        model = dataclasses.replace(model, embedding_width=tokens, parent=None)
    identity = jnp.eye(tokens, max(size, tokens), dtype=embedding.dtype)
    tables = jnp.einsum("te,pen->ptn", embedding, blocks, precision="highest")
    rows = jnp.pad(tables, ((0, 0), (0, identity.shape[1] - tokens), (0, 0)))
    folded = {"embed": {"W_E": identity}, "layers_0": {**layer, "W": jax.lax.collapse(rows, 0, 2)}}
    return network.replace(module=model, params={**network.params, **folded})  # type: ignore[no-any-return]


def _in_use(folded: Network, inputs: Integer[Array, "example position"] | None) -> Network:
    """With zeros for the first layer's rows that no input reaches."""
    if inputs is None or folded.module.one_hot:
        return folded
    folded.check(inputs)
    layer, size = folded.params["layers_0"], folded.params["embed"]["W_E"].shape[1]
    blocks = len(layer["W"]) // size  # one for each position, unless the embeddings are summed
    rows = jnp.asarray(inputs) + size * (jnp.arange(np.shape(inputs)[1]) % blocks)[None]
    used = layer["W"] * jnp.isin(jnp.arange(len(layer["W"])), rows)[:, None]
    return folded.replace(params={**folded.params, "layers_0": {**layer, "W": used}})


def _layers_of(network: Network) -> Layers:
    names = [f"layers_{index}" for index in range(network.module.depth)]
    readers = [*(f"{name}/W" for name in names[1:]), "unembed/W_U"]
    return {
        name: {f"{name}/W": 1, reader: 0} | ({f"{name}/b": 0} if network.module.biases else {})
        for name, reader in zip(names, readers, strict=True)
    }


def _checked(layers: Layers | None, weights: Mapping[str, Array]) -> _Places:
    if not layers or not all(isinstance(each, Mapping) and each for each in layers.values()):
        raise UsageError(
            "Say which axes hold the neurons, as in {'hidden': {'W1': 1, 'b1': 0, 'W2': 0}}. "
            f"The weights are {', '.join(f'{k} {np.shape(x)}' for k, x in weights.items())}."
        )
    for name, axes in layers.items():
        for path, axis in axes.items():
            if path not in weights:
                raise unknown_name("weight", path, weights)
            if not -np.ndim(weights[path]) <= axis < np.ndim(weights[path]):
                raise UsageError(f"{path} has shape {np.shape(weights[path])}, and no axis {axis}.")
        sizes = {path: np.shape(weights[path])[axis] for path, axis in axes.items()}
        if len({*sizes.values()}) > 1:
            raise UsageError(f"The axes of the layer {name} differ in length: {sizes}.")
        require_room(f"Matching {name}", (max(sizes.values()),) * 2, "It has too many neurons.")
    return tuple((name, tuple(axes.items())) for name, axes in layers.items())


def _reordered(orders: Orders, places: _Places, path: str, weight: Array) -> Array:
    for name, axes in places:
        if name in orders and path in dict(axes):
            weight = jnp.take(weight, orders[name], axis=dict(axes)[path])
    return weight


@functools.partial(jax.jit, static_argnums=2)
def _orders(first: dict[str, Array], second: dict[str, Array], places: _Places) -> Orders:
    def one_round(orders: Orders) -> Orders:
        orders = dict(orders)
        for name, axes in places:
            orders.pop(name, None)
            # At first, weights that lead to a layer with no order yet would only add noise.
            waiting = {p for k, own in places if k not in (name, *orders) for p, _ in own}
            usable = [(path, axis) for path, axis in axes if path not in waiting] or axes
            likeness = sum(
                _inner_products(first[path], _reordered(orders, places, path, second[path]), axis)
                for path, axis in usable
            )
            orders[name] = _assignment(jnp.asarray(likeness))
        return orders

    def again(state: tuple[Orders, Array, Array]) -> tuple[Orders, Array, Array]:
        orders, rounds, _ = state
        new = one_round(orders)
        return new, rounds + 1, jnp.stack([jnp.any(new[k] != orders[k]) for k in orders]).any()

    if len(places) == 1:
        return one_round({})
    start = one_round({}), jnp.asarray(1), jnp.asarray(True)
    return dict(jax.lax.while_loop(lambda s: s[2] & (s[1] < _MOST_ROUNDS), again, start)[0])


def _inner_products(first: Array, second: Array, axis: int) -> Float[Array, "neuron neuron"]:
    rows, columns = (jnp.moveaxis(x, axis, 0).reshape(x.shape[axis], -1) for x in (first, second))
    return jnp.matmul(rows, columns.T, precision="highest")


def _assignment(likeness: Float[Array, "neuron neuron"]) -> Integer[Array, "neuron"]:
    def solve(matrix: np.ndarray) -> np.ndarray:
        finite = np.nan_to_num(np.asarray(matrix, float))  # a diverged run must not stop the rest
        return np.asarray(linear_sum_assignment(finite, maximize=True)[1], np.int32)

    shape = jax.ShapeDtypeStruct(likeness.shape[:1], jnp.int32)
    return jnp.asarray(jax.pure_callback(solve, shape, likeness, vmap_method="sequential"))
