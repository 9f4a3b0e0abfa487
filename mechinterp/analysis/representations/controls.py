"""What to compare a separation with: data without signal, equal counts, and shuffled days."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Real
from numpy.typing import ArrayLike

from ...errors import UsageError, require_choice, require_integer
from .separation import Activity, Labels, two_classes

NULLS = ("permuted", "poisson", "gaussian")


class Trend(NamedTuple):
    """The mean of the subjects' slopes against day, with its two-sided p-value."""

    slope: float
    p_value: float
    slopes: dict[object, float]
    days: int


def null_draw(
    activity: Activity, labels: Labels, kind: str, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Activity and labels of the same counts, with no link between them.

    "permuted" shuffles the labels. "poisson" draws independent counts at each unit's mean, and
    "gaussian" independent values at each unit's mean and deviation.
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
    """(1 + the draws at least as large) / (1 + all draws), of those that are defined."""
    defined = np.asarray(draws, float)[~np.isnan(draws)]
    if math.isnan(found) or not defined.size:
        return math.nan
    return float(1 + np.sum(defined >= found - 1e-12 * abs(found))) / (1 + defined.size)


def subsample(
    activity: Activity, labels: Labels, units: int, per_class: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Random rows, `per_class` of each class, and random columns, all without replacement.

    Use them as `activity[rows][:, columns]`. Every measure of separation depends on both counts, so
    sessions can be compared only at equal ones.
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
) -> Trend:
    """Does a measure drift over days? The days are permuted within each subject.

    Undefined values are left out, and then subjects with fewer than two different days. The test
    takes sessions to be independent, and speaks of these subjects, not of their population.
    """
    y, x, who = np.asarray(values, float), np.asarray(days, float), np.asarray(subjects)
    if not y.shape == x.shape == who.shape:
        raise UsageError("A trend test needs one value, one day and one subject for each session.")
    generator, slopes, null, used = np.random.default_rng(0), {}, np.zeros(permutations), 0
    for subject in np.unique(who).tolist():
        rows = (who == subject) & np.isfinite(y) & np.isfinite(x)
        if len(np.unique(x[rows])) < 2:
            continue
        centred, own = x[rows] - x[rows].mean(), y[rows] - y[rows].mean()
        weights = centred / (centred @ centred)
        slopes[subject], used = float(weights @ own), used + len(own)
        null += generator.permuted(np.tile(weights, (permutations, 1)), axis=1) @ own
    if not slopes:
        return Trend(math.nan, math.nan, {}, 0)
    total = sum(slopes.values())
    return Trend(total / len(slopes), null_p_value(abs(total), np.abs(null)), slopes, used)
