"""The one-layer transformer, rearranged for a batch with many sequences and few tokens.

Only the last position is read. Queries, keys, values and attention scores depend on one or two
tokens, so they come from small tables. And linear maps that follow each other multiply out once:
W_O into W_in and W_U, and W_out into W_U.

In subscripts, t is a position, a, b and v are tokens, n an example, h a head, d the width, e the
head size, m a neuron and c a class.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Integer, PyTree

from .parts import Products, look_up, padded_columns

Activation = Callable[[Array], Array]
Tokens = Integer[Array, "example position"]
Logits = Float[Array, "example class"]

_NUMBERS_IN_A_TILE = 2**18  # 1 MB, which stays in a core's cache
_MIXING_AS_A_WIDTH = 48  # mixing heads is slow for its arithmetic: like a product this wide


class _Reader(NamedTuple):
    """An affine map of the residual stream after attention, in terms of what went into that."""

    of_heads: Float[Array, "head size output"]
    of_last_token: Float[Array, "token output"]


class _Tables(NamedTuple):
    scores: Float[Array, "position last_token token head"]
    values: Float[Array, "position token head size"]
    to_neurons: _Reader
    to_logits: _Reader
    # Classes first, since XLA's CPU product for the gradient is three times slower the other way.
    neurons_to_logits: Float[Array, "class neuron"]
    products: Products

    def logits(self, direct: Array, neurons: Array) -> Array:
        return direct + self.products.einsum("nm,cm->nc", neurons, self.neurons_to_logits)


def one_layer_logits(
    params: PyTree, tokens: Tokens, rate: float, activation: Activation, products: Products
) -> Logits:
    """What `Transformer(depth=1)` computes, with the same parameters and gradients."""
    tables, classes = _tables(params, products), params["unembed"]["W_U"].shape[1]
    if isinstance(rate, int | float) and rate == 0:
        return _without_attention(tables, tokens, activation)[:, :classes]
    by_example = partial(_by_example, tables, tokens, rate, activation)
    if not _grid_pays(tables, tokens):
        return by_example()[:, :classes]
    on_the_grid = partial(_on_the_grid, tables, tokens, rate, activation)
    return jnp.asarray(jax.lax.platform_dependent(cpu=on_the_grid, default=by_example))[:, :classes]


def _tables(params: PyTree, products: Products) -> _Tables:
    einsum, matmul = products.einsum, products.matmul
    attention, mlp = params["blocks_0"]["attn"], params["blocks_0"]["mlp"]
    W_O, W_U = attention["W_O"], padded_columns(params["unembed"]["W_U"])
    x = params["pos_embed"]["W_pos"][:, None] + params["embed"]["W_E"][None]
    queries = einsum("bd,hde->bhe", x[-1], attention["W_Q"]) / math.sqrt(W_O.shape[1])
    keys = einsum("tvd,hde->tvhe", x, attention["W_K"])

    def of_heads(matrix: Float[Array, "width output"]) -> Float[Array, "head size output"]:
        return matmul(jax.lax.collapse(W_O, 0, 2), matrix).reshape(*W_O.shape[:2], -1)

    return _Tables(
        scores=einsum("bhe,tvhe->tbvh", queries, keys),
        values=einsum("tvd,hde->tvhe", x, attention["W_V"]),
        to_neurons=_Reader(of_heads(mlp["W_in"]), matmul(x[-1], mlp["W_in"]) + mlp["b_in"][None]),
        to_logits=_Reader(of_heads(W_U), matmul(x[-1] + mlp["b_out"][None], W_U)),
        neurons_to_logits=einsum("md,dc->cm", mlp["W_out"], W_U),
        products=products,
    )


def _by_example(tables: _Tables, tokens: Tokens, rate: float, activation: Activation) -> Logits:
    """Heads are mixed at the model's width, and then read by two dense products."""
    last, positions = tokens[:, -1], range(tokens.shape[1])
    scores = jnp.stack([of_pairs(tables.scores[t], last, tokens[:, t]) for t in positions])
    pattern = rate * jax.nn.softmax(scores, axis=0) + (1 - rate)
    z = sum(pattern[t][..., None] * look_up(tables.values[t], tokens[:, t]) for t in positions)

    def read(reader: _Reader) -> Array:
        matrix = reader.of_heads.reshape(-1, reader.of_heads.shape[-1])
        of_heads = tables.products.matmul(jnp.reshape(z, (len(tokens), -1)), matrix)
        return of_heads + look_up(reader.of_last_token, last)

    return tables.logits(read(tables.to_logits), activation(read(tables.to_neurons)))


