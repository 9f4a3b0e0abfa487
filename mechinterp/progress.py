"""Live progress with time left: a bar on a terminal, plain lines in logs and notebooks."""

import contextlib
import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_SECONDS_BETWEEN_LINES = 10.0


def format_seconds(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Progress:
    """Progress through `total` units of work, of which `done` were finished earlier."""

    def __init__(self, label: str, total: float, done: float = 0, *, show: bool = True) -> None:
        self._label, self._total, self._done, self._show = label, max(total, 1), done, show
        self._note = ""
        self._started = self._last_line = time.monotonic()
        self._first_work: tuple[float, float] | None = None  # (time, done)
        self._live: Live | None = None
        if show and sys.stderr.isatty():
            self._live = Live(console=Console(stderr=True), get_renderable=self._bar)

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.stop()
        elif self._last_line > self._started:
            self._print_line()

    @property
    def done(self) -> float:
        return self._done

    def reach(self, done: float, note: str = "") -> None:
        self.advance(done - self._done, note)

    def advance(self, amount: float, note: str = "") -> None:
        self._done += amount
        self._note = note or self._note
        now = time.monotonic()
        # The first piece of work includes compilation, so the rate is timed from its end.
        if self._first_work is None and amount:
            self._first_work = (now, self._done)
        if self._show and not self._live and now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            self._print_line()

    def _summary(self) -> str:
        now = time.monotonic()
        parts = [f"{self._done / self._total:4.0%}", f"{format_seconds(now - self._started)} spent"]
        if self._first_work and self._first_work[1] < self._done < self._total:
            since, done_then = self._first_work
            left = (self._total - self._done) * (now - since) / (self._done - done_then)
            parts.append(f"{format_seconds(left)} left")
        return "  ".join([*parts, self._note]).rstrip()

    def _print_line(self) -> None:
        with contextlib.suppress(OSError):  # a closed terminal must not cost the work in hand
            print(f"{self._label} {self._summary()}", file=sys.stderr, flush=True)

    def _bar(self) -> Table:
        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(self._total, self._done, width=16)
        row.add_row(Text(self._label), bar, Text(self._summary()))
        return row
