"""Rival laws for the number of clusters K against the modulus n. Rows are (n, K), one a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Rows = Float[np.ndarray, "run 2"]

LAWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "logarithmic": np.log,
    "square_root": np.sqrt,
    "linear": np.positive,
    "constant": np.zeros_like,
}

# Of the mean count on ln n, by a third party's report of the paper's figure.
REPORTED_SLOPES = {"mlp": 0.73, "pizza": 1.19, "clock": 1.17}


class Fit(NamedTuple):
    """K = intercept + slope · law(n). The error is the root of the mean squared residual."""

    intercept: float
    slope: float
    r_squared: float
    error: float


def fit(law: str, rows: Rows) -> Fit:
    """By least squares on the mean K at each modulus, as in the paper. NaN below three moduli."""
    moduli, group = np.unique(rows[:, 0], return_inverse=True)
    if len(moduli) < 3:
        return Fit(*[np.nan] * 4)
    means = np.bincount(group, rows[:, 1]) / np.bincount(group)
    basis = np.column_stack([np.ones(len(moduli)), LAWS[law](moduli)])
    coefficients = np.linalg.lstsq(basis, means)[0]
    squared = np.mean((means - basis @ coefficients) ** 2)
    intercept, slope = coefficients
    return Fit(intercept, slope, 1 - squared / (means.var() or np.nan), np.sqrt(squared))


def log_slope(rows: Rows) -> float:
    return fit("logarithmic", rows).slope
