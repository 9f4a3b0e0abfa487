"""What every reader of recordings gives."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from jaxtyping import Float

from ...errors import UsageError, unknown_name
from ..tables.layout import simplified

USUAL_WINDOW = (0.1, 0.6)
MAX_CELLS = 50_000_000


@dataclass(frozen=True)
class Session:
    """One subject's neurons on one day.

    Args:
        name: says which it is, in messages.
        subject: the animal.
        day: a number that orders its sessions. Dates count from 1, at the subject's first.
        trials: a row for each trial, with the file's own columns.
        activity: spike counts in the window, or a table's values. None if the event is unknown.
    """

    name: str
    subject: str
    day: float
    trials: pd.DataFrame
    activity: Float[np.ndarray, "trial neuron"] | None

    def labels(self, column: str) -> "pd.Series[str]":
        """A column as text, whatever the letter case of its name. No value is the empty text."""
        return (
            self.trials[find_name(column, self.trials.columns, "column")].map(as_text).astype(str)
        )


@dataclass
class Recordings:
    """`skipped` gives the reason for each file or session that could not be read."""

    sessions: list[Session] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


@dataclass(frozen=True)
class Settings:
    """See `read_recordings`."""

    event: str
    window: Sequence[float]
    subject: str
    day: str
    neurons: Sequence[str]
    not_neurons: Sequence[str]


def find_name(wanted: str, names: Iterable[str], what: str) -> str:
    """Whatever its letter case and spacing."""
    known = list(names)
    for name in sorted(known, key=lambda name: name != wanted):
        if simplified(name) == simplified(wanted):
            return name
    raise unknown_name(what, wanted, known)


def as_text(value: object) -> str:
    """So that 1, 1.0 and True are one label."""
    if isinstance(value, bool | int | float | np.number | np.bool_):
        return "" if np.isnan(value) else f"{float(value):.15g}"
    return (
        value.decode(errors="replace").strip() if isinstance(value, bytes) else str(value).strip()
    )


def day_numbers(values: "pd.Series[str]") -> "pd.Series[float]":
    """One subject's days, from numbers, names such as "day 3", or dates with the year first."""
    if values.str.fullmatch(r"(19|20)\d\d[-/.]?[01]\d[-/.]?[0-3]\d([ T].*)?").all():
        dates = pd.to_datetime(values.str.replace(r"\D", "", regex=True).str[:8], errors="coerce")
        if dates.notna().all():
            return (dates - dates.min()).dt.days + 1.0
    numbers = {}
    for value in values.unique():
        if not (match := re.fullmatch(r"(-?\d+(?:\.\d+)?)|\D*?(\d+(?:\.\d+)?)\D*", value)):
            raise UsageError(
                f"Cannot order the days by {value!r}. Use numbers, or dates such as 2024-03-01."
            )
        numbers[value] = float(match[1] or match[2])
    return values.map(numbers)


def require_size(trials: int, neurons: int) -> None:
    if trials * neurons > MAX_CELLS:
        raise UsageError(
            f"{trials:,} trials of {neurons:,} neurons are over the limit of {MAX_CELLS:,} values."
        )
