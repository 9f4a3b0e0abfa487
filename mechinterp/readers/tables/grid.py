"""What each format's reader hands over."""

from dataclasses import dataclass

from .columns import Column


@dataclass
class Grid:
    """`names` is None without a header. `first_row` is the file's number for the first row."""

    names: list[str] | None
    columns: list[Column]
    first_row: int
    facts: list[str]
    """How the file was read, as phrases."""
