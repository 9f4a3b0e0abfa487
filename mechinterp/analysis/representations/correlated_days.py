"""The p-value of a trend over days, when each session resembles the one before.

A subject's values are a line of its own, plus Gaussian noise of its own size. A share s of that
noise is AR(1), as a slow turnover of neurons gives, and the rest is white, as a finite number of
trials gives. So sessions k places apart have a correlation of sρᵏ. All subjects share s and ρ.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

LEAST_SESSIONS = 3  # a line through two leaves nothing to judge the noise by

# The noise models (s, ρ) that are fitted. Over a few weeks, a slower or fainter one is a line.
_NOISES = [(1.0, 0.0)] + [(s, rho / 10) for rho in range(1, 10) for s in (1.0, 0.75, 0.5)]

Series = Float[np.ndarray, "draw session"]


class _Subject:
    """What follows from a subject's days, under each of the noise models."""

    def __init__(self, days: Float[np.ndarray, "session"]) -> None:
        places, centred = np.arange(len(days)), days - days.mean()
        lags = np.abs(places[:, None] - places)
        covariances = np.array([np.where(lags == 0, 1, s * rho**lags) for s, rho in _NOISES])
        self.roots = np.linalg.cholesky(covariances)
        self.weights = centred / (centred @ centred)
        self.slope_variances = self.weights @ covariances @ self.weights
        # REML looks only at the contrasts that no line changes (Patterson and Thompson 1971).
        contrasts = np.linalg.svd(np.vander(centred, 2))[0][:, 2:].T
        roots = np.linalg.cholesky(contrasts @ covariances @ contrasts.T)
        self._whitening = np.linalg.solve(roots, contrasts[None])
        self._log_determinants = 2 * np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)

    def fit(self, series: Series) -> Float[np.ndarray, "2 noise draw"]:
        """The noise's variance, and −2 log restricted likelihood but for a constant."""
        variances = np.array([np.mean((series @ w.T) ** 2, axis=1) for w in self._whitening])
        variances = np.maximum(variances, np.finfo(float).tiny)  # an exact line has none
        deviances = self._whitening.shape[1] * np.log(variances) + self._log_determinants[:, None]
        return np.array([variances, deviances])


def studentized_slope_and_null(
    values: Sequence[np.ndarray], days: Sequence[np.ndarray], draws: int
) -> tuple[float, Float[np.ndarray, "draw"]]:
    """The sum of the subjects' slopes over its standard error, and draws of that without a trend.

    A few days say little of the noise, and mostly understate its memory. So of the models within
    one standard error of the best, the draws come from the one under which slopes vary most, and
    each draw is fitted anew. Values are in the days' order.
    """
    subjects, generator = list(map(_Subject, days)), np.random.default_rng(0)
    observed = [own[None] for own in values]
    (found,), variances, deviances, squared_errors = _studentized(subjects, observed)
    is_plausible = deviances <= deviances.min() + 1
    cautious = np.where(is_plausible, squared_errors, -1).argmax()
    simulated = [
        np.sqrt(variance) * generator.normal(size=(draws, len(own))) @ subject.roots[cautious].T
        for subject, own, variance in zip(subjects, values, variances[:, cautious, 0], strict=True)
    ]
    return float(found), _studentized(subjects, simulated)[0]


def _studentized(
    subjects: Sequence[_Subject], series: Sequence[Series]
) -> tuple[
    Float[np.ndarray, "draw"],
    Float[np.ndarray, "subject noise draw"],
    Float[np.ndarray, "noise draw"],
    Float[np.ndarray, "noise draw"],
]:
    """The statistic under the best noise model; each one's variances, deviance, squared error."""
    pairs = list(zip(subjects, series, strict=True))
    variances, by_subject = np.stack([subject.fit(own) for subject, own in pairs], axis=1)
    deviances = by_subject.sum(axis=0)
    squared_errors = np.einsum("snd,sn->nd", variances, [each.slope_variances for each in subjects])
    at_the_best = np.take_along_axis(squared_errors, deviances.argmin(axis=0)[None], axis=0)[0]
    total = sum(own @ subject.weights for subject, own in pairs)
    return total / np.sqrt(at_the_best), variances, deviances, squared_errors
