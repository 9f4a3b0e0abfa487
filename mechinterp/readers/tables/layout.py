"""Where the names and the data are, judged from a table's first rows."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from ...errors import require_choice
from ..names import simplified
from . import cells

SAMPLE_ROWS = 1000
_YEARS = range(1800, 2200)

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
        """A small number is no evidence, since it may be a position."""
        wanted = {simplified(name) for name in self.expected if name}
        wanted -= {str(place) for place in range(-len(row), len(row))}
        return not wanted.isdisjoint(map(simplified, row))


@dataclass(frozen=True)
class Layout:
    """`header` and `start` are positions among the rows that were given."""

    header: int | None
    start: int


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
    values = [sum(row[place] == "number" for place in numeric if place < len(row)) for row in kinds]
    worded = [index for index in wide if words[index] > values[index]]
    data = [index for index in wide if "number" in kinds[index] and index not in worded]
    if not data or not numeric:
        return Layout(None, wide[0]) if hints.header is False else Layout(wide[0], wide[0] + 1)
    # A title may hold a number, as in "Report, 2024". Then the names follow it closely.
    titles = [i for i in data[:3] if worded and i < worded[0] <= i + 3 and worded[0] < data[-1]]
    first = data[len(titles)]
    above = [index for index in worded if index < first]
    if hints.header is False:
        return Layout(None, first)

    width = statistics.mode(len(row) for row in lower)
    below = [rows[index] for index in data[len(titles) + 1 :][:20]]
    is_named = hints.is_met_by(rows[first]) and not any(hints.is_met_by(rows[i]) for i in above)
    if is_named or _are_names(rows[first], below, numeric) or (hints.header and not above):
        return Layout(first, first + 1)
    if not above:
        return Layout(
            None, next(i for i in range(first + 1) if i == first or _is_data(kinds[i], words[i]))
        )

    def merit(index: int) -> tuple[bool, bool, int, bool, int]:
        """Titles tend to have fewer cells than the names, and units come just after the names."""
        row, last = rows[index], above[-1]
        names = {simplified(cell) for cell in row if not re.match(r"\s*([(\[]|$)", str(cell))}
        fits = len(row) <= width or index == last
        return fits, hints.is_met_by(row), min(len(names), width), index == last - 1, index

    return Layout(max(above, key=merit), above[-1] + 1)


def _is_data(kinds: Sequence[str], words: int) -> bool:
    """For a row that is mostly gaps. A lone number at its start may be a title, such as a year."""
    return not words and kinds.count("number") > (len(kinds) > 2 and kinds[0] == "number")


def _are_names(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether a row's numbers name the columns, as 0, 1, 2 or years or wavelengths do."""

    def values(of: Row) -> list[float]:
        found = [cells.number(of[place], ".") for place in numeric if place < len(of)]
        return [value for value in found if value is not None and not math.isnan(value)]

    def is_ordered(numbers: list[float]) -> bool:
        return sorted(set(numbers)) in (numbers, numbers[::-1])

    own, others = values(row), [values(each) for each in below]
    if len(own) < 2 or not is_ordered(own):
        return False
    data = [value for each in others for value in each]
    is_whole, data_is_whole = (all(value % 1 == 0 for value in each) for each in (own, data))
    has_word = any(cells.kind(row[place]) == "text" for place in numeric if place < len(row))
    if own == list(range(len(own))) or (is_whole and has_word):  # "0, 1, 2" or "400, 410, price"
        return len(own) > 3 or not data_is_whole
    if is_whole and len(own) > 2 and all(value in _YEARS for value in own):
        return not all(value in _YEARS for value in data)
    is_even = len({round(after - before, 6) for before, after in pairwise(own)}) == 1
    is_scale = len(own) >= 8 or (is_even and len(own) > 2 and min(own) >= 100)
    return is_scale and not all(map(is_ordered, others))
