"""Live progress with time left: a bar on a terminal, plain lines in logs and notebooks."""

import contextlib
import math
import statistics
import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self

from rich import progress as rich
from rich.console import Console

_SECONDS_BETWEEN_LINES = 10.0
_USUAL_METRICS = ("train_loss", "train_accuracy", "test_accuracy", "test_loss")


def format_seconds(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def latest_metrics(metrics: Mapping[str, Any], runs: int) -> str:
    """Up to three of them, as medians over the first `runs`. Each is an [evaluation, run] array."""
    usual = [name for name in _USUAL_METRICS if name in metrics]
    shown = []
    for name in [*usual, *(name for name in metrics if name not in usual)][:3]:
        latest = [x for row in metrics[name][-1:, :runs] for x in row.tolist() if math.isfinite(x)]
        if latest:
            shown.append(f"{name.replace('_', ' ')} {statistics.median(latest):.3g}")
    return ", ".join(shown)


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
            "left ",
            rich.TextColumn("{task.fields[note]}", markup=False),  # it may hold a user's names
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
