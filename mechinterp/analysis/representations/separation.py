"""How far apart two classes are in a representation: a hidden layer's, or recorded neurons'.

`activity` has a row for each trial or example, and `labels` is true for the first class. δ is the
first class's mean minus the second's, and Σ is the pooled covariance within classes (divisor
N − 2). The measures are those of Kumar et al. (2025), where the paper defines them.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Real, Shaped
from numpy.typing import ArrayLike
from scipy import linalg

from ...errors import UsageError

# As text, since jaxtyping cannot evaluate NumPy's ArrayLike from version 2.5 on.
Activity: TypeAlias = "Real[ArrayLike, 'trial unit']"
Labels: TypeAlias = "Shaped[ArrayLike, 'trial']"


class Similarity(NamedTuple):
    """How alike trials are within and across two classes, as `similarity` finds.

    Attributes:
        between: the mean dot product of a trial of each class.
        within_first: that of two different trials of the first class.
        within_second: that of two different trials of the second class.
        cosine: the mean cosine between a trial of each class.
    """

    between: float
    within_first: float
    within_second: float
    cosine: float


class Fisher(NamedTuple):
    """The separation of two classes along the best direction, from `fisher_discriminant`.

    Attributes:
        biased: M² = δᵀΣ⁻¹δ.
        unbiased: M²(N − D − 3)/(N − 2) − D(1/N₊ + 1/N₋), for D units and N trials. NaN unless N > D
            + 3.
    """

    biased: float
    unbiased: float


def two_classes(
    activity: Activity, labels: Labels, least: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Both as arrays, checked to have at least this many trials in each class."""
    values, first = np.asarray(activity, np.float64), np.asarray(labels)
    if values.ndim != 2 or first.shape != values.shape[:1] or not np.isfinite(values).all():
        raise UsageError("The activity must be finite, as trials by units, with a label a trial.")
    if not np.isin(first, (0, 1)).all():
        raise UsageError("The labels must be true for the first class and false for the second.")
    if min(first.sum(), len(first) - first.sum()) < least:
        raise UsageError(f"Each class needs at least {least} trials.")
    return values, first.astype(bool)


def zscore(
    activity: Activity, reference: Activity | None = None
) -> Float[np.ndarray, "trial kept"]:
    """Standardise each unit, by its mean and its deviation with divisor N − 1.

    Args:
        activity: [trial, unit].
        reference: the trials that give the means and deviations. Units that are constant in it are
            dropped. By default `activity` itself.
    """
    values = np.asarray(activity, np.float64)
    basis = values if reference is None else np.asarray(reference, np.float64)
    varies = np.ptp(basis, axis=0) > 0
    basis = basis[:, varies]
    return np.asarray((values[:, varies] - basis.mean(axis=0)) / basis.std(axis=0, ddof=1))


def similarity(activity: Activity, labels: Labels) -> Similarity:
    """The mean dot products of trials, within and across two classes.

    S_AB is the mean of z_i·z_j over i in A and j ≠ i in B. δ is the difference of the class means.

    On z-scores, `between` is −p(1 − p)‖δ‖² for a first class of share p. So it is never positive,
    and grows with the number of units. Trials that are all zero have no cosine, and are skipped.

    Args:
        activity: z, as [trial, unit]. It is not standardised here.
        labels: for each trial, true for the first class and false for the second.
    """
    values, first = two_classes(activity, labels)

    def within(rows: np.ndarray) -> float:
        pairs = len(rows) * (len(rows) - 1) or math.nan
        return float((np.sum(rows.sum(axis=0) ** 2) - np.sum(rows**2)) / pairs)

    def direction(rows: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(rows, axis=1)
        units = rows[lengths > 0] / lengths[lengths > 0, None]
        return np.asarray(units.sum(axis=0) / (len(units) or math.nan))

    a, b = values[first], values[~first]
    between, cosine = a.mean(axis=0) @ b.mean(axis=0), direction(a) @ direction(b)
    return Similarity(float(between), within(a), within(b), float(cosine))


def fisher_discriminant(activity: Activity, labels: Labels) -> Fisher:
    """The squared Mahalanobis distance between two classes, M² = δᵀΣ⁻¹δ.

    δ is the first class's mean minus the second's, and Σ is the pooled covariance within classes
    (divisor N − 2). Where units are dependent, their number D is the rank of Σ.

    M² is infinite if the classes differ along a direction in which neither varies, as they do once
    there are as many units as trials.

    Args:
        activity: [trial, unit].
        labels: for each trial, true for the first class and false for the second.
    """
    values, first = two_classes(activity, labels)
    difference, centred = _contrast(values, first)
    count, freedom = len(values), max(len(values) - 2, 1)
    if not difference.size:
        return Fisher(math.nan, math.nan)
    _, deviations, directions = linalg.svd(centred / math.sqrt(freedom), full_matrices=False)
    rank = int(np.sum(deviations > 1e-7 * deviations[0]))
    along = directions[:rank] @ difference
    is_outside = along @ along < (1 - 1e-9) * (difference @ difference)
    best = math.inf if is_outside else float(np.sum((along / deviations[:rank]) ** 2))
    chance = rank * (1 / first.sum() + 1 / (~first).sum())
    spare = count - rank - 3
    return Fisher(best, float(best * spare / freedom - chance) if spare > 0 else math.nan)


def fisher_ratio(activity: Activity, labels: Labels) -> float:
    """The separation of two classes along the line between their means.

    It is J(w) = (w·δ)² / wᵀΣw at w = δ, with δ and Σ as in `fisher_discriminant`. It needs no
    inverse, and a class may be one point.

    Args:
        activity: [trial, unit].
        labels: for each trial, true for the first class and false for the second.
    """
    values, first = two_classes(activity, labels)
    difference, centred = _contrast(values, first)
    spread = np.sum((centred @ difference) ** 2) / max(len(values) - 2, 1)
    return float((difference @ difference) ** 2 / spread) if spread else math.nan


def principal_components(
    activity: Activity, labels: Labels, count: int = 2
) -> tuple[Float[np.ndarray, "trial component"], Float[np.ndarray, "component"]]:
    """The leading principal components of activity, signed so that the first class lies higher.

    Args:
        activity: [trial, unit].
        labels: for each trial, true for the first class and false for the second. They choose only
            the signs.
        count: how many components to give.

    Returns:
        The scores, as [trial, component], and each component's share of the variance.
    """
    from sklearn.decomposition import PCA

    values, first = two_classes(activity, labels)
    if min(values.shape) < count:
        raise UsageError(f"{count} components take as many trials and units; got {values.shape}.")
    pca = PCA(count, svd_solver="full").fit(values)
    signs = np.where(pca.components_ @ _contrast(values, first)[0] < 0, -1, 1)
    return pca.transform(values) * signs, pca.explained_variance_ratio_


def _contrast(values: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """δ, and each trial less its class's mean."""
    means = values[first].mean(axis=0), values[~first].mean(axis=0)
    return means[0] - means[1], values - np.where(first[:, None], *means)
