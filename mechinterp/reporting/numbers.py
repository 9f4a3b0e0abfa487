"""Numbers as a reader sees them."""

import math
from collections.abc import Sequence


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
