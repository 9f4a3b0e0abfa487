"""Spreadsheets: xlsx, and the xls and ods that the same engine reads."""

import zipfile
from collections.abc import Hashable
from pathlib import Path

import pandas as pd

from ...errors import UsageError, unknown_name
from . import cells
from .columns import Column
from .grid import Grid
from .layout import SAMPLE_ROWS, Hints, find_layout, require_size, simplified
from .marks import decimal_marks

_MAX_BYTES = 300_000_000  # unpacked: a whole sheet is held as Python objects


def read_workbook(path: Path, hints: Hints) -> Grid:
    sheets = _sheets(path)
    name = _chosen(sheets, hints)
    sheet = sheets[name]
    require_size(*sheet.shape)
    sample = _sample(sheet)
    rows = sample.to_numpy().tolist()
    layout = find_layout(rows, hints)
    if layout.start == len(rows):
        raise UsageError("it has no rows of data.")
    marks = decimal_marks(rows[layout.start :], hints)
    start = int(sample.index[layout.start])
    columns = [
        Column.parse(sheet.iloc[start:, place], mark, hints.missing)
        for place, mark in enumerate(marks)
    ]
    names = None if layout.header is None else [str(cell) for cell in rows[layout.header]]
    facts = [f"the sheet {name!r}"]
    if others := ", ".join(repr(other) for other in sheets if other != name):
        facts.append(f"not {others} (choose with data.sheet)")
    if titles := layout.start - (names is not None):
        facts.append(f"other rows above the data, skipped: {titles}")
    return Grid(names, columns, start + 1, facts)


def _sheets(path: Path) -> dict[Hashable, pd.DataFrame]:
    """Those that are not empty."""
    from python_calamine import CalamineError

    try:
        size = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if not {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
                    raise UsageError("it is a zip archive. Unpack it, and name the table inside.")
                size = sum(member.file_size for member in archive.infolist())
        if size > _MAX_BYTES:
            raise UsageError(
                f"it unpacks to over the limit of {_MAX_BYTES // 10**6} MB for a workbook. "
                "Save it as CSV or Parquet."
            )
        with path.open("rb") as file:  # so that the content decides the format, not the suffix
            sheets = pd.read_excel(
                file, None, header=None, dtype=object, na_filter=False, engine="calamine"
            )
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UsageError(f"the workbook is damaged or has a password ({error}).") from error
    if filled := {name: sheet for name, sheet in sheets.items() if len(_sample(sheet))}:
        return dict[Hashable, pd.DataFrame](filled.items())
    raise UsageError("it is empty.")


def _chosen(sheets: dict[Hashable, pd.DataFrame], hints: Hints) -> Hashable:
    """The sheet asked for, or else the first with the most numbers under expected names."""
    if hints.sheet:
        for name in sheets:
            if simplified(name) == simplified(hints.sheet):
                return name
        raise unknown_name("sheet", hints.sheet, map(str, sheets))

    def merit(name: Hashable) -> tuple[bool, int]:
        rows = _sample(sheets[name]).to_numpy().tolist()
        header = find_layout(rows, hints).header
        count = sum(cells.kind(cell) == "number" for row in rows for cell in row)
        return count > 0 and header is not None and hints.is_met_by(rows[header]), count

    return max(sheets, key=merit)


def _sample(sheet: pd.DataFrame) -> pd.DataFrame:
    head = sheet.head(SAMPLE_ROWS)
    return head[head.map(lambda cell: bool(str(cell).strip())).any(axis=1)]
