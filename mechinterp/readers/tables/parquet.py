"""Parquet files, a column at a time."""

from pathlib import Path

from ...errors import UsageError
from .columns import Column
from .grid import Grid
from .layout import SAMPLE_ROWS, Hints, require_size
from .marks import decimal_marks


def read_parquet(path: Path, hints: Hints) -> Grid:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(path)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        names.sort(key=lambda name: name not in index)  # pandas stores it last, and shows it first
        require_size(file.metadata.num_rows, len(names))
        if not (file.metadata.num_rows and names):
            raise UsageError("it has no rows of data.")
        columns = []
        for name in names:
            stored = file.read([name]).column(0)
            raw = stored.to_pandas()
            raw = raw.map(str, na_action="ignore") if pyarrow.types.is_nested(stored.type) else raw
            sample = [[cell] for cell in raw.head(SAMPLE_ROWS)]
            (mark,) = decimal_marks(sample, hints)
            columns.append(Column.parse(raw, mark, hints.missing))
    except pyarrow.ArrowException as error:
        raise UsageError(f"the Parquet file is damaged ({error}).") from error
    return Grid(names, columns, 1, ["Parquet"])
