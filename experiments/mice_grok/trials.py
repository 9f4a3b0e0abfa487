"""Choosing trials by the values in their columns, and listing what there is to choose from."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool

import mechinterp as mi

Rows = Bool[np.ndarray, "trial"]

_OUTCOME_COLUMNS = ("correct_vs_error", "correct", "is_correct", "response", "outcome")
_MOST_VALUES = 12


class Condition(NamedTuple):
    """COLUMN=VALUE, COLUMN=ONE|OTHER, or the same with !=."""

    column: str
    values: Sequence[str]
    negated: bool = False

    @classmethod
    def parse(cls, text: str, key: str) -> Condition:
        if not (match := re.fullmatch(r"([^!=<>]+)(!=|==?)(.*)", text)):
            raise mi.UsageError(f"{key} takes COLUMN=VALUE or COLUMN!=VALUE; got {text!r}.")
        return cls(match[1].strip(), match[3].split("|"), match[2] == "!=")

    def rows(self, session: mi.Session) -> Rows:
        return np.asarray(matching(session.labels(self.column), self.values) != self.negated)


def matching(labels: pd.Series[str], wanted: Sequence[object]) -> Rows:
    """Whatever the letter case. A * stands for any text, and true and false for 1 and 0."""

    def plain(value: object) -> str:
        text = str(value).strip().casefold()
        return {"true": "1", "false": "0"}.get(text, re.sub(r"^(-?\d+)\.0*$", r"\1", text))

    patterns = [plain(each).replace("[", "[[]").replace("?", "[?]") for each in wanted]
    found = [
        value
        for value in labels.unique()
        if value and any(fnmatch.fnmatchcase(plain(value), each) for each in patterns)
    ]
    return np.asarray(labels.isin(found))


def usual_outcome(sessions: Sequence[mi.Session]) -> str:
    """A condition for a correct trial, where a column plainly says so."""
    for name in _OUTCOME_COLUMNS:
        for session in sessions:
            if name in session.trials.columns.str.casefold():
                labels = session.labels(name)
                if matching(labels, ["correct"]).any():
                    return f"{name}=correct"
                if "correct" in name and matching(labels, [1, "yes"]).any():
                    return f"{name}=1|yes"
    return ""


def inventory(sessions: Sequence[mi.Session]) -> str:
    """Each column, with its values and their counts, or with its range."""
    lines = []
    for name in dict.fromkeys(name for session in sessions for name in session.trials.columns):
        values = pd.concat(each.labels(name) for each in sessions if name in each.trials)
        counts = values[values != ""].value_counts()
        numbers = pd.to_numeric(counts.index.to_series(), errors="coerce")
        shown = ", ".join(
            f"{str(value)[:40]!r} ({count:,})" for value, count in counts[:_MOST_VALUES].items()
        )
        if len(counts) > _MOST_VALUES:
            is_numeric = numbers.notna().all()
            shown = (
                f"numbers from {numbers.min():.4g} to {numbers.max():.4g}"
                if is_numeric
                else f"{shown}, …"
            )
        lines.append(f"  {name}: {shown or 'no values'}")
    return "\n".join(lines)
