"""Linear classifiers on a representation: cross-validated LDA, and an SVM's margins."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ...errors import Bounds, require_integer
from .separation import Activity, Labels, two_classes, zscore

_SHRINKAGE_WHEN_CROWDED = 0.1
_LEAST_SHRINKAGE = 1e-9  # or a unit that is constant within each class would be ignored
_SHORTEST_NORMAL = 1e-4
_MOST_ITERATIONS = 2_000_000


class Decoding(NamedTuple):
    """A decoder's held-out accuracies, as `decode` finds them.

    Attributes:
        accuracy: the mean of the two classes' accuracies.
        first_accuracy: that on the first class alone.
        probe_accuracy: the share of probes given to the second class, or NaN without probes. A
            decoder that gives everything to it scores 1, so read this beside `first_accuracy`.
    """

    accuracy: float
    first_accuracy: float
    probe_accuracy: float


def decode(
    activity: Activity,
    labels: Labels,
    probes: Activity | None = None,
    *,
    folds: int = 10,
    shrinkage: float | None = None,
    seed: int = 0,
) -> Decoding:
    """The cross-validated accuracy of linear discriminant analysis on two classes.

    It gives the first class if w·(z − (μ₊ + μ₋)/2) > 0, for w = Σ⁻¹δ, with δ and Σ as in
    `fisher_discriminant`. Units are z-scored on the training folds alone.

    Args:
        activity: [trial, unit], with D units.
        labels: for each trial, true for the first class and false for the second.
        probes: more trials, as [trial, unit], which are classified but are in no fit.
        folds: the number of stratified folds. Each class needs as many trials, and at least 4.
        shrinkage: λ in (1 − λ)Σ + λ(tr Σ / D)I. By default it is 0.1 if D is over half the training
            trials, else 0.
        seed: chooses the folds.
    """
    require_integer("folds", folds, 2)
    values, first = two_classes(activity, labels, least=max(folds, 4))
    if shrinkage is None:
        shrinkage = _SHRINKAGE_WHEN_CROWDED * (2 * values.shape[1] > len(values) * (1 - 1 / folds))
    Bounds(0, 1).check("shrinkage", shrinkage)
    everything = values if probes is None else np.vstack([values, np.asarray(probes)])
    called_first, probe_shares = np.zeros(len(values), bool), []
    for train, test in _folds(first, folds, seed):
        z, scores = zscore(everything, values[train]), np.zeros(len(everything))
        if z.size:
            normal, midpoint = _lda(z[train], first[train], max(shrinkage, _LEAST_SHRINKAGE))
            scores = (z - midpoint) @ normal  # with no pull of the priors
        called_first[test] = scores[test] > 0
        probe_shares += list(scores[len(values) :] <= 0)
    hits, rejections = float(called_first[first].mean()), float(1 - called_first[~first].mean())
    on_probes = float(np.mean(probe_shares)) if probe_shares else math.nan
    return Decoding((hits + rejections) / 2, hits, on_probes)


def _lda(z: np.ndarray, first: np.ndarray, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    """w and the classes' midpoint. scikit-learn's checks would cost twenty times this fit."""
    means = np.array([z[~first].mean(axis=0), z[first].mean(axis=0)])
    centred = z - means[first.astype(int)]
    pooled = centred.T @ centred / len(z)
    shrunk = (1 - shrinkage) * pooled + shrinkage * np.diag(pooled).mean() * np.eye(len(pooled))
    return np.linalg.lstsq(shrunk, means[1] - means[0])[0], means.mean(axis=0)


def svm_distances(
    activity: Activity, labels: Labels, *, penalty: float = 1.0, folds: int = 0, seed: int = 0
) -> Float[np.ndarray, "trial"]:
    """Each trial's signed distance s(w·z + b)/‖w‖ from a linear SVM, negative on the wrong side.

    The distances are NaN where there is no boundary: ‖w‖ is below 1e-4, as with near-silent
    neurons.

    Args:
        activity: z, as [trial, unit]. It is not standardised here.
        labels: for each trial, true for the first class (s = 1) and false for the second (s = −1).
        penalty: C in ½‖w‖² + C · Σ max(0, 1 − s(w·z + b)), which the SVM minimises. A large one
            gives the hard margin.
        folds: if above 0, each distance is from an SVM that did not see the trial, in this many
            stratified folds. By default one SVM sees all.
        seed: chooses the folds.
    """
    from sklearn.svm import SVC

    values, first = two_classes(activity, labels, least=max(folds, 1))
    distances, rows = np.full(len(values), math.nan), np.arange(len(values))
    for train, test in _folds(first, folds, seed) if folds else [(rows, rows)]:
        if not values.size:
            break
        svm = SVC(C=penalty, kernel="linear", tol=1e-5, max_iter=_MOST_ITERATIONS)
        with warnings.catch_warnings(action="ignore"):  # its status is read instead
            svm.fit(values[train], first[train])
        normal = svm.coef_[0]
        if not svm.fit_status_ and (length := np.linalg.norm(normal)) >= _SHORTEST_NORMAL:
            distances[test] = (values[test] @ normal + svm.intercept_[0]) / length
    return np.where(first, distances, -distances)


def percentile_margin(distances: Float[np.ndarray, "trial"], share: float) -> float:
    """The mean of the ⌈share · N⌉ smallest distances. It is negative where the classes overlap.

    Args:
        distances: N signed distances, as `svm_distances` gives them.
        share: of the trials to average, from 0 to 1. At least one is taken.
    """
    Bounds(0, 1).check("share", share)
    count = max(1, math.ceil(round(share * len(distances), 9)))
    return math.nan if np.isnan(distances).any() else float(np.sort(distances)[:count].mean())


def _folds(labels: np.ndarray, count: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    from sklearn.model_selection import StratifiedKFold

    yield from StratifiedKFold(count, shuffle=True, random_state=seed).split(labels, labels)
