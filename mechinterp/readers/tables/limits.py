"""How large a table may be, once it is expanded."""

from ...errors import UsageError
from ...machine import format_bytes

MAX_COLUMNS = 2000
MAX_CELLS = 100_000_000
MAX_BYTES = 2_500_000_000
MAX_TEXT_BYTES = 1_000_000_000


def require_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UsageError(f"it has {columns:,} columns, over the limit of {MAX_COLUMNS:,}.")
    require_cells(rows * columns)


def require_cells(cells: int, limit: int = MAX_CELLS) -> None:
    if cells > limit:
        raise UsageError(
            f"it has some {cells:,} cells, over the limit of {limit:,}. Save a random sample of "
            "its rows."
        )


def require_bytes(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise UsageError(
            f"its content is over the limit of {format_bytes(limit)} for {what}. Save a part of "
            "it, as CSV or Parquet."
        )
