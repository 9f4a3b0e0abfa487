"""Notice a number, such as −200 or 9999, that a table writes where it has no value."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

_LEAST_OTHER_VALUES = 5  # with fewer, the column may hold codes or small counts


def sentinel_hint(columns: Sequence[Float[np.ndarray, "row"]]) -> str:
    """A sentence, or nothing. The values are left alone, since only the user can know."""
    found = Counter(value for column in columns for value in _far_and_repeated(column))
    for value, count in found.most_common():
        if count > 1 or re.fullmatch(r"-?999+(\.9+)?", f"{value:.15g}"):
            holding = sum(value in column for column in columns)
            where = "every column" if holding == len(columns) else f"{holding} of the columns"
            return (
                f"The value {value:.15g} recurs in {where} of numbers, far from the others. "
                f"If it means no value, set data.missing={value:.15g}."
            )
    return ""


def _far_and_repeated(column: Float[np.ndarray, "row"]) -> Iterator[float]:
    for end in (np.nanmin(column), np.nanmax(column)):
        if end != 0 and np.isfinite(end) and np.count_nonzero(column == end) > 1:
            others = np.unique(column[np.isfinite(column) & (column != end)])
            has_range = len(others) >= _LEAST_OTHER_VALUES
            if has_range and np.abs(others - end).min() > np.ptp(others) / 2:
                yield float(end)
