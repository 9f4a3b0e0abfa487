"""Text tables. The first rows decide how pandas reads the rest, a chunk at a time."""

import csv
import gzip
import io
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import pandas as pd

from ...errors import UsageError
from ...progress import Progress
from ..text_files import encoding_of
from . import cells
from .columns import Column
from .grid import Grid
from .layout import SAMPLE_ROWS, Hints, decimal_marks, find_layout, require_size

_BLANKS = r"\s+"
# On a tie, the first wins.
_SEPARATORS = {
    "\t": "tabs",
    ";": "semicolons",
    "|": "bars",
    _BLANKS: "spaces",
    ",": "commas",
    " ": "single spaces",
}
_SAMPLE_CHARACTERS = 1_000_000
_CHUNK_CELLS = 2_000_000
_SPARE_COLUMNS = 24  # so that a long footnote is no syntax error
_QUIET_BYTES = 50_000_000


class _Line(NamedTuple):
    """A row that is not empty, and the number of lines before it."""

    before: int
    cells: list[str]


def read_delimited(path: Path, hints: Hints, *, is_gzip: bool) -> Grid:
    size = path.stat().st_size
    with path.open("rb") as raw:
        data: IO[bytes] = gzip.GzipFile(fileobj=raw) if is_gzip else raw  # type: ignore[assignment]
        encoding = encoding_of(data.read(4 * _SAMPLE_CHARACTERS))
        if encoding is None:
            raise UsageError("it is not text, a workbook or Parquet. Save it as CSV.")
        data.seek(0)
        text = io.TextIOWrapper(data, encoding, errors="replace")
        head = text.read(_SAMPLE_CHARACTERS)
        lines = _whole_lines(head)
        separator, sample = _best_split(lines)
        layout = find_layout([line.cells for line in sample], hints)
        body = [line.cells for line in sample[layout.start :]]
        if not body:
            raise UsageError("it has no rows of data.")
        names = None if layout.header is None else _names(sample[layout.header].cells, body)
        width = max(len(names or ()), statistics.mode(map(len, body)))
        characters = size / (2 if encoding.startswith("utf-16") else 1)
        # Half the estimate, as later lines may be longer. The count is checked while reading.
        require_size(int(characters / statistics.fmean(map(len, lines)) / 2), width)
        if separator == _BLANKS:
            _require_no_short_rows(sample[layout.start :], width)
        marks = decimal_marks(body, hints, is_point_usual=separator != ";")

        text.seek(0)
        for _ in range(skipped := sample[layout.start].before):
            text.readline()
        parts: list[list[Column]] = [[] for _ in range(width)]
        with Progress(f"Reading {path.name}", size, show=size > _QUIET_BYTES) as bar:
            done = 0
            for chunk in _chunks(text, separator, width, marks, skipped):
                for place, part in enumerate(parts):
                    mark = marks[place] if place < len(marks) else "."
                    part.append(Column.parse(chunk[place], mark, hints.missing))
                bar.advance(raw.tell() - done)
                done = raw.tell()
    facts = [f"{encoding.removesuffix('-sig')} text", f"separated by {_SEPARATORS[separator]}"]
    facts += ["decimal commas"] * ("," in marks)
    if titles := layout.start - (names is not None):
        facts.append(f"other lines above the data, skipped: {titles}")
    columns = [Column.join(parts.pop(0)) for _ in range(width)]  # freeing the parts as we go
    return Grid(names, columns, skipped + 1, facts)


def _whole_lines(head: str) -> list[str]:
    lines = io.StringIO(head).readlines()
    if len(head) == _SAMPLE_CHARACTERS:
        lines.pop()
        if len(lines) < 3:
            raise UsageError("its lines are too long for a table.")
    return lines[:SAMPLE_ROWS]


def _split(lines: Sequence[str], separator: str) -> list[_Line]:
    if separator == _BLANKS:
        lines = [re.sub(r"^\s*#+|\t", " ", line).strip() + "\n" for line in lines]
    delimiter = " " if separator == _BLANKS else separator
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=separator != " ")
    found, before = [], 0
    try:
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                found.append(_Line(before, row))
            before = reader.line_num
    except csv.Error:  # a quote that never closes, under this separator
        pass
    return found


