"""Text tables. The first rows decide how pandas reads the rest, a chunk at a time."""

import gzip
import io
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import pandas as pd

from ...errors import UsageError
from ...progress import Progress
from ..text_files import encoding_of
from . import cells
from .columns import Column, Grid
from .layout import SAMPLE_ROWS, Hints, find_layout
from .limits import MAX_BYTES, require_bytes, require_size
from .marks import decimal_marks
from .rows import BLANKS, SEPARATORS, Line, find_separator, split

_MARKED = re.compile(r"\d[.,]\d")
_SAMPLE_CHARACTERS = 1_000_000
_CHUNK_CELLS = 2_000_000
_SPARE_COLUMNS = 24  # so that a long footnote is no syntax error
_QUIET_BYTES = 50_000_000


def read_delimited(path: Path, hints: Hints, *, is_gzip: bool) -> Grid:
    data: IO[bytes]
    with gzip.open(path) if is_gzip else path.open("rb") as data:  # type: ignore[assignment]
        # A seek in gzip stops at the end, and keeps nothing. The size that gzip states may wrap.
        size = data.seek(MAX_BYTES + 1) if is_gzip else path.stat().st_size
        require_bytes(size, MAX_BYTES, "a table")
        data.seek(0)
        encoding = encoding_of(data.read(4 * _SAMPLE_CHARACTERS), hints.expected)
        text = io.TextIOWrapper(data, encoding or "ascii", errors="replace")
        head = _from_line(text, 0).read(_SAMPLE_CHARACTERS)
        if encoding is None or "\0" in head:
            raise UsageError("it is not text, a workbook or Parquet. Save it as CSV.")
        lines = _whole_lines(head)
        separator = find_separator(lines)
        names, sample, titles = _header_and_body(lines, separator, hints)
        body, skipped = [line.cells for line in sample], sample[0].number - 1
        width = max(len(names or ()), statistics.mode(map(len, body)))
        line_bytes = len("".join(lines).encode(encoding, "replace")) / len(lines)
        # Half the estimate, as later lines may be longer. The count is checked while reading.
        require_size(int(size / line_bytes / 2), width)
        if separator == BLANKS:
            _require_no_short_rows(sample, width)
        if separator != "," and not _MARKED.search("".join(lines[skipped:])):
            later = split(_later_decimals(_from_line(text, len(lines))), separator)
            body += [line.cells for line in later]
        marks = decimal_marks(body, hints.decimal, separator)

        parts: list[list[Column]] = [[] for _ in range(width)]
        with Progress(f"Reading {path.name}", size, show=size > _QUIET_BYTES) as bar:
            done = 0
            for chunk in _chunks(_from_line(text, skipped), separator, width, marks, skipped):
                for place, part in enumerate(parts):
                    mark = marks[place] if place < len(marks) else "."
                    part.append(Column.parse(chunk[place], mark, hints.missing))
                bar.advance(data.tell() - done)
                done = data.tell()
    facts = [f"{encoding.removesuffix('-sig')} text", f"separated by {SEPARATORS[separator]}"]
    if "," in marks:
        facts.append("decimal commas")
    if titles:
        facts.append(f"other lines above the data, skipped: {titles}")
    columns = [Column.join(parts.pop(0)) for _ in range(width)]  # freeing the parts as we go
    return Grid(names, columns, skipped + 1, facts)


def _header_and_body(
    lines: Sequence[str], separator: str, hints: Hints
) -> tuple[list[str] | None, list[Line], int]:
    """The names, the rows of data, and how many other rows stand above these."""
    if not (rows := split(lines, separator)):
        raise UsageError("it is empty.")
    sample = rows[_preface(rows) :]
    layout = find_layout([line.cells for line in sample], hints)
    if not (body := sample[layout.start :]):
        raise UsageError("it has no rows of data.")
    names = None
    if layout.header is not None:
        header = sample[layout.header]
        names = _names(header, lines[header.number - 1], [line.cells for line in body], separator)
    return names, body, len(rows) - len(body) - (0 if names is None else 1)


def _whole_lines(head: str) -> list[str]:
    lines = io.StringIO(head).readlines()
    if len(head) == _SAMPLE_CHARACTERS:
        lines.pop()
        if len(lines) < 3:
            raise UsageError("its lines are too long for a table.")
    return lines[:SAMPLE_ROWS]


def _preface(lines: Sequence[Line]) -> int:
    """How many rows of prose come first. They may hold numbers, and even small tables."""
    widths = [len(line.cells) for line in lines]
    usual = statistics.mode(widths[len(widths) // 2 :])
    start = next((i for i in range(len(widths)) if set(widths[i : i + 10]) == {usual}), 0)
    kinds = [[*map(cells.kind, line.cells)] for line in lines[:start]]
    data_row = lines[min(start + 2, len(lines) - 1)].cells
    typical = [*map(cells.kind, data_row)].count("text")  # data may be wordy too
    prose = sum(
        len(row) != usual and row.count("text") > max(typical, row.count("number")) for row in kinds
    )
    return start - 1 if start >= 5 and 2 * prose > start and start < len(widths) - 3 else 0


def _from_line(text: IO[str], count: int) -> IO[str]:
    text.seek(0)
    for _ in range(count):
        text.readline()
    return text


def _later_decimals(text: IO[str]) -> list[str]:
    """Lines further on that have a mark between digits, for a table that begins with none."""
    found: list[str] = []
    while not found and (block := text.readlines(_SAMPLE_CHARACTERS)):
        if _MARKED.search("".join(block)):
            found = [line for line in block if _MARKED.search(line)][:SAMPLE_ROWS]
    return found


def _names(header: Line, line: str, body: Sequence[list[str]], separator: str) -> list[str] | None:
    """None for a header that cannot be matched with the columns."""
    names = [re.sub(r"^#+ ", "", header.cells[0]), *header.cells[1:]]
    width = statistics.mode(map(len, body))
    if separator == BLANKS and len(names) > width:
        without_lead = names[1:] if names[0].endswith(":") else []  # as in "Data: y x"
        aligned = re.split(r"\s{2,}|\t", line.strip("# \t\n"))
        return next((each for each in (without_lead, aligned) if len(each) == width), None)
    if line.startswith("# ") and len(names) == 1 < width:  # a comment
        return None
    has_row_names = len(names) == width - 1 and any(row[-1] for row in body)  # as R writes them
    return ["", *names] if has_row_names else names


def _require_no_short_rows(lines: Sequence[Line], width: int) -> None:
    """Between spaces, nothing says which cell of a short row is the missing one."""
    for number, row in lines:
        if len(row) < width and 2 * [*map(cells.kind, row)].count("number") > len(row) > 1:
            raise UsageError(
                f"line {number} has {len(row)} cells and others have {width}. Between spaces "
                "an empty cell cannot be placed: write NA in it, and keep each row on one line."
            )


def _chunks(
    text: IO[str], separator: str, width: int, marks: Sequence[str], skipped: int
) -> Iterator[pd.DataFrame]:
    # pandas converts what it can, with one mark. Columns that have the other are left as text.
    mark = "." if separator == "," else statistics.mode(marks)
    try:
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
