"""The kind of device that a model is traced for, where that decides its fastest form."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import jax

_PRETENDING = ContextVar("as if on an accelerator", default=False)


def is_cpu() -> bool:
    return not _PRETENDING.get() and jax.default_backend() == "cpu"


@contextlib.contextmanager
def as_if_on_an_accelerator() -> Iterator[None]:
    """For a trace that must be the same on every machine."""
    token = _PRETENDING.set(True)
    try:
        yield
    finally:
        _PRETENDING.reset(token)
