"""Weights by path, such as "blocks_0/mlp/W_in". In a pattern, * stands for anything."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

import jax
from jaxtyping import Array, PyTree

from ..errors import unknown_name


def by_path(params: PyTree) -> dict[str, Array]:
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(params)}


def matching_paths(params: PyTree, patterns: str | Iterable[str]) -> list[str]:
    """In the order of the tree. A pattern that matches nothing is an error."""
    paths, matched = list(by_path(params)), set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (found := {path for path in paths if fnmatchcase(path, pattern)}):
            raise unknown_name("weight", pattern, paths)
        matched |= found
    return [path for path in paths if path in matched]


def map_weights(
    change: Callable[[str, Array], Array], params: PyTree, patterns: str | Iterable[str]
) -> PyTree:
    """`params` with `change(path, weight)` in place of each weight that matches."""
    chosen = matching_paths(params, patterns)
    return jax.tree.map_with_path(
        lambda path, leaf: change(_name(path), leaf) if _name(path) in chosen else leaf, params
    )


def _name(path: tuple[object, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
