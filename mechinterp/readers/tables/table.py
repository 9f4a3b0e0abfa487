"""`read_table`: any of the formats, as one kind of table."""

import re
import reprlib
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import UsageError, require_local, unknown_name
from ..names import simplified
from . import cells
from .columns import Grid, observations
from .delimited import read_delimited
from .layout import Hints
from .parquet import read_parquet
from .sentinels import sentinel_hint
from .workbooks import read_workbook

_FILE_NAME = re.compile(r"[^.~].*\.((csv|tsv)(\.gz)?|parquet|xlsx?|ods)", re.IGNORECASE)
_UNNAMED = re.compile(r"(Unnamed: \d+)?")


@dataclass(frozen=True)
class Table:
    """A file's observations, as `read_table` returns them.

    Attributes:
        frame: floats, or text, with NaN for no value. Its index is the row's number in the file.
            Without a header, the columns are named "0", "1" and so on.
        kinds: each column's: "number", "text", "date", "empty", or "mixed" for numbers with a few
            words among them.
        description: how the file was read, and what in it was not data.
    """

    frame: pd.DataFrame
    kinds: dict[str, str]
    description: str

    def column(self, name: str | int, what: str = "column") -> str:
        """The exact name of the column that a user means. It raises `UsageError` if none is.

        Args:
            name: a name, whatever its case and spacing; or a position from 0, or from −1 at the
                end.
            what: what an error calls the column, such as "target".
        """
        names, wanted = list(self.kinds), str(name).strip()
        alike = [each for each in names if simplified(each) == simplified(wanted)]
        alike = [wanted] if wanted in alike else alike
        if len(alike) > 1 or (alike and f"{alike[0]} (2)" in names):
            raise UsageError(f"Several columns are named {wanted!r}. Give the {what}'s position.")
        if alike:
            return alike[0]
        if re.fullmatch(r"-?\d+", wanted):
            if not -len(names) <= int(wanted) < len(names):
                raise UsageError(f"No {what} is at {wanted}: positions run to {len(names) - 1}.")
            return names[int(wanted)]
        if is_headerless(self):
            raise UsageError(
                f"The table has no header, so it has no {what} {wanted!r}. Give a position from 0 "
                f"to {len(names) - 1}, or set data.header=true if its first row holds the names."
            )
        raise unknown_name(what, wanted, names)

    def numbers(self, name: str) -> "pd.Series[float]":
        """A column as floats, with NaN for no value. Text or an infinity is a `UsageError`.

        Args:
            name: the column's exact name, as `column` gives it.
        """
        values, kind = self.frame[name], self.kinds[name]
        if kind == "empty":
            raise UsageError(f"The column {name!r} is empty.")
        if kind != "number":
            row = values.dropna().index[int(values.dropna().map(_is_word).argmax())]
            advice = " Fix it, or name it as data.missing." if kind == "mixed" else ""
            raise UsageError(
                f"The column {name!r} has text where a number is needed: "
                f"{reprlib.repr(values[row])} in row {row}.{advice}"
            )
        if len(infinite := values[np.isinf(values)]):
            raise UsageError(
                f"The column {name!r} has infinite values: {len(infinite):,}, the first in row "
                f"{infinite.index[0]}. Fix them, or set data.missing=inf,-inf."
            )
        return values


def read_table(
    path: str | Path,
    *,
    header: bool | None = None,
    decimal: str = "",
    sheet: str = "",
    missing: Sequence[object] = (),
    expected: Sequence[str] = (),
) -> Table:
    """Read CSV, TSV or space-separated text (gzipped or not), a workbook, or Parquet.

    The format, encoding, separator, decimal mark and header are found from the content. Where they
    cannot be, a `UsageError` names the argument that settles it, as the config key `data.NAME`.

    Args:
        path: a local file.
        header: whether a row holds the names. By default it is found from the content.
        decimal: the decimal mark, "point" or "comma". By default it is found from the content.
        sheet: a workbook's sheet, by name.
        missing: numbers or words that stand for no value, beside the usual "", "?" and "NA".
        expected: names of columns, which help to tell the header from titles and units.
    """
    require_local("The table", path)
    file = Path(path).expanduser()
    markers = [missing] if isinstance(missing, str | int | float) else missing
    hints = Hints(header, decimal, sheet, markers, expected)
    try:
        return _table(_grid(file, hints), file.name)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(
            f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}."
        ) from error
    except UsageError as error:
        raise UsageError(f"Cannot read {path}: {error}") from error


def is_headerless(table: Table) -> bool:
    return list(table.kinds) == [str(index) for index in range(len(table.kinds))]


def table_files(folder: Path) -> list[Path]:
    return sorted(filter(is_named_as_table, folder.iterdir()))


def is_named_as_table(file: Path) -> bool:
    """Hidden files and Excel's locks are not."""
    return bool(_FILE_NAME.fullmatch(file.name))


def _grid(file: Path, hints: Hints) -> Grid:
    if file.is_dir():
        raise UsageError(
            "it is a folder. Name one file. Parts in Parquet are joined by "
            'pandas.read_parquet(FOLDER).to_parquet("all.parquet").'
        )
    with file.open("rb") as stream:
        magic = stream.read(4)
    if magic == b"PAR1":
        return read_parquet(file, hints)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return read_workbook(file, hints)
    return read_delimited(file, hints)


def _table(grid: Grid, file_name: str) -> Table:
    rows, notes = observations(grid.columns)
    given = [" ".join(name.replace("\ufeff", "").split()) for name in grid.names or ()]
    given += [""] * (len(grid.columns) - len(given))
    facts = [*grid.facts, "no header"] if grid.names is None else grid.facts
    if notes:
        facts.append(f"rows of totals, of notes or without a number, skipped: {notes:,}")
    values: dict[str, np.ndarray] = {}
    kinds, seen = {}, Counter[str]()
    for name in given:
        kind, column = grid.columns.pop(0).settle(rows)  # so that the table is never held twice
        if _UNNAMED.fullmatch(name):
            share = np.mean(pd.notna(column)) if len(column) else 0
            if kind == "empty":
                continue
            if grid.names and (share < 0.5 or (not values and _labels_rows(kind, column))):
                facts.append("an unnamed column of row labels or remarks, skipped")
                continue
            name = str(len(values))
        seen[name] += 1
        if seen[name] > 1:
            name += f" ({seen[name]})"
        values[name], kinds[name] = column, kind
    if not values or not rows.any():
        raise UsageError("it has no rows of data.")
    frame = pd.DataFrame(values, index=np.flatnonzero(rows) + grid.first_row, copy=False)
    size = f"{len(frame):,} rows and {len(values):,} columns"
    hint = sentinel_hint([values[name] for name in kinds if kinds[name] == "number"])
    return Table(frame, kinds, f"Read {size} from {file_name}: {'; '.join(facts)}. {hint}".strip())


def _labels_rows(kind: str, column: np.ndarray) -> bool:
    """The index that pandas and R write, without a name, before the data."""
    return bool(np.all(column % 1 == 0)) if kind == "number" else len(set(column)) == len(column)


def _is_word(cell: str) -> bool:
    return cells.number(cell, ".") is None and not cells.is_gap(cell)
