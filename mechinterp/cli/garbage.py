"""When Python looks for garbage. Importing and tracing make many objects, and few cycles."""

import atexit
import contextlib
import gc
from collections.abc import Iterator

# Or the interpreter goes through all of JAX and pandas several times as it exits.
atexit.register(gc.freeze)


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
