"""Work on a few examples, or a few runs, at a time, so that only the result takes up memory."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from ..errors import UsageError, require_integer
from ..machine import format_bytes, host_memory
from ..progress import Progress
from .independence import treats_rows_apart

_FEWEST_ROWS = 2  # for one row, nothing can be proved


def map_examples(function: Callable[[PyTree], PyTree], examples: PyTree, size: int) -> PyTree:
    """`function(examples)`, `size` rows at a time if that is sure to give the same.

    `lax.map` would hand it one row without its axis, and copy the result to join the remainder.
    """
    count, size = _count(examples, "example", size), max(size, _FEWEST_ROWS)
    if count <= size or not treats_rows_apart(function, examples, size):
        return function(examples)
    examples = jax.tree.map(jnp.asarray, examples)

    def chunk(start: Array | int) -> PyTree:
        return function(_rows(examples, start, size))

    def fill(index: Array, whole: PyTree) -> PyTree:
        start = jnp.minimum(index * size, count - size)  # the last chunk overlaps the one before
        return jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, start, 0),
            whole,
            chunk(start),
        )

    shapes = jax.eval_shape(chunk, 0)
    empty = jax.tree.map(lambda part: jnp.zeros((count, *part.shape[1:]), part.dtype), shapes)
    return jax.lax.fori_loop(0, -(-count // size), fill, empty)


def mean_over_examples(function: Callable[[PyTree], Array], examples: PyTree, size: int) -> Array:
    """`function(examples).mean(axis=0)`, `size` rows at a time if that is sure to give the same."""
    count, size = _count(examples, "example", size), max(size, _FEWEST_ROWS)
    examples = jax.tree.map(jnp.asarray, examples)
    if count <= size or not treats_rows_apart(function, examples, size):
        values = function(examples)
        if values.shape[:1] != (count,):
            raise UsageError(
                f"The activation has shape {values.shape} for {count} examples. "
                "To be averaged, its first axis must run over the examples."
            )
        return values.sum(axis=0) / count

    # The proof covers chunks of one size, so the remainder is cut from a full chunk.
    remainder = count % size or size

    def add_chunk(index: Array, total: Array) -> Array:
        return total + function(_rows(examples, remainder + index * size, size)).sum(axis=0)

    first = function(_rows(examples, 0, size))[:remainder].sum(axis=0)
    total: Array = jax.lax.fori_loop(0, (count - remainder) // size, add_chunk, first)
    return total / count


def sum_over_chunks(function: Callable[[PyTree], PyTree], examples: PyTree, size: int) -> PyTree:
    """The sum of `function` over chunks of about `size` rows, which have each example once."""
    count = _count(examples, "example", size)
    if count <= size:
        return function(examples)
    examples = jax.tree.map(jnp.asarray, examples)
    # The remainder joins a chunk, since a batch of one example trips up many a model.
    first = size + count % size

    def add_chunk(index: Array, total: PyTree) -> PyTree:
        return jax.tree.map(jnp.add, total, function(_rows(examples, first + index * size, size)))

    return jax.lax.fori_loop(0, count // size - 1, add_chunk, function(_rows(examples, 0, first)))


def over_runs(
    function: Callable[..., PyTree], *stacked: PyTree, chunk_size: int = 8, progress: bool = True
) -> PyTree:
    """Apply a function of one run to a stack, as `jax.vmap` does, but a few runs at a time.

    It is compiled once. The results collect in NumPy arrays, so the device holds one chunk only.
    Matmuls run at full precision. This is a loop in Python: inside jit, use `jax.vmap` itself.

    Args:
        function: takes one run's part of each of `stacked`, and returns arrays.
        *stacked: pytrees with the same leading run axis, such as `runs.networks()`.
        chunk_size: how many runs are computed at a time.
        progress: show progress on standard error.

    Returns:
        What `function` returns, with a leading run axis.
    """
    count = _count(stacked, "run", chunk_size)
    size, mapped = min(chunk_size, count), jax.jit(jax.vmap(function))
    whole = None
    with Progress("Runs", count, show=progress) as bar, jax.default_matmul_precision("highest"):
        for start in range(0, count, size):
            rows = np.minimum(np.arange(start, start + size), count - 1)  # padded to one shape
            part = mapped(*jax.tree.map(lambda leaf, rows=rows: leaf[rows], stacked))
            if whole is None:
                whole = jax.tree.map(lambda x: np.empty((count, *x.shape[1:]), x.dtype), part)
            for target, values in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
                target[start : start + size] = np.asarray(values)[: count - start]
            bar.advance(min(size, count - start))
    return whole


def is_traced(tree: PyTree) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def require_room(what: str, shape: tuple[int, ...], advice: str) -> None:
    """Refuse a float32 array that would take over a quarter of a device's memory."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()
    if (needed := 4 * math.prod(shape)) > limit / 4:
        raise UsageError(
            f"{what} would take {format_bytes(needed)}, as an array of shape {shape}, and there is "
            f"room for {format_bytes(limit / 4)}. {advice}"
        )


def _count(tree: PyTree, kind: str, size: int) -> int:
    require_integer("chunk_size", size, 1)
    return count_of(tree, kind)


def count_of(tree: PyTree, kind: str) -> int:
    lengths = {np.shape(leaf)[0] if np.ndim(leaf) else 0 for leaf in jax.tree.leaves(tree)}
    if len(lengths) != 1 or 0 in lengths:
        raise UsageError(
            f"Every array needs the same leading {kind} axis; got lengths {sorted(lengths)}."
        )
    return lengths.pop()


def _rows(tree: PyTree, start: Array | int, size: int) -> PyTree:
    return jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, start, size), tree)
