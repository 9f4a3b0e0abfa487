"""Text as rows of cells, for every kind of table. It needs no pandas, which is slow to import."""

import csv
import io
import re
import statistics
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import UsageError
from ..text_files import read_text
from . import cells
from .layout import SAMPLE_ROWS

BLANKS = r"\s+"
# On a tie, the first wins.
SEPARATORS = {
    "\t": "tabs",
    ";": "semicolons",
    "|": "bars",
    ",": "commas",
    BLANKS: "spaces",
    " ": "single spaces",
}
_ROWS_JUDGED = 30
_COMMENT = re.compile(r"#( |$)")  # not a spreadsheet's #N/A, which must be reported
_LETTER = re.compile(r"[^\W\deE]")  # but not an exponent's
_PADDED_SIGN = re.compile(r"(?:(?<! ) +)?([,;|\t]) *")
_LONE_DECIMAL_COMMA = re.compile(r"(?<![^\s;|])([-+]?[\d.]+),(\d+)(?![^\s;|])")


class Line(NamedTuple):
    """A row that is not empty, and the number of its first line in the file, from 1."""

    number: int
    cells: list[str]


def read_rows(
    path: Path, kind: str, names: Collection[str] = (), *, is_square: bool = False
) -> tuple[str, list[Line]]:
    """A small file's separator, and its rows without comments. `names` may be in its header."""
    lines = io.StringIO(read_text(path, kind), newline=None).readlines()
    lines = ["\n" if _COMMENT.match(line.strip().lstrip('"')) else line for line in lines]
    separator = find_separator(lines[:SAMPLE_ROWS], names, is_square)
    try:
        return separator, split(lines, separator, is_whole=True)
    except csv.Error as error:
        raise UsageError(f"{path} may have a quote that is never closed: {error}.") from error


def find_separator(
    lines: Sequence[str], names: Collection[str] = (), is_square: bool = False
) -> str:
    """CleverCSV's choice, among the separators that best give even rows with numbers."""
    lines = [_PADDED_SIGN.sub(r"\1", line) for line in lines if line.strip() and line[0] != "#"]
    lines = [_with_points(line) if re.search(r"[;|\t]", line) else line for line in lines]
    merits = {each: _merit(split(lines, each), names, is_square) for each in SEPARATORS}
    best = [each for each in merits if merits[each] == max(merits.values())]
    by_character = {" " if each == BLANKS else each: each for each in reversed(best)}
    if len(by_character) == 1:
        return best[0]
    import clevercsv

    # It would take padding for empty cells.
    sample = [re.sub(" +", " ", line.strip()) for line in lines[-_ROWS_JUDGED:]]
    sample = [line if _LETTER.search(line) else _with_points(line) for line in sample]
    dialect = clevercsv.Sniffer().sniff("\n".join(sample), list(by_character))
    return by_character.get(dialect.delimiter or "", best[0]) if dialect else best[0]


def split(lines: Sequence[str], separator: str, *, is_whole: bool = False) -> list[Line]:
    """In a sample, a quote may seem never to close, and the rows before it are kept."""
    if separator == BLANKS:
        lines = [re.sub(r"^\s*#+|\t", " ", line).strip() + "\n" for line in lines]
    delimiter = " " if separator == BLANKS else separator
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=separator != " ")
    found, number = [], 1
    try:
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                found.append(Line(number, row))
            number = reader.line_num + 1
    except csv.Error:
        if is_whole:
            raise
    return found


def _with_points(text: str) -> str:
    """Without the commas of "1,5;2,5" and "1,5 2,5", which look like separators."""
    return _LONE_DECIMAL_COMMA.sub(r"\1.\2", text)


def _merit(lines: Sequence[Line], names: Collection[str], is_square: bool) -> tuple[int, int, int]:
    """The most names in a row, whether even rows hold numbers or make a square, and their count."""
    rows = [line.cells for line in lines] or [[]]
    header = max(rows, key=lambda row: sum(cell.lower() in names for cell in row))
    named = sum(cell.lower() in names for cell in header)
    width = len(header) if named else statistics.mode(map(len, rows[len(rows) // 2 :]))
    even = [row for row in rows if len(row) == width]
    if width == 1 and not named:  # "1,2" is two cells sooner than one number
        even = [row for row in even if not re.search(r"[\s,;|]", row[0])]
    if is_square:  # its cells may be names with numbers inside, as "(1 2 3)" is
        return int(width > 1), -abs(min(width, SAMPLE_ROWS) - len(even)), len(even)
    judged = even[-_ROWS_JUDGED:]
    with_numbers = sum("number" in map(cells.kind, row) for row in judged)
    return named, 3 * with_numbers >= min(len(rows), _ROWS_JUDGED), len(even)
