"""Linear probes: can a feature be read off an activation?"""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..errors import UsageError

_RIDGE = 1e-6  # of the mean variance: enough to ignore dead units and float32 rounding


def linear_probe(activations: ArrayLike, features: ArrayLike, seed: int = 0) -> float:
    """The held-out R² of an affine map from activations to features.

    R² = 1 − Σ(y − ŷ)² / Σ(y − mean y)², pooled over features. The map is fitted by least squares on
    a seeded 80% of the examples and scored on the rest. NaN for constant features.

    Args:
        activations: [example, ...], with 10 examples or more. The other axes are flattened.
        features: what is to be read off them, as [example, ...].
        seed: chooses the examples that are held out.
    """
    x, y = (np.asarray(each, np.float64) for each in (activations, features))
    if len(x) != len(y) or len(x) < 10:
        raise UsageError(f"A probe needs 10 or more rows of each; got {len(x)} and {len(y)}.")
    fit, held = np.split(np.random.default_rng(seed).permutation(len(x)), [len(x) * 4 // 5])
    x, y = ((each - each[fit].mean(axis=0)).reshape(len(each), -1) for each in (x, y))
    gram = x[fit].T @ x[fit]
    ridge = (_RIDGE * np.trace(gram) / len(gram) or 1) * np.eye(len(gram))
    error = np.sum((y[held] - x[held] @ np.linalg.solve(gram + ridge, x[fit].T @ y[fit])) ** 2)
    total = np.sum((y[held] - y[held].mean(axis=0)) ** 2)
    return float(1 - error / total) if np.ptp(y[held], axis=0).any() else math.nan
