"""Ctrl-C, SIGTERM and SIGHUP wait for the next safe moment, so that the work in hand is saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_received: list[int] = []
_shield = threading.Event()


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Note the first signal, for `check`. A second Ctrl-C stops unsaved, which is safe too."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is _note:
        yield
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, _note) for number in numbers}
    try:
        yield
        check()
    finally:
        _received.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def shielded() -> Iterator[None]:
    """Not even a second Ctrl-C breaks into this."""
    _shield.set()
    try:
        yield
    finally:
        _shield.clear()


def pending() -> bool:
    return bool(_received)


def check() -> None:
    """Raise KeyboardInterrupt for a Ctrl-C, and exit with 128 plus another signal's number."""
    if _received:
        raise KeyboardInterrupt if _received[0] == signal.SIGINT else SystemExit(128 + _received[0])


def _note(number: int, _: object) -> None:
    _received.append(number)
    # A scheduler's SIGTERM can arrive twice, by two ways, and must still let the work be saved.
    if len(_received) > 1 and number == signal.SIGINT and not _shield.is_set():
        check()
