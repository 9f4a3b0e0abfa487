"""Text and CSV files, as editors and spreadsheets really save them."""

import codecs
import csv
import io
import re
from pathlib import Path

from ..errors import UsageError

SEPARATORS = (",", ";", "\t", "|", " ")

_MAX_BYTES = 50_000_000
_COMMENT = re.compile(r"#( |$)")  # not a spreadsheet's #N/A, which must be reported

Row = tuple[int, list[str]]  # a line number and its cells


def read_text(path: Path, kind: str) -> str:
    """UTF-8, UTF-16 or Windows text. `kind` names the file in messages."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UsageError(f"{path} is over the limit of {_MAX_BYTES // 10**6} MB for a {kind}.")
        raw = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    if (encoding := encoding_of(raw)) is None:
        raise UsageError(f"The {kind} {path} is not a text file. Save it as text in UTF-8.")
    return raw.decode(encoding, errors="replace")


def encoding_of(start: bytes) -> str | None:
    """UTF-16, UTF-8, or else Windows text. None if these first bytes of a file are not text."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in start:  # UTF-16 without a mark has a zero beside each Latin letter
        even, odd = (start[side::2].count(0) / (len(start) / 2) for side in (0, 1))
        return None if abs(even - odd) < 0.9 else "utf-16-be" if even > odd else "utf-16-le"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)  # the last letter may be cut short
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def split_rows(path: Path, text: str, separator: str) -> list[Row]:
    """The rows that are neither empty nor comments, with their cells stripped."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}.") from error
    return [(line, cells) for line, cells in rows if any(cells) and not _COMMENT.match(cells[0])]
