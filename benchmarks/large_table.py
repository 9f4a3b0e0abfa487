"""Time and peak memory of `double_descent/table` on a million rows and 50 columns."""

import tempfile
from pathlib import Path

from .processes import apart, command

ROWS, COLUMNS = 1_000_000, 50


def write(folder: Path) -> None:
    import numpy as np
    import pyarrow
    from pyarrow import csv, parquet

    values = np.random.default_rng(0).normal(size=(COLUMNS, ROWS))
    table = pyarrow.table({f"x{index}": column for index, column in enumerate(values)})
    csv.write_csv(table, folder / "table.csv")
    parquet.write_table(table, folder / "table.parquet")


def tables(options, machine):
    with tempfile.TemporaryDirectory() as folder:
        apart(
            "large_table", "write", Path(folder)
        )  # a child's peak memory starts from its parent's
        rows = []
        for path in sorted(Path(folder).iterdir()):
            flags = [f"--config.data.path={path}", "--config.data.target=0", f"--out={path}.out"]
            seconds, peak = command("run", "double_descent/table", *flags)
            size = path.stat().st_size
            rows.append(
                {"file": path.name, "MB": size / 1e6, "seconds": seconds, "peak GB": peak / 1e9}
            )
    yield f"double_descent/table on {ROWS:,} rows of {COLUMNS} columns", rows
