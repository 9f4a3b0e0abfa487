"""Time and peak memory of `double_descent/table` on a million rows and 50 columns. Linux only.

Usage: python benchmarks/large_table.py
"""

import multiprocessing
import tempfile
from pathlib import Path

from commands import measured_run

ROWS, COLUMNS = 1_000_000, 50


def write(folder: Path) -> None:
    import numpy as np
    import pyarrow
    from pyarrow import csv, parquet

    values = np.random.default_rng(0).normal(size=(COLUMNS, ROWS))
    table = pyarrow.table({f"x{index}": column for index, column in enumerate(values)})
    csv.write_csv(table, folder / "table.csv")
    parquet.write_table(table, folder / "table.parquet")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Elsewhere, since a child's peak memory starts from its parent's.
        (writer := multiprocessing.Process(target=write, args=[Path(folder)])).start()
        writer.join()
        for path in sorted(Path(folder).iterdir()):
            flags = [f"--config.data.path={path}", "--config.data.target=0"]
            seconds, peak = measured_run("double_descent/table", *flags)
            size = path.stat().st_size / 1e6
            print(f"{path.name} ({size:.0f} MB): {seconds:.0f} s, a peak of {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
