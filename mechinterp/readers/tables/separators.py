"""Which separator a text table has, judged from its first lines."""

import csv
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import UsageError
from . import cells

BLANKS = r"\s+"
# On a tie, the first wins.
NAMES = {
    "\t": "tabs",
    ";": "semicolons",
    "|": "bars",
    BLANKS: "spaces",
    ",": "commas",
    " ": "single spaces",
}
_ROWS_SCORED = 20


class Line(NamedTuple):
    """A row that is not empty, and the number of lines before it."""

    before: int
    cells: list[str]


class _Fit(NamedTuple):
    """`score` is a row's characters in numbers, times the share of lines of the usual width."""

    width: int
    score: float
    has_header: bool
    is_crowded: bool
    """Whether cells hold several numbers with spaces between."""


def best_split(lines: Sequence[str]) -> tuple[str, list[Line]]:
    splits = {each: rows for each in NAMES if (rows := split(lines, each))}
    if not splits:
        raise UsageError("it is empty.")
    most_rows = max(map(len, splits.values()))  # a stray quote swallows lines under some
    fits = {each: _fit(rows, most_rows) for each, rows in splits.items()}
    best = max(fits, key=lambda each: fits[each].score)
    # Spaces also find the 7 in "Sample 7", so a sign that gives sound rows is preferred.
    sound = [each for each in "\t;|," if each in fits and fits[each].score >= 0.1]
    if sound:
        sign = max(sound, key=lambda each: (fits[each].has_header, fits[each].score))
        own = fits[sign]
        has_doubled_tabs = sign == "\t" and best == BLANKS and fits[best].width == own.width
        if (own.has_header or not own.is_crowded) and not has_doubled_tabs:
            best = sign
    return best, splits[best]


def split(lines: Sequence[str], separator: str) -> list[Line]:
    if separator == BLANKS:
        lines = [re.sub(r"^\s*#+|\t", " ", line).strip() + "\n" for line in lines]
    delimiter = " " if separator == BLANKS else separator
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=separator != " ")
    found, before = [], 0
    try:
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                found.append(Line(before, row))
            before = reader.line_num
    except csv.Error:  # a quote that never closes, under this separator
        pass
    return found


def _fit(lines: Sequence[Line], most_rows: int) -> _Fit:
    width = statistics.mode(len(line.cells) for line in lines[len(lines) // 2 :])
    even = [line.cells for line in lines if len(line.cells) == width > 1]
    if not even:
        return _Fit(width, 0, False, False)
    scored = even[len(even) // 2 :][:_ROWS_SCORED]
    kinds = [(cell, cells.kind(cell)) for row in scored for cell in row]
    digits = sum(len(cell) for cell, kind in kinds if kind == "number") / len(scored)
    is_crowded = any(
        kind == "text" and all(cells.kind(part) != "text" for part in cell.split())
        for cell, kind in kinds
    )
    has_header = any(
        [*map(cells.kind, row)].count("text") > 1 and "number" not in map(cells.kind, row)
        for row in even[:_ROWS_SCORED]
    )
    return _Fit(width, (digits + 1e-3) * len(even) / most_rows, has_header, is_crowded)
