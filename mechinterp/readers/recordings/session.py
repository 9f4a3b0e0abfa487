"""What every reader of recordings gives."""

import contextlib
import datetime
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from ...errors import UsageError
from ..names import find_name

USUAL_WINDOW = (0.1, 0.6)
UNNAMED = "unnamed"
_USUAL_NAMES = {
    "subject": ("subject", "mouse", "animal", "rat", "monkey", "participant"),
    "day": ("dayofbehavior", "day", "date", "session"),
    "session": ("session",),
}


@dataclass(frozen=True)
class Session:
    """One subject's neurons on one day.

    Attributes:
        name: says which it is, in messages.
        subject: the animal.
        day: a number that orders its sessions. Dates count from 1, at the subject's first.
        trials: a row for each trial, with the file's own columns.
        activity: spike counts in the window, or a table's values, as [trial, neuron]. None if the
            event is unknown.
    """

    name: str
    subject: str
    day: float
    trials: pd.DataFrame
    activity: Float[np.ndarray, "trial neuron"] | None

    def labels(self, column: str) -> "pd.Series[str]":
        """A column of `trials` as text. A trial without a value has the empty text.

        Args:
            column: its name, in any letter case.
        """
        return (
            self.trials[find_name(column, self.trials.columns, "column")].map(as_text).astype(str)
        )


@dataclass
class Recordings:
    """The sessions that `read_recordings` found.

    Attributes:
        sessions: in order of subject and day.
        skipped: the reason for each file or session that could not be read, by its name.
        notes: what a user should know of the reading, such as what was assumed.
    """

    sessions: list[Session] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


@contextlib.contextmanager
def skipping(name: str, found: Recordings) -> Iterator[None]:
    """If this file or session is refused, list it with the reason, and go on."""
    try:
        yield
    except UsageError as error:
        found.skipped[name] = str(error)


@dataclass(frozen=True)
class Settings:
    """See `read_recordings`."""

    event: str
    window: Sequence[float]
    subject: str
    day: str
    neurons: Sequence[str]
    not_neurons: Sequence[str]
    table: Mapping[str, Any]
    trials: str


def usual_name(names: Iterable[str], what: str) -> str:
    """The first of these that commonly holds the "subject", the "day" or the "session", if any."""
    known = {re.sub(r"[\W_]", "", name).casefold(): name for name in names}
    wanted = (
        stem + ending for stem in _USUAL_NAMES[what] for ending in ("", "id", "name", "number")
    )
    return next((known[name] for name in wanted if name in known), "")


def as_text(value: object) -> str:
    """So that 1, 1.0 and True are one label, and so is 0.1 at any precision."""
    if isinstance(value, bool | int | float | np.number | np.bool_):
        digits = 15 if float(value) % 1 == 0 else 7
        return "" if np.isnan(value) else f"{float(value):.{digits}g}"
    return (
        value.decode(errors="replace").strip() if isinstance(value, bytes) else str(value).strip()
    )


def subject_days(texts: Iterable[str]) -> dict[str, float]:
    """As `day_numbers`, but a subject's only day needs no order, so any name will do for it."""
    names = list(dict.fromkeys(texts))
    try:
        return day_numbers(names)
    except UsageError:
        if len(names) > 1:
            raise
        return {names[0]: 1.0}


def day_numbers(texts: Iterable[str]) -> dict[str, float]:
    """One subject's days, from numbers, names such as "day 3", or dates with the year first."""
    names = list(dict.fromkeys(texts))
    with contextlib.suppress(ValueError):
        dates = [_date(name).toordinal() for name in names]
        return {name: day - min(dates) + 1.0 for name, day in zip(names, dates, strict=True)}
    numbers: dict[str, float] = {}
    for name in names:
        match = re.fullmatch(r"(?:.*[^\W\d]-?|.*\s|)(?<![\d.])(-?\d{1,5}(?:\.\d+)?)\D*", name)
        if not match or float(match[1]) in numbers.values():
            raise UsageError(
                f"Cannot order the days by {name!r}. Give each a number of its own, or a date such "
                "as 2024-03-01."
            )
        numbers[name] = float(match[1])
    return numbers


def _date(text: str) -> datetime.date:
    found = re.search(
        r"(?<!\d)((?:19|20)\d\d)(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?!\d)", text
    )
    if not found:
        raise ValueError(text)
    return datetime.date(*(int(part) for part in found.groups() if part))
