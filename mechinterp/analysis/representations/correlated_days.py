"""The p-value of a trend over days, when each session resembles the one before.

A subject's values are a line of its own, plus Gaussian noise of its own size. Sessions k places
apart have a correlation of ρᵏ, with one ρ for all subjects.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

LEAST_SESSIONS = 3  # a line through two leaves nothing to judge the noise by

_CORRELATIONS = np.linspace(0, 0.95, 20)

Series = Float[np.ndarray, "draw session"]


class _Subject:
    """What follows from a subject's days, at each of the correlations."""

    def __init__(self, days: Float[np.ndarray, "session"]) -> None:
        places, centred = np.arange(len(days)), days - days.mean()
        covariances = _CORRELATIONS[:, None, None] ** np.abs(places[:, None] - places)
        self.roots = np.linalg.cholesky(covariances)
        self.weights = centred / (centred @ centred)
        self.slope_variances = self.weights @ covariances @ self.weights
        # REML looks only at the contrasts that no line changes (Patterson and Thompson 1971).
        contrasts = np.linalg.svd(np.vander(centred, 2))[0][:, 2:].T
        roots = np.linalg.cholesky(contrasts @ covariances @ contrasts.T)
        self._whitening = np.linalg.solve(roots, contrasts[None])
        self._log_determinants = 2 * np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)

    def fit(self, series: Series) -> Float[np.ndarray, "2 correlation draw"]:
        """The noise's variance, and −2 log restricted likelihood but for a constant."""
        variances = np.array([np.mean((series @ w.T) ** 2, axis=1) for w in self._whitening])
        variances = np.maximum(variances, np.finfo(float).tiny)  # an exact line has none
        deviances = self._whitening.shape[1] * np.log(variances) + self._log_determinants[:, None]
        return np.array([variances, deviances])


def studentized_slope_and_null(
    values: Sequence[np.ndarray], days: Sequence[np.ndarray], draws: int
) -> tuple[float, Float[np.ndarray, "draw"]]:
    """The sum of the subjects' slopes over its standard error, and draws of that without a trend.

    A few days say little of ρ, and mostly understate it. So the draws are made at the largest ρ
    within one standard error of the best, and each is fitted anew. Values are in the days' order.
    """
    subjects, generator = list(map(_Subject, days)), np.random.default_rng(0)
    (found,), variances, deviances = _studentized(subjects, [own[None] for own in values])
    cautious = np.flatnonzero(deviances[:, 0] <= deviances.min() + 1)[-1]
    simulated = [
        np.sqrt(variance) * generator.normal(size=(draws, len(own))) @ subject.roots[cautious].T
        for subject, own, variance in zip(subjects, values, variances[:, cautious, 0], strict=True)
    ]
    return float(found), _studentized(subjects, simulated)[0]


def _studentized(
    subjects: Sequence[_Subject], series: Sequence[Series]
) -> tuple[
    Float[np.ndarray, "draw"],
    Float[np.ndarray, "subject correlation draw"],
    Float[np.ndarray, "correlation draw"],
]:
    """The statistic at the best correlation, and each one's variances and deviance."""
    pairs = list(zip(subjects, series, strict=True))
    variances, by_subject = np.stack([subject.fit(own) for subject, own in pairs], axis=1)
    deviances = by_subject.sum(axis=0)
    squared_errors = np.einsum("scd,sc->cd", variances, [each.slope_variances for each in subjects])
    at_the_best = np.take_along_axis(squared_errors, deviances.argmin(axis=0)[None], axis=0)[0]
    total = sum(own @ subject.weights for subject, own in pairs)
    return total / np.sqrt(at_the_best), variances, deviances
