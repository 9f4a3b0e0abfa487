"""When Python looks for garbage. Importing and tracing make many objects, and few cycles."""

import atexit
import contextlib
import gc
import sys
from collections.abc import Iterator

from ..sweeps.origins.source_text import USERS_PACKAGE


@atexit.register
def _skip_the_last_collections() -> None:
    """They go through all of JAX and pandas. But only they may flush a file that a user opened."""
    if not any(name.startswith(USERS_PACKAGE) for name in sys.modules.copy()):
        gc.freeze()


@contextlib.contextmanager
def collected_seldom() -> Iterator[None]:
    """Around a whole command."""
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.unfreeze()  # for a caller that goes on


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Modules last until the command ends, so no collection need look at them, now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
