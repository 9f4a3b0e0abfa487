"""Regression of y = 2x + cos 25x, without noise, on Legendre polynomials of degrees 1 to P."""

from __future__ import annotations

import numpy as np
from jaxtyping import Float
from numpy.polynomial import legendre

import mechinterp as mi

DEGREES = (*range(1, 26), 30, 40, 50, 100, 200)
TEST_POINTS = np.linspace(-1, 1, 1000)
MAX_POINTS = 150

Points = Float[np.ndarray, "point"]


def truth(x: Points) -> Points:
    return np.asarray(2 * x + np.cos(25 * x))


def features(x: Points, degree: int) -> Float[np.ndarray, "point feature"]:
    """Each is 1 at x = 1, and there is no constant."""
    return np.asarray(legendre.legvander(x, degree)[:, 1:])


def fit(x: Points, degree: int) -> tuple[Float[np.ndarray, "feature"], float, float]:
    """The weights, and the training and test errors."""
    weights = mi.analysis.LeastSquares(features(x, degree)).weights(truth(x))
    train, test = (np.mean((predict(at, weights) - truth(at)) ** 2) for at in (x, TEST_POINTS))
    return weights, float(train), float(test)


def predict(x: Points, weights: Float[np.ndarray, "feature"]) -> Points:
    return np.asarray(legendre.legval(x, [0, *weights]))


def repeat(run: mi.Run) -> dict[str, object]:
    """As in the paper, the training points are drawn afresh for each degree."""
    count = run.config.task.train_size
    degrees = sorted({*DEGREES, count})
    points = np.random.default_rng(run.seed).uniform(-1, 1, (len(degrees), count))
    weights, train, test = zip(*map(fit, points, degrees), strict=True)
    shown = [
        degrees.index(degree) for degree in (1, count, min(2 * count, 30), 200) if degree in degrees
    ]
    return {
        "threshold": count,
        "sizes": np.array(degrees),
        "train_mse": np.array(train),
        "test_mse": np.array(test),
        "test_mse_at_threshold": test[degrees.index(count)],
        "example_degrees": np.array(degrees)[shown],
        "example_points": points[shown],
        "example_weights": np.concatenate([weights[index] for index in shown]),
    }
