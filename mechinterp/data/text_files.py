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
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", errors="replace")
    if b"\0" in raw:
        raise UsageError(f"The {kind} {path} is not a text file. Save it as text in UTF-8.")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def split_rows(path: Path, text: str, separator: str) -> list[Row]:
    """The rows that are neither empty nor comments, with their cells stripped."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}.") from error
    return [(line, cells) for line, cells in rows if any(cells) and not _COMMENT.match(cells[0])]