def _best_split(lines: Sequence[str]) -> tuple[str, list[_Line]]:
    """The separator that leaves the most characters in numbers, in rows of equal length."""
    splits = {each: rows for each in _SEPARATORS if (rows := _split(lines, each))}
    if not splits:
        raise UsageError("it is empty.")
    widths, scores = {}, {}
    for separator, rows in splits.items():
        lower = [row.cells for row in rows[len(rows) // 2 :]]
        width = widths[separator] = statistics.mode(map(len, lower))
        even = [row for row in lower if len(row) == width > 1]
        digits = sum(len(cell) for row in even[:20] for cell in row if cells.kind(cell) == "number")
        evenness = (width > 1) * sum(len(row.cells) == width for row in rows) / len(rows)
        scores[separator] = (digits / min(len(even) or 1, 20) + 1e-3) * evenness
    for blanks in {_BLANKS, " "} & scores.keys():
        # Splitting at spaces also finds the 7 in "Sample 7", so a narrow win counts for nothing.
        rivals = [each for each in "\t;|," if widths.get(each, 1) not in (1, widths[blanks])]
        if any(scores[blanks] < 2 * scores[each] for each in rivals):
            scores[blanks] *= scores[blanks] == scores.get(",")  # "1,5 2,5" is a tie
    best = max(scores, key=scores.__getitem__)
    return best, splits[best]


def _names(header: list[str], body: Sequence[list[str]]) -> list[str]:
    names = [re.sub(r"^#+ ", "", header[0]), *header[1:]]
    width = statistics.mode(map(len, body))
    has_row_names = len(names) == width - 1 and any(row[-1] for row in body)  # as R writes them
    return [""] * has_row_names + names


def _require_no_short_rows(lines: Sequence[_Line], width: int) -> None:
    """Between spaces, nothing says which cell of a short row is the missing one."""
    for before, row in lines:
        if len(row) < width and 2 * [*map(cells.kind, row)].count("number") > len(row) > 1:
            raise UsageError(
                f"line {before + 1} has {len(row)} cells and others have {width}. Between spaces "
                "an empty cell cannot be placed: write NA in it, and keep each row on one line."
            )


def _chunks(
    text: IO[str], separator: str, width: int, marks: Sequence[str], skipped: int
) -> Iterator[pd.DataFrame]:
    # pandas converts what it can, with one mark. Columns that have the other are left as text.
    mark = "." if separator == "," else statistics.mode(marks)
    reader = pd.read_csv(
        text,
        sep=separator,
        header=None,
        names=range(width + _SPARE_COLUMNS),
        dtype={place: object for place, own in enumerate(marks) if own != mark},
        decimal=mark,
        na_values=cells.MISSING,
        keep_default_na=False,
        skipinitialspace=separator != " ",
        skip_blank_lines=False,
        low_memory=False,
        chunksize=max(100, _CHUNK_CELLS // (width + _SPARE_COLUMNS)),
    )
    try:
        for chunk in reader:
            require_size(chunk.index[-1] + 1, width)
            yield _without_long_rows(chunk, width, skipped)
    except pd.errors.ParserError as error:
        cause = "a quote is never closed" if "EOF" in str(error) else "a row has too many cells"
        raise UsageError(f"{cause}, counting from line {skipped + 1}: {error}".strip()) from error


def _without_long_rows(chunk: pd.DataFrame, width: int, skipped: int) -> pd.DataFrame:
    """A row with too many cells is either a note, which is blanked, or a mistake."""
    spare, notes = chunk.iloc[:, width:].dropna(axis=1, how="all"), []
    spare = spare.loc[:, [any(map(str.strip, map(str, spare[c].dropna().unique()))) for c in spare]]
    for row in spare.index[spare.notna().any(axis=1)]:
        kinds = [cells.kind(cell) for cell in chunk.loc[row]]
        if set(kinds[width:]) == {"missing"}:
            continue
        if 2 * kinds.count("number") >= kinds.count("text"):
            raise UsageError(
                f"line {skipped + row + 1} has more cells than the {width} of the others. "
                "Text that holds the separator must be in quotes."
            )
        notes.append(row)
    return chunk.drop(notes).reindex(chunk.index) if notes else chunk
