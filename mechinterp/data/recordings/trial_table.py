"""One table for all sessions: a row a trial, with a column for each neuron."""

import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import UsageError
from ..tables.layout import simplified
from ..tables.table import Table, read_table
from .session import Recordings, Session, Settings, as_text, day_numbers

_USUAL = {
    "subject": ("subject", "mouse", "animal", "subject id", "mouse id", "animal id"),
    "day": ("day", "date", "session"),
}
_ABOUT_TRIALS = re.compile(r"(trial|time|index|correct|lick|choice|reward|response|outcome|rt\b).*")
_MOST_GAPS = 0.1


def read_trial_table(file: Path, settings: Settings) -> Recordings:
    table = read_table(file, expected=[settings.subject, settings.day, *settings.not_neurons])
    found = Recordings(notes=[table.description])
    subject, day = _column(table, settings.subject, "subject"), _column(table, settings.day, "day")
    if not day:
        names = ", ".join(list(table.kinds)[:30])
        raise UsageError(f"Name the column that holds the day as data.day. The first are {names}.")
    neurons = _neurons(table, settings, {subject, day})
    trials = table.frame.drop(columns=neurons)
    found.note(f"{len(neurons):,} columns are neurons. These are not: {', '.join(trials.columns)}.")
    values = np.column_stack([table.numbers(name) for name in neurons])
    subjects = trials[subject].map(as_text) if subject else pd.Series("unnamed", trials.index)
    days = trials[day].map(as_text)
    if unplaced := ((subjects == "") | (days == "")).sum():
        found.note(f"{unplaced:,} rows have no subject or no day, and are left out.")
    for who in sorted(set(subjects) - {""}):
        own = days[(subjects == who) & (days != "")]
        for number, rows in own.groupby(day_numbers(own)):
            name, places = f"{who}, day {rows.iloc[0]}", trials.index.get_indexer(rows.index)
            kept, activity = _without_gaps(values[places], name, found)
            session = Session(name, who, float(str(number)), trials.iloc[places[kept]], activity)
            found.sessions.append(session)
    return found


def _column(table: Table, wanted: str, what: str) -> str:
    if wanted:
        return table.column(wanted, f"{what} column")
    by_simple_name = {simplified(name): name for name in table.kinds}
    return next((by_simple_name[name] for name in _USUAL[what] if name in by_simple_name), "")


def _neurons(table: Table, settings: Settings, taken: set[str]) -> list[str]:
    """Those that match the patterns, or else the columns of numbers that say nothing of trials."""
    others = {simplified(name) for name in (*taken, *settings.not_neurons)}
    names = [
        name
        for name, kind in table.kinds.items()
        if simplified(name) not in others and kind != "empty"
    ]
    if settings.neurons:
        names = [name for name in names if _matches(name, settings.neurons)]
    else:
        names = [name for name in names if table.kinds[name] in ("number", "mixed")]
        names = [name for name in names if not _ABOUT_TRIALS.fullmatch(simplified(name))]
        numbered = [name for name in names if re.search(r"\d", name)]
        names = numbered if 2 * len(numbered) > len(names) else names
    if not names:
        raise UsageError("No column is a neuron. Name them with data.neurons, as in unit_*.")
    return names


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(simplified(name), simplified(each)) for each in patterns)


def _without_gaps(
    values: np.ndarray, name: str, found: Recordings
) -> tuple[np.ndarray, np.ndarray]:
    """The trials to keep, and their values. A neuron with no values was not recorded that day."""
    gaps = np.isnan(values).mean(axis=0)
    patchy, values = np.sum((gaps > _MOST_GAPS) & (gaps < 1)), values[:, gaps <= _MOST_GAPS]
    whole = ~np.isnan(values).any(axis=1)
    if patchy or not whole.all():
        found.note(
            f"{name}: left out for gaps are {patchy:,} neurons and {np.sum(~whole):,} trials."
        )
    return whole, values[whole]
