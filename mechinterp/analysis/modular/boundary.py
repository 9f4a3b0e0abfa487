"""Where a yes-or-no outcome changes along an axis of a sweep."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Boundary(NamedTuple):
    """The outcome is as likely as not at x = position + slope × covariate."""

    position: float
    slope: float


def fit_boundary(x: ArrayLike, outcome: ArrayLike, covariate: ArrayLike | None = None) -> Boundary:
    """By unpenalised logistic regression of `outcome` on x and the covariate (Zhong et al. 2023).

    NaN if the outcome or x never changes. Without a covariate that varies, the slope is NaN. Where
    x separates the outcomes perfectly, the boundary is some point of the gap between them.
    """
    from sklearn.linear_model import LogisticRegression  # here, since it is slow to import

    columns, labels = [np.asarray(x, np.float64)], np.asarray(outcome, bool)
    if labels.all() or not labels.any() or not np.ptp(columns[0]):
        return Boundary(math.nan, math.nan)
    if covariate is not None and np.ptp(np.asarray(covariate)):
        columns.append(np.asarray(covariate, np.float64))
    with warnings.catch_warnings(action="ignore"):  # a perfect separation never converges
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
        model.fit(np.stack(columns, axis=1), labels)
    along, *across = model.coef_[0]
    if abs(along) < 1e-9:
        return Boundary(math.nan, math.nan)
    slope = -across[0] / along if across else math.nan
    return Boundary(float(-model.intercept_[0] / along), float(slope))
