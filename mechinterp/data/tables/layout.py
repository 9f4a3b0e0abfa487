"""Where the names and the data are, judged from a table's first rows."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from ...errors import UsageError, require_choice
from . import cells

SAMPLE_ROWS = 1000
MAX_COLUMNS = 2000
MAX_CELLS = 100_000_000

Row = Sequence[object]


@dataclass(frozen=True)
class Hints:
    """What the user knows about a file. See `read_table`."""

    header: bool | None = None
    decimal: str = ""
    sheet: str = ""
    missing: Sequence[object] = ()
    expected: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal:
            require_choice("data.decimal", self.decimal, ("point", "comma"))

    def is_met_by(self, row: Row) -> bool:
        names = {simplified(cell) for cell in row if cells.kind(cell) == "text"}
        return not names.isdisjoint(map(simplified, self.expected))


@dataclass(frozen=True)
class Layout:
    """`header` and `start` are positions among the rows that were given."""

    header: int | None
    start: int


def simplified(name: object) -> str:
    """A name without what people vary: letter case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff]+", " ", str(name)).strip().casefold()


def require_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UsageError(f"it has {columns:,} columns, over the limit of {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise UsageError(
            f"it has some {rows:,} rows of {columns:,} columns, over the limit of {MAX_CELLS:,} "
            "cells. Save a random sample of its rows."
        )


def find_layout(rows: Sequence[Row], hints: Hints) -> Layout:
    """Of rows that are not empty. A header is a row with text where the columns hold numbers."""
    markers = {simplified(marker) for marker in hints.missing}
    kinds = [
        ["missing" if markers and simplified(cell) in markers else cells.kind(cell) for cell in row]
        for row in rows
    ]
    lower = kinds[len(kinds) // 2 :]
    numeric = [
        place
        for place in range(max(map(len, lower)))
        if (column := [row[place] for row in lower if place < len(row)]).count("number")
        > column.count("text")
    ]
    words = [sum(row[place] == "text" for place in numeric if place < len(row)) for row in kinds]
    filled = [len(row) - row.count("missing") for row in kinds]
    usual = statistics.median(filled[len(kinds) // 2 :])
    wide = [index for index, count in enumerate(filled) if count > usual / 2] or [0]
    first = next((i for i in wide if "number" in kinds[i] and not words[i]), None)
    if first is None or not numeric:
        return Layout(None, wide[0]) if hints.header is False else Layout(wide[0], wide[0] + 1)

    above = [index for index in wide if index < first and words[index]]
    if hints.header is False:
        return Layout(None, first)
    if _counts_up(rows[first], numeric) or (hints.header and not above):
        return Layout(first, first + 1)
    if not above:
        return Layout(None, next(i for i in range(first + 1) if _is_data(kinds[i], words[i])))

    width = statistics.mode(len(row) for row in lower)

    def merit(index: int) -> tuple[bool, bool, int, int]:
        """Titles come before the names and units after them, and both tend to have fewer cells."""
        row = rows[index]
        names = {simplified(cell) for cell in row if not re.match(r"\s*([(\[]|$)", str(cell))}
        return len(row) <= width + 1, hints.is_met_by(row), min(len(names), width), index

    # A row with as many numbers as words is data with a stray word, unless it is the only header.
    worded = [index for index in above if 2 * words[index] > len(numeric)] or above[:1]
    return Layout(max(worded, key=merit), worded[-1] + 1)


def decimal_marks(rows: Sequence[Row], hints: Hints, *, is_point_usual: bool) -> list[str]:
    """Each column's decimal mark: its own if it shows one, and otherwise that of the others."""
    width = max(map(len, rows), default=0)
    if hints.decimal:
        return ["." if hints.decimal == "point" else ","] * width
    found = [cells.decimal_mark(row[i] for row in rows if i < len(row)) for i in range(width)]
    shown = [mark for mark, _ in found if mark]
    for mark, doubtful in found:
        is_settled = mark or len(set(shown)) == 1 or (is_point_usual and "," not in str(doubtful))
        if doubtful and not is_settled:
            raise UsageError(
                f"{doubtful.strip()!r} may have a decimal mark or a thousands separator, and no "
                "other cell says which. Set data.decimal to point or to comma."
            )
    usual = statistics.mode(shown or ["."])
    return [mark or usual for mark, _ in found]


def _is_data(kinds: Sequence[str], words: int) -> bool:
    return not words and kinds.count("number") > (len(kinds) > 2 and kinds[0] == "number")


def _counts_up(row: Row, numeric: Sequence[int]) -> bool:
    """Names such as 0, 1, 2 or a run of years, which no row of data is likely to be."""
    values = [cells.number(row[place], ".") for place in numeric if place < len(row)]
    if len(values) > 3 and row[0] == "":
        values = values[1:] if numeric[0] == 0 else values
    known = [value for value in values if value is not None]
    if len(known) < 3 or any(after - before != 1 for before, after in pairwise(known)):
        return False
    return known[0] == 0 or known[0] >= 1000 or len(known) >= 5
