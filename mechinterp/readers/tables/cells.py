"""What one cell holds: a number in some country's spelling, a mark for no value, or text."""

import functools
import math
import numbers
import re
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
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}([{group} '\u2019])(?:\d{{2,3}}\1)*\d{{3}}|\d+)(?:{fraction})?"
        rf"|[{mark}]\d+)(?:[eEdD][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group, fraction in ((".", ",", r"\.\d*"), (",", ".", r",\d+"))  # "3," is no number
}
_FULL_WIDTH = {code + 0xFEE0: code for code in range(33, 127)}
_PLAIN = str.maketrans("\xa0\u202f\u2009−–", "   --") | _FULL_WIDTH
_DATE = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d|\d{1,2}:\d\d|\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4}"
    r"|[a-z]{3,9}\.? \d{1,2}, ?\d{4})($|[T :])",
    re.IGNORECASE,
)


@functools.lru_cache(4096, typed=True)  # a sample is read several times over
def number(cell: object, mark: str) -> float | None:
    """The cell's value with this decimal mark: NaN if it has none, and None if it is text."""
    if isinstance(cell, numbers.Real | Decimal):
        return float(cell)
    if not isinstance(cell, str):
        return None
    text = cell.translate(_PLAIN).strip()
    if text != "Na" and ((word := text.casefold()) in _MISSING or word in _WORDS):  # not sodium
        return _WORDS.get(word, math.nan)
    if _INFINITE.fullmatch(text):
        return -math.inf if text[0] == "-" else math.inf
    scale, has_currency = 1, bool(_UNIT.search(text))
    text = _UNIT.sub(lambda found: found[1] or "", text)
    if has_currency and text == "-":  # accountants write 0 so, and a loss in brackets
        return 0.0
    if text[:1] + text[-1:] == "()":
        text, scale = _UNIT.sub("", text[1:-1]), -1
    elif text[:1].isdigit() and text[-1] == "-":
        text, scale = text[:-1], -1
    if text.endswith("%"):  # which a workbook stores as a share
        text, scale = text[:-1].rstrip(), 100 * scale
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
