"""The attention rate at which Pizzas give way to Clocks, with intervals over seeds."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi

from .selection import IRRELEVANCE, SYMMETRICITY, pizza_labels
from .settings import ATTENTION_RATE, WIDTH

if TYPE_CHECKING:
    import pandas as pd

BASE_WIDTH = 32
# Fitted to the circular runs of the authors' tables, as the tests do: at width 128; at all widths.
AUTHORS_AT_128 = {SYMMETRICITY: 0.516, IRRELEVANCE: 0.591}
AUTHORS_SOLVED_AT_128 = {SYMMETRICITY: 0.570, IRRELEVANCE: 0.502}  # circular or not
AUTHORS_LINE = {SYMMETRICITY: (0.254, 0.155), IRRELEVANCE: (0.467, 0.085)}
# The 10th, 50th and 90th percentiles of their 2,377 solved runs there, in each tenth of the rates.
AUTHORS_BY_TENTH = {
    SYMMETRICITY: (
        (0.991, 0.990, 0.990, 0.990, 0.992, 0.876, 0.666, 0.544, 0.458, 0.325),
        (0.993, 0.992, 0.992, 0.992, 0.993, 0.991, 0.871, 0.722, 0.615, 0.483),
        (0.995, 0.994, 0.994, 0.994, 0.994, 0.994, 0.989, 0.878, 0.755, 0.611),
    ),
    IRRELEVANCE: (
        (0.168, 0.166, 0.165, 0.178, 0.210, 0.267, 0.439, 0.593, 0.697, 0.749),
        (0.358, 0.333, 0.374, 0.332, 0.339, 0.445, 0.621, 0.698, 0.775, 0.853),
        (0.762, 0.724, 0.750, 0.731, 0.723, 0.732, 0.777, 0.813, 0.865, 0.932),
    ),
}

_RESAMPLES = 400


def position(table: pd.DataFrame, metric: str) -> mi.analysis.Estimate:
    """The boundary of one metric's label: at width 32, or at the width that all runs share."""
    found = _estimate(_rows(table, metric), "position")
    # Where the rate separates the labels, resamples agree, but the boundary is anywhere in the gap.
    rates, is_pizza = table[ATTENTION_RATE], pizza_labels(table)[metric]
    last_pizza, first_clock = rates[is_pizza].max(), rates[~is_pizza].min()
    if table[WIDTH].nunique() == 1 and last_pizza < first_clock:
        return found._replace(low=min(found.low, last_pizza), high=max(found.high, first_clock))
    return found


def slope(table: pd.DataFrame, metric: str) -> mi.analysis.Estimate:
    """How far the boundary moves when the width doubles."""
    return _estimate(_rows(table, metric), "slope")


def _rows(table: pd.DataFrame, metric: str) -> tuple[tuple[float, ...], ...]:
    table = table.dropna(subset=metric)
    doublings = np.log2(table[WIDTH] / BASE_WIDTH)
    return tuple(
        zip(
            table["seed"],
            table[ATTENTION_RATE],
            pizza_labels(table)[metric],
            doublings,
            strict=True,
        )
    )


def _estimate(rows: tuple[tuple[float, ...], ...], part: str) -> mi.analysis.Estimate:
    array = np.reshape(rows, (-1, 4))

    def fitted(sample: np.ndarray) -> float:
        return float(getattr(_fit(sample.tobytes()), part))

    return mi.analysis.bootstrap_over_seeds(array[:, 1:], array[:, 0], fitted, _RESAMPLES)


@functools.lru_cache(maxsize=8 * _RESAMPLES)  # the summary, a claim and a figure each ask
def _fit(sample: bytes) -> mi.analysis.Boundary:
    return mi.analysis.fit_boundary(*np.frombuffer(sample).reshape(-1, 3).T)
