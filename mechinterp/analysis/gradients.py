"""Gradients of a modular network's logits with respect to its operands' embeddings."""

import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..models.network import Network

_TRIPLES = 100
_LARGEST_SHUFFLED_MODULUS = 128


@functools.partial(jax.jit, static_argnames="modulus")
def at_fixed_triples(
    network: Network, inputs: Int[Array, "pair position"], modulus: int
) -> Float[Array, "triple 2 width"]:
    a, b, c = _triples(modulus).T
    tokens = inputs[a * modulus + b]
    _, sites = network.with_sites(tokens, read=["hook_embed"])

    def chosen_logits(embedded: Float[Array, "triple position width"]) -> Array:
        logits, _ = network.with_sites(tokens, read=[], edit={"hook_embed": lambda _: embedded})
        return jnp.sum(logits[np.arange(len(c)), c])  # triples are independent rows

    return jnp.asarray(jax.grad(chosen_logits)(sites["hook_embed"]))[:, :2]


@functools.cache
def _triples(modulus: int) -> Int[np.ndarray, "triple 3"]:
    """The first 100 of all p³ triples, shuffled by Python's generator from seed 42.

    That reproduces the authors' choice. Where the shuffle would take seconds, we sample instead.
    """
    generator = random.Random(42)
    if modulus > _LARGEST_SHUFFLED_MODULUS:
        indices = generator.sample(range(modulus**3), _TRIPLES)
    else:
        indices = list(range(modulus**3))
        generator.shuffle(indices)
    return np.stack(np.unravel_index(indices[:_TRIPLES], (modulus,) * 3), axis=1)
