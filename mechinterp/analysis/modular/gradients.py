"""Gradients of a modular network's logits with respect to its operands' embeddings."""

import functools
import random
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Integer

from ...models.network import Network
from ..independence import treats_rows_apart

_TRIPLES = 100
_LARGEST_SHUFFLED_MODULUS = 128


@functools.partial(jax.jit, static_argnames="modulus")
def at_fixed_triples(
    network: Network, inputs: Integer[Array, "pair position"], modulus: int
) -> Float[Array, "triple 2 width"]:
    a, b, c = _triples(modulus).T
    rows = a * modulus + b
    if treats_rows_apart(network, inputs, len(rows)):
        # One backward pass on the triples alone then serves them all.
        logits, backward = _from_embeddings(network, inputs[rows])
        (gradients,) = backward(jnp.zeros_like(logits).at[np.arange(len(c)), c].set(1))
        return gradients[:, :2]

    logits, backward = _from_embeddings(network, inputs)

    def gradient(place: tuple[Array, Array]) -> Float[Array, "2 width"]:
        row, _ = place
        (gradients,) = backward(jnp.zeros_like(logits).at[place].set(1))
        return gradients[row, :2]

    return jnp.asarray(jax.lax.map(gradient, (rows, c)))


def _from_embeddings(
    network: Network, tokens: Integer[Array, "batch position"]
) -> tuple[Float[Array, "batch class"], Callable[[Array], tuple[Array]]]:
    """The logits, and the backward pass from them to `hook_embed`."""

    def logits_with(embedded: Float[Array, "batch position width"]) -> Array:
        logits, _ = network.with_sites(tokens, read=[], edit={"hook_embed": lambda _: embedded})
        return jnp.asarray(logits)

    return jax.vjp(logits_with, network.with_sites(tokens, "hook_embed")[1]["hook_embed"])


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
