"""The one-layer transformer, rearranged for a batch with many sequences and few tokens.

Three facts remove most of the arithmetic. Only the last position is read. Queries, keys, values
and attention scores depend on one or two tokens, so they come from small tables. And no
nonlinearity separates W_out from W_U, so they multiply out once.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree


def one_layer_logits(
    params: PyTree,
    tokens: Int[Array, "batch position"],
    attention_rate: float,
    activation: Callable[[Array], Array],
) -> Float[Array, "batch vocabulary"]:
    """What `Transformer(depth=1)` computes, with the same parameters and gradients."""
    mlp, W_U = params["blocks_0"]["mlp"], params["unembed"]["W_U"]
    residual = _last_residual(params, tokens, attention_rate)
    hidden = activation(residual @ mlp["W_in"] + mlp["b_in"])
    logits: Array = residual @ W_U + hidden @ (mlp["W_out"] @ W_U) + mlp["b_out"] @ W_U
    return logits


def _last_residual(
    params: PyTree, tokens: Int[Array, "batch position"], rate: float
) -> Float[Array, "batch width"]:
    """The residual stream at the last position, after attention."""
    attention = params["blocks_0"]["attn"]
    heads, width, size = attention["W_Q"].shape
    batch, positions = tokens.shape
    last = tokens[:, -1]

    # t position, u and v tokens, h head, d width, e head size
    x = params["pos_embed"]["W_pos"][:, None] + params["embed"]["W_E"]
    queries = jnp.einsum("ud,hde->uhe", x[-1], attention["W_Q"]) / math.sqrt(size)
    keys = jnp.einsum("tvd,hde->tvhe", x, attention["W_K"])
    values = jnp.einsum("tvd,hde->tvhe", x, attention["W_V"])
    score_table = jnp.einsum("uhe,tvhe->tuvh", queries, keys)

    scores = jnp.stack([score_table[t][last, tokens[:, t]] for t in range(positions)])
    pattern = rate * jax.nn.softmax(scores, axis=0) + (1 - rate)
    z = sum(pattern[t][..., None] * values[t][tokens[:, t]] for t in range(positions))
    W_O = attention["W_O"].reshape(heads * size, width)
    residual: Array = x[-1][last] + jnp.reshape(z, (batch, heads * size)) @ W_O
    return residual
