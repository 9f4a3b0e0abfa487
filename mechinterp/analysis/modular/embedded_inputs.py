"""Compiled passes through a network's `hook_embed` site.

Each is given all the inputs in their own order, since an edit or a model may mix examples.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Integer

from ...models.network import Network
from ..chunks import map_examples
from ..interventions import outputs

_CHUNK = 8192
KEEP = -1

logits_of = jax.jit(outputs)


@jax.jit
def embed(
    network: Network, inputs: Integer[Array, "pair position"], rows: Int[Array, "row"]
) -> Float[Array, "row position width"]:
    return network.with_sites(inputs, "hook_embed")[1]["hook_embed"][rows]


@jax.jit
def logits_from(
    network: Network,
    inputs: Integer[Array, "pair position"],
    operands: Float[Array, "2 p width"],
    pairs: Int[Array, "pair"],
) -> Float[Array, "pair class"]:
    """The logits with operands[0, i] and operands[1, j] embedded where `pairs` is i * p + j.

    Where it is `KEEP`, an input keeps its own embeddings.
    """

    def chunk(rows: tuple[Array, Array]) -> Array:
        tokens, pair = rows
        i, j = jnp.divmod(pair, operands.shape[1])
        given = jnp.stack([operands[0, i], operands[1, j]], axis=1)

        def replace(own: Float[Array, "pair position width"]) -> Array:
            chosen = jnp.where(pair[:, None, None] == KEEP, own[:, :2], given.astype(own.dtype))
            return own.at[:, :2].set(chosen)

        return jnp.asarray(network.with_sites(tokens, [], {"hook_embed": replace})[0])

    return jnp.asarray(map_examples(chunk, (inputs, pairs), _CHUNK))
