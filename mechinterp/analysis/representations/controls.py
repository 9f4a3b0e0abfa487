"""What to compare a separation with: data without signal, equal counts, and shuffled days."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Real
from numpy.typing import ArrayLike

from ...errors import UsageError, require_choice, require_integer
from .correlated_days import LEAST_SESSIONS, studentized_slope_and_null
from .separation import Activity, Labels, two_classes

NULLS = ("permuted", "poisson", "gaussian")


class Trend(NamedTuple):
    """How a measure drifts over days, as `trend_test` finds.

    Attributes:
        slope: the mean of the subjects' slopes, in the measure's units a day.
        p_value: two-sided, against no drift.
        slopes: each subject's least-squares slope.
        days: the number of sessions that were used, over all subjects.
    """

    slope: float
    p_value: float
    slopes: dict[object, float]
    days: int


def null_draw(
    activity: Activity, labels: Labels, kind: str, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Activity and labels of the same counts, with no link between them.

    Args:
        activity: [trial, unit].
        labels: for each trial, true for the first class and false for the second.
        kind: "permuted" shuffles the labels. "poisson" draws independent counts at each unit's
            mean, and "gaussian" independent values at each unit's mean and deviation.
        generator: NumPy's source of random numbers, as from `np.random.default_rng(0)`.
    """
    require_choice("A null", kind, NULLS)
    values, first = two_classes(activity, labels)
    if kind == "permuted":
        return values, generator.permutation(first)
    if kind == "gaussian":
        return generator.normal(values.mean(axis=0), values.std(axis=0), values.shape), first
    if values.min() < 0:
        raise UsageError("The Poisson null needs counts or rates, and these have negative values.")
    return generator.poisson(values.mean(axis=0), values.shape).astype(float), first


def null_p_value(found: float, draws: Real[ArrayLike, "draw"]) -> float:
    """The one-sided p-value of a statistic against draws from a null.

    It is (1 + the draws at least as large) / (1 + all draws).

    Args:
        found: the statistic on the real data.
        draws: its values under the null. Those that are NaN are left out.
    """
    defined = np.asarray(draws, float)[~np.isnan(draws)]
    if math.isnan(found) or not defined.size:
        return math.nan
    return float(1 + np.sum(defined >= found - 1e-12 * abs(found))) / (1 + defined.size)


def subsample(
    activity: Activity, labels: Labels, units: int, per_class: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw trials and units without replacement, to bring sessions to equal counts.

    Every measure of separation depends on both counts, so sessions can be compared only at equal
    ones.

    Args:
        activity: [trial, unit].
        labels: for each trial, true for the first class and false for the second.
        units: how many units to draw.
        per_class: how many trials to draw of each class.
        generator: NumPy's source of random numbers, as from `np.random.default_rng(0)`.

    Returns:
        The indices `rows` and `columns`, to use as `activity[rows][:, columns]`.
    """
    values, first = two_classes(activity, labels, least=per_class)
    require_integer("units", units, 1, values.shape[1])
    rows = [generator.choice(np.flatnonzero(side), per_class, False) for side in (first, ~first)]
    return np.concatenate(rows), generator.choice(values.shape[1], units, False)


def trend_test(
    values: Real[ArrayLike, "session"],
    days: Real[ArrayLike, "session"],
    subjects: ArrayLike,
    permutations: int = 9999,
    *,
    correlated: bool = False,
) -> Trend:
    """Test whether a measure drifts over days, by permuting the days within each subject.

    That takes sessions to be independent, and finds too many trends if each resembles the last.
    With `correlated`, the null is instead Gaussian noise over each subject's sessions, part AR(1)
    and part white, fitted by REML around the subjects' lines, and the slope is divided by its
    standard error under that. Noise that lasts as long as the recordings cannot be told from a
    trend.

    Undefined values are left out, and then subjects with fewer than two different days, or with
    `correlated` three. The test speaks of these subjects, not of their population.

    Args:
        values: the measure in each session.
        days: each session's day, as a number.
        subjects: each session's subject, by any name.
        permutations: how many draws the null has. They are seeded.
        correlated: allow for sessions that resemble the one before.
    """
    y, x, who = np.asarray(values, float), np.asarray(days, float), np.asarray(subjects)
    if not y.shape == x.shape == who.shape:
        raise UsageError("A trend test needs one value, one day and one subject for each session.")
    kept = {}
    for subject in np.unique(who).tolist():
        rows = np.flatnonzero((who == subject) & np.isfinite(y) & np.isfinite(x))
        if len(np.unique(x[rows])) >= (LEAST_SESSIONS if correlated else 2):
            kept[subject] = rows[np.argsort(x[rows], kind="stable")] if correlated else rows
    if not kept:
        return Trend(math.nan, math.nan, {}, 0)
    own_days, own_values = ([z[rows] - z[rows].mean() for rows in kept.values()] for z in (x, y))
    pairs = [(own / (own @ own), value) for own, value in zip(own_days, own_values, strict=True)]
    slopes = [float(weights @ value) for weights, value in pairs]
    if correlated:
        found, null = studentized_slope_and_null(own_values, own_days, permutations)
    else:
        generator, found, null = np.random.default_rng(0), sum(slopes), np.zeros(permutations)
        for weights, value in pairs:
            null += generator.permuted(np.tile(weights, (permutations, 1)), axis=1) @ value
    p_value = null_p_value(abs(found), np.abs(null))
    by_subject = dict(zip(kept, slopes, strict=True))
    return Trend(sum(slopes) / len(slopes), p_value, by_subject, sum(map(len, kept.values())))
