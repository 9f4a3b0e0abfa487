"""Singular values of Gaussian samples: a cloud in three dimensions, and large matrices."""

from __future__ import annotations

import numpy as np
from jaxtyping import Float
from scipy import integrate

import mechinterp as mi

COVARIANCE = np.array([[23.0, 9, 4], [9, 6, 2], [4, 2, 5]])
CLOUD_SIZES = np.array([*range(1, 11), 25, 100])
CLOUD_POINTS = 1500
EDGES = np.linspace(0, 5, 101)


def cloud(seed: int) -> Float[np.ndarray, "point 3"]:
    normal = np.random.RandomState(seed).standard_normal((CLOUD_POINTS, 3))
    return np.asarray(normal @ np.linalg.cholesky(COVARIANCE).T)


def cloud_modes(seed: int) -> dict[str, object]:
    """σ_r²/N and v_r of the cloud's first N points, uncentred."""
    points = cloud(seed)[: CLOUD_SIZES.max()]
    fit = mi.analysis.LeastSquares(
        points * (np.arange(len(points)) < CLOUD_SIZES[:, None])[..., None]
    )
    return {
        "threshold": 3,
        "sizes": CLOUD_SIZES,
        "smallest_singular_value": fit.last_mode[0],
        "variances": fit.singular_values**2 / CLOUD_SIZES[:, None],
        "directions": fit.right.astype(np.float32),
    }


def gaussian_eigenvalues(seed: int, rows: int, columns: int) -> dict[str, object]:
    """The non-zero eigenvalues of XᵀX / max(N, D): a histogram, and the distance from the law."""
    matrix = np.random.default_rng(seed).standard_normal((rows, columns))
    values = np.sort(np.linalg.svdvals(matrix) ** 2) / max(rows, columns)
    return {
        "eigenvalue_counts": np.histogram(values, EDGES)[0].astype(np.int32),
        "smallest_eigenvalue": values[0],
        "law_distance": law_distance(values, min(rows, columns) / max(rows, columns)),
    }


def law_distance(values: Float[np.ndarray, "value"], ratio: float) -> float:
    """Kolmogorov's: the largest gap between the sorted values' distribution and the law's."""
    law, steps = marchenko_pastur(values, ratio), np.arange(len(values) + 1) / len(values)
    return float(max(np.max(steps[1:] - law), np.max(law - steps[:-1])))


def marchenko_pastur(values: Float[np.ndarray, "value"], ratio: float) -> np.ndarray:
    """The distribution function of the density √((b − t)(t − a)) / (2πγt), for γ = ratio ≤ 1.

    Its support runs from a = (1 − √γ)² to b = (1 + √γ)² (Marchenko and Pastur 1967).
    """
    # With t = 1 + γ − 2√γ cos θ the integrand is smooth, even where the support reaches 0.
    angles = np.linspace(1e-6, np.pi, 2000)
    eigenvalues = 1 + ratio - 2 * np.sqrt(ratio) * np.cos(angles)
    density = 2 * np.sin(angles) ** 2 / (np.pi * eigenvalues)
    shares = integrate.cumulative_trapezoid(density, angles, initial=0)
    inside = np.clip((1 + ratio - values) / (2 * np.sqrt(ratio)), -1, 1)
    return np.asarray(np.interp(np.arccos(inside), angles, shares))
