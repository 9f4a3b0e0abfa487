"""Read `--points=FILE.csv`: a header of config keys, then a row for each point."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...errors import UsageError
from ...readers.text_files import SEPARATORS, Row, read_text, split_rows
from ...training.grids import Axis, Coerce

_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_points(path: Path, known_keys: Iterable[str], coerce: Coerce) -> Axis:
    """The file's rows as one tied axis. Title rows, empty rows and empty columns are skipped."""
    known = {key.lower(): key for key in known_keys}
    text = read_text(path, "points file")
    # The separator is the one under which some row names the most keys.
    tables = [split_rows(path, text, separator) for separator in SEPARATORS]
    if not tables[0]:
        raise UsageError(f"{path} is empty. It needs a header of config keys, then a row a point.")

    def names_keys(row: Row) -> int:
        return sum(cell.lower() in known for cell in row[1])

    rows = max(tables, key=lambda table: max(map(names_keys, table[:50]), default=0))
    start = max(range(len(rows[:50])), key=lambda index: names_keys(rows[index]))
    header = rows[start][1]
    columns = [i for i, name in enumerate(header) if name]
    keys = tuple(known.get(header[i].lower(), header[i]) for i in columns)
    if len(set(keys)) < len(keys):
        raise UsageError(f"{path} names a column twice: {', '.join(keys)}.")

    points = []
    for line, cells in rows[start + 1 :]:
        if cells == header:
            continue
        cells = cells + [""] * (len(header) - len(cells))
        # A nameless first column of row numbers is what pandas and R write.
        skipped = {0} if cells[0].isdigit() else set()
        try:
            if any(cell for i, cell in enumerate(cells) if i not in {*columns, *skipped}):
                raise UsageError("it has a value in a column with no name.")
            points.append(
                tuple(map(_value, keys, [cells[i] for i in columns], [coerce] * len(keys)))
            )
        except UsageError as error:
            raise UsageError(f"{path}, line {line}: {error}") from error
    if not points:
        raise UsageError(f"{path} has a header but no points.")
    return Axis(keys, list(dict.fromkeys(points)))


def _value(key: str, cell: str, coerce: Coerce) -> Any:
    try:
        return coerce(key, cell)
    except UsageError:
        if _MAYBE_THOUSANDS.fullmatch(cell):
            raise UsageError(
                f"{key} = {cell} is ambiguous. Write {cell.replace(',', '')} "
                f"or {cell.replace(',', '.')}."
            ) from None
        if _DECIMAL_COMMA.fullmatch(cell):
            return coerce(key, cell.replace(",", "."))
        raise
