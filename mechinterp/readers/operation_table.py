"""A binary operation of your own, from an array or from a .npy or CSV file."""

import functools
import unicodedata
from os import PathLike
from pathlib import Path

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from ..data.dataset import Dataset
from ..data.operations import all_pairs
from ..errors import UsageError
from .refusals import refusing
from .tables.cells import number
from .tables.rows import Line, read_rows

MAX_ELEMENTS = 3000


def operation_table(
    table: ArrayLike | str | PathLike[str],
    *,
    separate_embeddings: bool = False,
    equals_token: bool = False,
) -> Dataset:
    """Every pair (a, b) of any operation on n elements, labelled `table[a, b]`.

    Args:
        table: an n × n array of whole numbers below n, or the path of a .npy or CSV file. A CSV
            file may name its elements in a header row and a first column; they are numbered in that
            order.
        separate_embeddings: give b its own tokens, b + n.
        equals_token: append one more token, the last of the vocabulary.
    """
    return all_pairs(read_table(table)[0], separate_embeddings, equals_token)


def read_table(
    table: ArrayLike | str | PathLike[str],
) -> tuple[Int[np.ndarray, "a b"], list[str] | None]:
    """The labels, and the elements' names if a header gives them."""
    if not isinstance(table, str | PathLike):
        return _checked(table, "The table"), None
    if (path := Path(table).expanduser()).suffix.lower() != ".npy":
        labels, names = _from_rows(path, _grid(path))
        return _checked(labels, str(path)), names
    with refusing(f"Cannot read {path} as an array of numbers", OSError, ValueError, EOFError):
        return _checked(np.load(path, mmap_mode="r", allow_pickle=False), str(path)), None


def _checked(table: ArrayLike, source: str) -> Int[np.ndarray, "a b"]:
    try:
        array = np.asarray(table)
    except ValueError as error:
        raise UsageError(f"{source} must be square, but its rows differ in length.") from error
    size = len(array) if array.ndim else 0
    if array.shape != (size, size) or not 2 <= size <= MAX_ELEMENTS:
        has_header = array.shape == (size, size - 1)
        raise UsageError(
            f"{source} must be square, of 2 to {MAX_ELEMENTS:,} elements; got shape {array.shape}."
            + (" A header row needs a first column of names too." if has_header else "")
        )
    if array.dtype.kind not in "iuf":
        raise UsageError(
            f"{source} must hold whole numbers; got {array.dtype}. To use names, save it as a CSV "
            "file with a header row and column."
        )
    if len(wrong := np.argwhere(~np.isin(array, np.arange(size)))):
        a, b = wrong[0]
        raise UsageError(
            f"{source} has {array[a, b]:g} at a = {a}, b = {b}, but its {size} elements are "
            f"numbered 0 to {size - 1}. If yours count from 1, subtract 1. In a CSV file, other "
            "names need a header row and column."
        )
    return array.astype(np.int32)


def _grid(path: Path) -> list[Line]:
    """The rows of the table itself, without titles above it and without empty columns."""
    _, rows = read_rows(path, "operation table", has_numbers=False)
    while rows and sum(map(bool, rows[0].cells)) == 1:
        rows = rows[1:]
    if not rows:
        raise UsageError(
            f"{path} holds no table. It needs a row for each a, with a cell for each b."
        )
    used = sorted({i for _, cells in rows for i, cell in enumerate(cells) if cell})
    return [Line(line, [cells[i] for i in used if i < len(cells)]) for line, cells in rows]


def _from_rows(path: Path, rows: list[Line]) -> tuple[list[list[float]], list[str] | None]:
    (_, first), body = rows[0], rows[1:]
    if body and len(first) == len(body[0][1]) - 1:  # R leaves out the header's corner
        first = ["", *first]
    if len(first) == len(body) and not _is_number(first[0]):
        raise UsageError(f"{path} has a header row but no first column of names. Add one.")
    for line, cells in body:
        if len(cells) != len(first):
            raise UsageError(
                f"{path}, line {line}: {len(cells)} cells, where {len(first)} are due."
            )
    if _is_number(first[0]):  # so the corner is an entry, and there are no headers
        return [[_number(path, line, cell) for cell in cells] for line, cells in rows], None
    return _by_names(path, first, body), first[1:]


def _by_names(path: Path, header: list[str], body: list[Line]) -> list[list[float]]:
    why = (
        f"Its corner, {header[0]!r}, is no number, so its first row and column are taken as "
        "headers. If it has none, add them."
    )
    index = {_name(cell): column for column, cell in enumerate(header[1:])}
    by_name = {_name(cells[0]): (line, cells[1:]) for line, cells in body}
    if not len(index) == len(body) == len(header) - 1 or by_name.keys() != index.keys():
        odd = sorted(map(str, by_name.keys() ^ index.keys()))[:5]
        raise UsageError(
            f"{path}: {why} Headers must name the same elements, once each"
            + (f"; only one has {', '.join(odd)}." if odd else ".")
        )
    for line, cells in by_name.values():
        for cell in cells:
            if _name(cell) not in index:
                raise UsageError(f"{path}, line {line}: {cell!r} is not an element. {why}")
    return [[index[_name(cell)] for cell in by_name[name][1]] for name in index]


def _is_number(cell: str) -> bool:
    return isinstance(_name(cell), float)


@functools.lru_cache(4 * MAX_ELEMENTS)
def _name(cell: str) -> str | float:
    """3, 3.0 and 3,0 name the same element. "(12)" is a cycle, and no accountant's −12."""
    value = number(cell, "," if "," in cell else ".")
    if value is None or not np.isfinite(value) or cell.isalpha() or cell.startswith("("):
        return unicodedata.normalize("NFC", cell)
    return value


def _number(path: Path, line: int, cell: str) -> float:
    if isinstance(value := _name(cell), str):
        raise UsageError(f"{path}, line {line}: {cell!r} is not a number.")
    return value
