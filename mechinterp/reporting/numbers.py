"""Numbers and lists of values, as a reader sees them."""

import json
import math
from collections.abc import Sequence
from typing import Any

_MOST_VALUES = 8


def format_number(value: float) -> str:
    if 100 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 100 else f"{value:.3g}"


def format_estimate(value: float | None, interval: Sequence[float | None] | None = None) -> str:
    """As "0.5 [0.4, 0.6]", leaving out whatever is undefined."""
    if not (text := _if_defined(value)):
        return ""
    ends = [_if_defined(end) for end in interval or ()]
    return f"{text} [{', '.join(ends)}]" if ends and all(ends) else text


def _if_defined(value: float | None) -> str:
    return "" if value is None or math.isnan(value) else format_number(value).replace("-", "−")


def listing(values: list[Any] | None) -> str:
    """The values that a key takes, in a line."""
    if values is None:
        return "no such key"
    is_numeric = all(isinstance(value, int | float) for value in values)
    ordered = sorted(values) if is_numeric else values
    if len(values) > _MOST_VALUES and is_numeric:
        return f"{len(values):,} values from {ordered[0]:,g} to {ordered[-1]:,g}"
    texts = [v if isinstance(v, str) and v else json.dumps(v) for v in ordered[:_MOST_VALUES]]
    more = len(values) - len(texts)
    return f"{', '.join(texts)} and {more:,} more" if more else ", ".join(texts)