def of_pairs(table: Float[Array, "a b head"], a: Array, b: Array) -> Float[Array, "example head"]:
    """table[a, b], on an accelerator without a scatter in the gradient."""

    def by_product() -> Array:
        is_b = jnp.asarray(b, int)[:, None] == jnp.arange(len(table))[None]
        return jnp.sum(look_up(table, a), axis=1, where=is_b[..., None])

    return jnp.asarray(jax.lax.platform_dependent(cpu=lambda: table[a, b], default=by_product))


def _without_attention(tables: _Tables, tokens: Tokens, activation: Activation) -> Logits:
    """At rate 0 every head sums its values, so whatever reads them is a sum of table rows."""

    def read(reader: _Reader) -> Array:
        *earlier, last = tables.products.einsum("tvhe,hem->tvm", tables.values, reader.of_heads)
        rows = [*earlier, last + reader.of_last_token]
        return jnp.asarray(sum(look_up(table, tokens[:, t]) for t, table in enumerate(rows)))

    return tables.logits(read(tables.to_logits), activation(read(tables.to_neurons)))


def _grid_pays(tables: _Tables, tokens: Tokens) -> bool:
    _, vocabulary, heads, size = tables.values.shape
    classes = len(tables.neurons_to_logits)
    is_cheaper = vocabulary**2 * (classes + _MIXING_AS_A_WIDTH) < len(tokens) * (
        classes + heads * size
    )
    return tokens.shape[1] == 2 and is_cheaper


def _on_the_grid(tables: _Tables, tokens: Tokens, rate: float, activation: Activation) -> Logits:
    """For every pair (a, b), heads are mixed after W_in, which leaves no product at full width.

    The neurons of a square tile of pairs are made at a time, and made again for the gradient.
    """
    matmul = tables.products.matmul
    own_scores = jnp.einsum("bbh->bh", tables.scores[1])[:, None]
    shares = rate * jax.nn.sigmoid(tables.scores[0] - own_scores)  # of a: [b, a, head]

    def by_token(reader: _Reader) -> tuple[Array, tuple[Array, Array]]:
        of_a, of_b = (matmul(each.swapaxes(0, 1), reader.of_heads) for each in tables.values)
        return of_a.swapaxes(0, 1), (of_b.swapaxes(0, 1), reader.of_last_token)

    def mixed(shares: Array, of_a: Array, of_b: tuple[Array, Array]) -> Float[Array, "pair output"]:
        from_a = matmul(shares.swapaxes(0, 1) + 1 - rate, of_a).swapaxes(0, 1)
        from_b = matmul(1 - shares, of_b[0]) + of_b[1][:, None]
        return jax.lax.collapse(from_a + from_b, 0, 2)

    vocabulary, neurons = len(shares), tables.neurons_to_logits.shape[1]
    count = min(vocabulary, math.ceil(vocabulary * math.sqrt(neurons / _NUMBERS_IN_A_TILE)))
    side = math.ceil(vocabulary / count)
    split = partial(_split_tokens, count=count, side=side)
    of_a, of_b = jax.tree.map(split, by_token(tables.to_neurons))

    def row_of_tiles(shares: Array, of_b: tuple[Array, Array]) -> Array:
        def tile(given: tuple[Array, Array]) -> Array:
            return tables.logits(jnp.zeros(()), activation(mixed(*given, of_b)))

        return jnp.asarray(jax.lax.map(jax.checkpoint(tile), (shares, of_a)))

    tiled_shares = split(split(shares, axis=1)).swapaxes(1, 2)
    indirect = jax.lax.map(lambda given: row_of_tiles(*given), (tiled_shares, of_b))
    direct = mixed(shares, *by_token(tables.to_logits))
    a, b = jnp.asarray(tokens, int).T  # a narrow type may not hold a pair's index
    in_tiles = ((b // side * count + a // side) * side + b % side) * side + a % side
    return jnp.asarray(direct[b * vocabulary + a] + jax.lax.collapse(indirect, 0, 3)[in_tiles])


def _split_tokens(array: Array, count: int, side: int, axis: int = 0) -> Array:
    """Its axis of tokens is padded and becomes two: which tile, and where in that."""
    padding = [(0, 0)] * array.ndim
    padding[axis] = (0, count * side - array.shape[axis])
    return jnp.pad(array, padding).reshape(
        *array.shape[:axis], count, side, *array.shape[axis + 1 :]
    )
