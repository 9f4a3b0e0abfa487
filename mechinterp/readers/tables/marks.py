"""Whether a table writes 1.5 or 1,5."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...errors import UsageError
from . import cells
from .layout import Hints, Row

_CELLS_THAT_SHOW_GROUPING = 10


class _Signs(NamedTuple):
    """The mark that a column's cells prove, and a cell whose value depends on the mark."""

    mark: str | None
    doubtful: str | None
    looks_grouped: bool


def decimal_marks(rows: Sequence[Row], hints: Hints, separator: str = "") -> list[str]:
    """Each column's decimal mark: its own if it shows one, and otherwise that of the others."""
    width = max(map(len, rows), default=0)
    if hints.decimal:
        return ["." if hints.decimal == "point" else ","] * width
    found = [_signs(row[i] for row in rows if i < len(row)) for i in range(width)]
    shown = [each.mark for each in found if each.mark]
    for mark, doubtful, looks_grouped in found:
        if doubtful and not mark and len(set(shown)) != 1:
            is_usual = separator == "," and looks_grouped if "," in doubtful else separator != ";"
            if not is_usual:
                raise UsageError(
                    f"{doubtful.strip()!r} may have a decimal mark or a thousands separator, and "
                    "no other cell says which. Set data.decimal to point or to comma."
                )
    usual = statistics.mode(shown or ["."])
    return [each.mark or ("." if len(set(shown)) > 1 else usual) for each in found]


def _signs(column: Iterable[object]) -> _Signs:
    votes, doubtful, whole = {".": 0, ",": 0}, [], 0
    for cell in column:
        if not isinstance(cell, str):
            continue
        point, comma = (cells.number(cell, mark) for mark in votes)
        if (point is None) != (comma is None):
            votes["," if point is None else "."] += 1
        elif point is not None and math.isfinite(point):
            if point == comma:
                whole += 1
            elif "$" in cell or "£" in cell:
                votes["."] += 1
            else:
                doubtful.append(cell)
    mark = max(votes, key=votes.__getitem__) if any(votes.values()) else None
    # Always three digits after the comma, yet some cells have no comma: it groups thousands.
    looks_grouped = whole > 0 and len(doubtful) >= _CELLS_THAT_SHOW_GROUPING
    return _Signs(mark, doubtful[0] if doubtful else None, looks_grouped)
