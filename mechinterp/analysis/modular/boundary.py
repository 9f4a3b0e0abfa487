"""Where a yes-or-no outcome changes along an axis of a sweep."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from ...errors import UsageError

_MOST_STEPS, _MOST_HALVINGS, _TOLERANCE = 100, 20, 1e-8


class Boundary(NamedTuple):
    """The line x = position + slope × covariate, on which an outcome is as likely as not.

    Attributes:
        position: the boundary's x where the covariate is 0, or where there is none.
        slope: how far it moves in x for each unit of the covariate. NaN without one.
    """

    position: float
    slope: float


def fit_boundary(x: ArrayLike, outcome: ArrayLike, covariate: ArrayLike | None = None) -> Boundary:
    """Where a yes-or-no outcome changes along an axis of a sweep.

    The fit is an unpenalised logistic regression on x and the covariate (Zhong et al. 2023).

    NaN if the outcome or x never changes. Without a covariate that varies, the slope is NaN. Where
    x separates the outcomes perfectly, the boundary is some point of the gap between them.

    Args:
        x: each run's value on the axis, such as its attention rate.
        outcome: true or false for each run.
        covariate: a second number for each run, with which the boundary may move.
    """
    columns, labels = [np.asarray(x, np.float64)], np.asarray(outcome, bool)
    if labels.all() or not labels.any() or not np.ptp(columns[0]):
        return Boundary(math.nan, math.nan)
    if covariate is not None and np.ptp(np.asarray(covariate)):
        columns.append(np.asarray(covariate, np.float64))
    if not np.isfinite(inputs := np.stack(columns, axis=1)).all():
        raise UsageError("A boundary needs finite values of x and of the covariate.")
    means, spreads = inputs.mean(axis=0), inputs.std(axis=0)  # so that units do not matter
    intercept, along, *across = _logistic_regression((inputs - means) / spreads, labels)
    if abs(along) < 1e-9:
        return Boundary(math.nan, math.nan)
    at_the_mean = means[0] - spreads[0] * intercept / along
    if not across:
        return Boundary(float(at_the_mean), math.nan)
    slope = -across[0] / along * spreads[0] / spreads[1]
    return Boundary(float(at_the_mean - slope * means[1]), float(slope))


def _logistic_regression(
    inputs: Float[np.ndarray, "row column"], labels: Bool[np.ndarray, "row"]
) -> Float[np.ndarray, "column+1"]:
    """The intercept and the weights, by Newton's method.

    A bootstrap calls this hundreds of times, and scikit-learn's checks cost more than its fit.
    """
    signed = np.where(labels, 1.0, -1.0)[:, None] * np.column_stack([np.ones(len(inputs)), inputs])
    weights, losses = np.zeros(signed.shape[1]), np.full(len(labels), math.log(2))
    for _ in range(_MOST_STEPS):
        right, wrong = np.exp(-losses), -np.expm1(-losses)  # each row's probabilities
        gradient = -signed.T @ wrong / len(labels)
        hessian = (signed.T * (right * wrong)) @ signed / len(labels)
        step = np.linalg.lstsq(hessian, -gradient)[0]
        before = losses.sum()
        for _ in range(_MOST_HALVINGS):
            losses = np.logaddexp(0, -signed @ (weights + step))
            if losses.sum() <= before * (1 + 1e-14):
                break
            step /= 2
        weights += step
        if -gradient @ step / 2 <= _TOLERANCE:  # the loss that this step was expected to save
            break
    return weights
