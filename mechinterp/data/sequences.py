"""Samplers of token sequences for `next_token`. Each is a function `sample(key, count)`."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Integer, PRNGKeyArray

from ..errors import Bounds, UsageError, require_integer

__all__ = ["Sequences", "markov_chains", "repeated_tokens", "sorting", "sparse_parity"]


class Sequences(NamedTuple):
    """A batch of token sequences with its loss mask, as a sampler returns it.

    Attributes:
        tokens: whole numbers, as [example, position].
        scored: of the same shape, true at each token that is to be predicted from those before.
    """

    tokens: Integer[Array, "example position"]
    scored: Bool[Array, "example position"]


Sampler = Callable[[PRNGKeyArray, int], Sequences]


def repeated_tokens(
    vocabulary: int, length: int, span: int, distance: int | tuple[int, int] | None = None
) -> Sampler:
    """A sampler of distinct random tokens that end in a copy of a stretch: x a b c y z a b c.

    Scored are the tokens that the earlier ones determine: from the second `b` on.

    Args:
        vocabulary: the number of tokens, at least length − span.
        length: the tokens in a sequence, at least twice the span.
        span: how many tokens are copied, at least 2.
        distance: how far back the stretch lies; or the least and the greatest, between which each
            sequence draws its own. By default it is any that fits, so that position alone cannot
            find it.
    """
    require_integer("The span", span, 2)
    require_integer("The length, which must hold the span twice,", length, 2 * span)
    distinct = length - span
    require_integer("The vocabulary, for tokens that are distinct,", vocabulary, distinct)
    limits = (span, distinct) if distance is None else distance
    least, greatest = limits if isinstance(limits, tuple | list) else (limits, limits)
    require_integer("The least distance", least, span, distinct)
    require_integer("The greatest distance", greatest, least, distinct)

    def sample(key: PRNGKeyArray, count: int) -> Sequences:
        token_key, distance_key = jax.random.split(key)
        ranks = jax.random.uniform(token_key, (count, vocabulary), jnp.float32)
        _, tokens = jax.lax.top_k(ranks, distinct)
        distances = jax.random.randint(distance_key, (count, 1), least, greatest + 1, jnp.int32)
        copy = jnp.take_along_axis(tokens, jnp.arange(distinct, length)[None] - distances, axis=1)
        return _scored_from(distinct + 1, jnp.hstack([tokens, copy]))

    return sample


def markov_chains(
    transitions: int | Float[ArrayLike, "state state"], length: int, concentration: float = 1.0
) -> Sampler:
    """A sampler of Markov chains from a uniformly random state. All but that token are scored.

    Args:
        transitions: a matrix whose row i gives the chances of the state after i. Or a number of
            states: each sequence then has a matrix of its own, which a network can only learn in
            context.
        length: the tokens in a sequence.
        concentration: that of the Dirichlet distribution from which such a matrix's rows are drawn.
            The lower it is, the more predictable the chain.
    """
    require_integer("The length", length, 2)
    if np.ndim(transitions):
        fixed = _checked_transitions(transitions)
        states = len(fixed)
    else:
        require_integer("The number of states", transitions, 2)
        Bounds(1e-3).check("The concentration", concentration)
        fixed, states = None, int(np.asarray(transitions))

    def walk(key: PRNGKeyArray) -> Integer[Array, "position"]:
        matrix_key, first_key, step_key = jax.random.split(key, 3)
        if fixed is None:  # normalised, gamma draws are Dirichlet
            logits = jax.random.loggamma(matrix_key, concentration, (states, states), jnp.float32)
        else:
            logits = jnp.log(fixed)

        def step(state: Array, noise: Array) -> tuple[Array, Array]:
            return jnp.argmax(logits[state] + noise).astype(jnp.int32), state

        first = jax.random.randint(first_key, (), 0, states, jnp.int32)
        return jax.lax.scan(
            step, first, jax.random.gumbel(step_key, (length, states), jnp.float32)
        )[1]

    def sample(key: PRNGKeyArray, count: int) -> Sequences:
        return _scored_from(1, jax.vmap(walk)(jax.random.split(key, count)))

    return sample


def sorting(values: int, items: int) -> Sampler:
    """A sampler of random numbers, a separator, and the same numbers in order, which are scored.

    Args:
        values: the numbers lie below this, and it is the separator. So the vocabulary is values +
            1.
        items: how many numbers are sorted. So the length is 2 × items + 1.
    """
    require_integer("The number of values", values, 2)
    require_integer("The number of items", items, 1)

    def sample(key: PRNGKeyArray, count: int) -> Sequences:
        numbers = jax.random.randint(key, (count, items), 0, values, jnp.int32)
        separator = jnp.full((count, 1), values, jnp.int32)
        return _scored_from(items + 1, jnp.hstack([numbers, separator, jnp.sort(numbers, axis=1)]))

    return sample


def sparse_parity(bits: int, relevant: int) -> Sampler:
    """A sampler of random bits, the token 2, and the parity of some of them, which is scored.

    Args:
        bits: how many are drawn. So the length is bits + 2.
        relevant: the parity is that of this many bits, from the first.
    """
    require_integer("The number of bits", bits, 1)
    require_integer("The number of relevant bits", relevant, 1, bits)

    def sample(key: PRNGKeyArray, count: int) -> Sequences:
        drawn = jax.random.randint(key, (count, bits), 0, 2, jnp.int32)
        parity = drawn[:, :relevant].sum(axis=1, keepdims=True, dtype=jnp.int32) % 2
        return _scored_from(bits + 1, jnp.hstack([drawn, jnp.full_like(parity, 2), parity]))

    return sample


def _scored_from(first: int, tokens: Integer[Array, "example position"]) -> Sequences:
    return Sequences(tokens, jnp.broadcast_to(jnp.arange(tokens.shape[1]) >= first, tokens.shape))


def _checked_transitions(transitions: ArrayLike) -> Float[np.ndarray, "state state"]:
    matrix = np.asarray(transitions, np.float32)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise UsageError(f"A matrix of transitions must be square; got shape {matrix.shape}.")
    if not (matrix >= 0).all() or not np.allclose(matrix.sum(axis=1), 1, atol=1e-4):
        raise UsageError("Each row of the transitions must hold chances that add up to 1.")
    return matrix
