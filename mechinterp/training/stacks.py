"""Trees whose leaves lead with a run axis, cut and joined on the host."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, PyTree


def is_key(leaf: Any) -> bool:
    """NumPy cannot hold a typed random key, so those stay JAX arrays."""
    return bool(jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def take(tree: PyTree, rows: Int[np.ndarray, "run"]) -> PyTree:
    """A copy of these runs, which outlives the donation of `tree`."""
    return jax.tree.map(lambda leaf: _on_host(lambda array: array[rows], leaf), tree)


def concatenate(trees: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *parts: _on_host(lambda *each: np.concatenate(each), *parts), *trees)


def padded_rows(count: int, width: int) -> Int[np.ndarray, "width"]:
    """0 to count − 1, and then the last again."""
    return np.minimum(np.arange(width), count - 1)


def _on_host(function: Any, *leaves: Any) -> Any:
    if not is_key(leaves[0]):
        return function(*map(np.asarray, leaves))
    bits = function(*(np.asarray(jax.random.key_data(leaf)) for leaf in leaves))
    return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(leaves[0]))
