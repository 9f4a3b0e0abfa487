"""A keyed permutation that is computed for one minibatch at a time.

Sorting random numbers, as `jax.random.permutation` does, took an eighth of a small MLP's training
time, and would put an array as long as the data set in every run's state.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

_ROUNDS = 8

Shuffle = UInt32[Array, "round"]


def draw_shuffle(key: PRNGKeyArray) -> Shuffle:
    return jax.random.bits(key, (_ROUNDS,), jnp.uint32)


def minibatch(
    shuffle: Shuffle, step: Int[Array, ""], count: int, batch_size: int
) -> Int[Array, "batch"]:
    """This step's rows of `count`, given its epoch's shuffle. An epoch leaves out the remainder."""
    position = step % (count // batch_size)
    return apply_shuffle(shuffle, position * batch_size + jnp.arange(batch_size), count)


def reshuffled_minibatch(
    key: PRNGKeyArray, step: Int[Array, ""], count: int, batch_size: int
) -> Int[Array, "batch"]:
    """The same, with each epoch's shuffle drawn from a key that all steps share."""
    epoch = step // (count // batch_size)
    return minibatch(draw_shuffle(jax.random.fold_in(key, epoch)), step, count, batch_size)


def shuffled(key: PRNGKeyArray, places: Int[Array, "batch"], count: int) -> Int[Array, "batch"]:
    """Some entries of a random permutation of 0…count − 1, without making all of it.

    So a step can draw its minibatch from an epoch's shuffle, and nothing is sorted.

    Args:
        key: a random key, which chooses the permutation.
        places: the indices of the entries to give, each below `count`.
        count: the length of the permutation, as a plain number.
    """
    return apply_shuffle(draw_shuffle(key), places, count)


def apply_shuffle(shuffle: Shuffle, places: Int[Array, "batch"], count: int) -> Int[Array, "batch"]:
    """What stands at these places of a random order of 0…count − 1.

    A Feistel network permutes the cells of a rectangle that is just large enough, and is applied
    again to any that land outside the range (Black and Rogaway 2002).
    """
    rows = math.isqrt(count - 1) + 1
    columns = -(-count // rows)

    def permute(cells: Array) -> Array:
        row, column = jnp.divmod(cells, columns)
        for index in range(0, _ROUNDS, 2):
            row = (row + _scramble(column + shuffle[index]) % rows) % rows
            column = (column + _scramble(row + shuffle[index + 1]) % columns) % columns
        return row * columns + column

    def permuted_at_once(cells: Array) -> Array:
        """Without the barrier XLA moves it into the gather that follows, one place at a time."""
        return jnp.asarray(jax.lax.optimization_barrier(permute(cells)), jnp.int32)

    cells = permuted_at_once(places.astype(jnp.uint32))
    if not (spare := rows * columns - count):
        return cells
    # Where each cell outside the range leads, by doubling. A loop that ran until all were inside
    # would make a GPU wait for its host at every step.
    exits = permuted_at_once(count + jnp.arange(spare, dtype=jnp.uint32))

    def moved_on(cells: Array, exits: Array) -> Array:
        return jnp.where(cells < count, cells, exits[jnp.maximum(cells - count, 0)])

    for _ in range((spare - 1).bit_length()):
        exits = moved_on(exits, exits)
    return moved_on(cells, exits)


def _scramble(x: UInt32[Array, "batch"]) -> UInt32[Array, "batch"]:
    """MurmurHash3's finaliser."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return jnp.bitwise_xor(x, x >> 16)
