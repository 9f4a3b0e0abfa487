"""Compiled passes through a network's `hook_embed` site."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..models.network import Network
from .chunks import map_examples
from .interventions import outputs

_CHUNK = 8192

logits_of = jax.jit(outputs)


@jax.jit
def embed(
    network: Network, tokens: Int[Array, "batch position"]
) -> Float[Array, "batch position width"]:
    return network.with_sites(tokens, "hook_embed")[1]["hook_embed"]


@jax.jit
def logits_from(
    network: Network, inputs: Int[Array, "pair position"], operands: Float[Array, "2 p width"]
) -> Float[Array, "pair class"]:
    """The logits with operands[0, i] and operands[1, j] as the embeddings of pair i * p + j."""

    def chunk(rows: tuple[Array, Array]) -> Array:
        i, j = jnp.divmod(rows[1], operands.shape[1])
        pair = jnp.stack([operands[0, i], operands[1, j]], axis=1)
        edit = {"hook_embed": lambda x: x.at[:, :2].set(pair.astype(x.dtype))}
        return jnp.asarray(network.with_sites(rows[0], [], edit)[0])

    return jnp.asarray(map_examples(chunk, (inputs, jnp.arange(len(inputs))), _CHUNK))
