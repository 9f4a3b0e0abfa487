"""A group from its name, or from a table of your own."""

import functools
import math
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..data.groups.families import table_of, tidy_name
from ..data.groups.group import Group
from ..data.groups.tables import require_group
from ..errors import UsageError
from .operation_table import read_table


def group(source: str | PathLike[str] | ArrayLike) -> Group:
    """A finite group of up to 3,000 elements, with its irreps and subgroups.

    Args:
        source: a name: C113, D59 (of order 118), S5, A5, Q8, or a product such as "C2xS3". Or a
            table as `operation_table` takes it, which is refused if it is no group.

    Example:
        >>> group = mi.group("S3")
        >>> group.order, [irrep.dimension for irrep in group.irreps], len(group.subgroups)
        (6, [1, 1, 2], 6)
        >>> group.dataset().inputs.shape
        (36, 2)
    """
    if isinstance(source, str) and not Path(source).suffix:
        return _named(tidy_name(source))
    table, names = read_table(source)
    if names:
        require_group(table, names)
    elif isinstance(source, str | PathLike) and np.array_equal(table[0, 1:], table[1, 1:]):
        raise UsageError(f"{source} repeats its first row. If that is a header, empty its corner.")
    return _of_table(table.tobytes())


# A group keeps its irreps and subgroups, which a measure asks for at every run.
@functools.lru_cache(16)
def _named(name: str) -> Group:
    return Group(table_of(name), name)


@functools.lru_cache(16)
def _of_table(labels: bytes) -> Group:
    products = np.frombuffer(labels, np.int32)
    return Group(products.reshape(math.isqrt(len(products)), -1))
