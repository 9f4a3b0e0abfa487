"""Live progress with time left: a bar on a terminal, plain lines in logs and notebooks."""

import contextlib
import math
import sys
import time
from datetime import timedelta
from typing import Self

from rich import progress as rich
from rich.console import Console

_SECONDS_BETWEEN_LINES = 10.0


def format_seconds(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Progress:
    """Progress through `total` units of work, of which `done` were finished earlier."""

    def __init__(self, label: str, total: float, done: float = 0, *, show: bool = True) -> None:
        self._prints_lines = show and not sys.stderr.isatty()
        self._bar = rich.Progress(
            "{task.description}",
            rich.BarColumn(16),
            rich.TaskProgressColumn(),
            rich.TimeElapsedColumn(),
            "spent",
            rich.TimeRemainingColumn(),
            "left  {task.fields[note]}",
            console=Console(stderr=True),
            speed_estimate_period=math.inf,
            disable=not show or self._prints_lines,
        )
        self._bar.add_task(label, total=max(total, 1), completed=int(done), note="")
        self._task = self._bar.tasks[0]
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):  # a closed terminal must not cost the work in hand
            self._bar.stop()
        if self._last_line > self._started:
            self._print_line()

    @property
    def done(self) -> float:
        return self._task.completed

    def reach(self, done: float, note: str = "") -> None:
        self.advance(done - self.done, note)

    def advance(self, amount: float, note: str = "") -> None:
        self._bar.update(self._task.id, advance=amount, note=note or self._task.fields["note"])
        if self._prints_lines and time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self._print_line()

    def _print_line(self) -> None:
        task, spent = self._task, format_seconds(time.monotonic() - self._started)
        parts = [f"{task.description} {task.percentage:3.0f}%", f"{spent} spent"]
        if task.time_remaining:
            parts.append(f"{format_seconds(task.time_remaining)} left")
        with contextlib.suppress(OSError):
            print("  ".join([*parts, task.fields["note"]]).rstrip(), file=sys.stderr, flush=True)
