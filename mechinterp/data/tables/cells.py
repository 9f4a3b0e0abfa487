"""What one cell holds: a number in some country's spelling, a mark for no value, or text."""

import math
import numbers
import re
from collections.abc import Iterable
from decimal import Decimal

MISSING = ("", "?", "NA", "na", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT")
_MISSING = {marker.casefold() for marker in MISSING} | {"\\n", "n.a.", "\x1a"}
_WORDS = {"true": 1.0, "false": 0.0}
# Among numbers these mean no value. Among words they may be a category.
_GAP = re.compile(r"[-–—.:?*]+|none|missing|unknown|#[a-z/0]+[!?]", re.IGNORECASE)
_UNIT = re.compile(r"^([+-]?)\s*[$€£¥₹]\s*|\s*[$€£¥₹]$")
_INFINITE = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}([{group} '\u2019])(?:\d{{2,3}}\1)*\d{{3}}|\d+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eEdD][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_FULL_WIDTH = {code + 0xFEE0: code for code in range(33, 127)}
_PLAIN = str.maketrans("\xa0\u202f\u2009−–", "   --") | _FULL_WIDTH
_DATE = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d|\d{1,2}:\d\d|\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4}"
    r"|[a-z]{3,9}\.? \d{1,2}, ?\d{4})($|[T :])",
    re.IGNORECASE,
)
_CELLS_THAT_SHOW_GROUPING = 10


def number(cell: object, mark: str) -> float | None:
    """The cell's value with this decimal mark: NaN if it has none, and None if it is text."""
    if isinstance(cell, numbers.Real | Decimal):
        return float(cell)
    if not isinstance(cell, str):
        return None
    text = cell.translate(_PLAIN).strip()
    if (word := text.casefold()) in _MISSING or word in _WORDS:
        return _WORDS.get(word, math.nan)
    if _INFINITE.fullmatch(text):
        return -math.inf if text[0] == "-" else math.inf
    scale = 1
    if text[0] + text[-1] == "()":  # as accountants write a loss
        text, scale = text[1:-1], -1
    elif text[0].isdigit() and text[-1] == "-":
        text, scale = text[:-1], -1
    if text.endswith("%"):  # which a workbook stores as a share
        text, scale = text[:-1].rstrip(), 100 * scale
    text = _UNIT.sub(lambda found: found[1] or "", text)
    if not (match := _NUMBER[mark].fullmatch(text)):
        return None
    text = text.replace(match[1], "") if match[1] else text
    return float(text.replace(mark, ".").lower().replace("d", "e")) / scale


def is_gap(text: str) -> bool:
    return bool(_GAP.fullmatch(text.strip()))


def is_date(text: str) -> bool:
    return bool(_DATE.match(text))


def kind(cell: object) -> str:
    """One of "number" (under either decimal mark), "missing" and "text"."""
    value = number(cell, ".")
    value = number(cell, ",") if value is None else value
    if value is None:
        return "missing" if isinstance(cell, str) and is_gap(cell) else "text"
    return "missing" if math.isnan(value) else "number"


def decimal_mark(column: Iterable[object]) -> tuple[str | None, str | None]:
    """The mark that a column's cells show, if any, and a cell whose value depends on the mark."""
    votes, doubtful, plain = {".": 0, ",": 0}, [], 0
    for cell in column:
        if not isinstance(cell, str):
            continue
        values = {mark: number(cell, mark) for mark in votes}
        fitting = [mark for mark, value in values.items() if value is not None]
        if len(fitting) == 1:
            votes[fitting[0]] += 1
        elif fitting and math.isfinite(values["."] or 0):
            plain += values["."] == values[","]
            doubtful += [cell] * (values["."] != values[","])
    example = doubtful[0] if doubtful else None
    if any(votes.values()):
        return max(votes, key=votes.__getitem__), example
    # Always three digits after the sign, yet some cells have no sign: it groups thousands.
    if plain and len(doubtful) >= _CELLS_THAT_SHOW_GROUPING:
        return "." if "," in doubtful[0] else ",", example
    return None, example
