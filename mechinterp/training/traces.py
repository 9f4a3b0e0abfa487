"""What a function computes, as JAX records it without running it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax.extend import core
from jaxtyping import PyTree


class Trace(NamedTuple):
    program: core.ClosedJaxpr
    arguments: tuple[PyTree, ...]
    """Their leaves are the program's inputs, in order."""
    outputs: PyTree
    """The result, with a shape and a type in place of each array."""


def trace(function: Callable[..., PyTree], *arguments: PyTree) -> Trace:
    program, outputs = jax.make_jaxpr(function, return_shape=True)(*arguments)
    return Trace(program, arguments, outputs)
