"""Intervals over seeds. Runs that share a seed share a split and weights, so they count as one."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import special

from ..errors import UsageError

CONFIDENCE = 0.95
_MOST_REFITS = 1000


class Estimate(NamedTuple):
    """A value with its 95% interval. The interval is NaN with fewer than two seeds."""

    value: float
    low: float
    high: float
    seeds: int


def over_seeds(
    values: ArrayLike,
    seeds: ArrayLike,
    statistic: Callable[[Float[np.ndarray, "run ..."]], float] | None = None,
) -> Estimate:
    """The mean of `values` (a row a run), or another smooth statistic, with a jackknife interval.

    With θᵢ the statistic without seed i, of n seeds, the standard error is
    √((n − 1)/n · Σ(θᵢ − mean θ)²) and the interval is ± Student's t with n − 1 degrees of freedom
    (Efron and Tibshirani 1993, chapter 11). For a mean over equal groups it is the usual t
    interval, so it keeps its coverage at four seeds, where a bootstrap does not. It does not suit
    medians. With a `statistic` and over 1,000 seeds, they are left out in 1,000 groups.
    """
    rows = np.asarray(values, np.float64)
    if np.shape(seeds) != rows.shape[:1] or rows.ndim == 0 or (rows.ndim > 1 and not statistic):
        raise UsageError(
            "over_seeds takes one seed and one value (or, with `statistic`, one row) for each run; "
            f"got values of shape {rows.shape} and seeds of shape {np.shape(seeds)}."
        )
    _, group = np.unique(np.asarray(seeds), return_inverse=True)
    sizes = np.bincount(group)
    n = len(sizes)
    if n == 0:
        return Estimate(math.nan, math.nan, math.nan, 0)
    value = float(statistic(rows) if statistic else rows.mean())
    if n == 1:
        return Estimate(value, math.nan, math.nan, 1)
    if statistic:
        group %= _MOST_REFITS
        left_out = np.array([statistic(rows[group != i]) for i in range(group.max() + 1)])
    else:
        left_out = (rows.sum() - np.bincount(group, rows)) / (len(rows) - sizes)
    freedom = len(left_out) - 1
    error = math.sqrt(freedom * left_out.var())
    margin = float(special.stdtrit(freedom, (1 + CONFIDENCE) / 2)) * error
    return Estimate(value, value - margin, value + margin, n)


def share_over_seeds(flags: ArrayLike, seeds: ArrayLike) -> Estimate:
    """The share of runs whose flag is true, with Wilson's (1927) interval.

    Unlike a t interval it has width at 0 and at 1. Its sample size is the number of seeds, which is
    cautious where a seed has several runs.
    """
    share, _, _, n = over_seeds(flags, seeds)
    if n == 0:
        return Estimate(math.nan, math.nan, math.nan, 0)
    spread = float(special.ndtri((1 + CONFIDENCE) / 2)) ** 2 / n
    centre = (share + spread / 2) / (1 + spread)
    margin = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return Estimate(share, max(centre - margin, 0), min(centre + margin, 1), n)


def bootstrap_over_seeds(
    values: ArrayLike,
    seeds: ArrayLike,
    statistic: Callable[[Float[np.ndarray, "run ..."]], float],
    resamples: int = 1000,
) -> Estimate:
    """A statistic that is not smooth, such as a median, with a percentile interval.

    Seeds are resampled with all their runs. A resample in which the statistic is NaN counts against
    both ends, so the interval is NaN if it is undefined in more than 2.5% of them.
    """
    rows = np.asarray(values, np.float64)
    n = over_seeds(rows, seeds, len).seeds
    if n < 2:
        return Estimate(float(statistic(rows)) if n else math.nan, math.nan, math.nan, n)
    members = [np.flatnonzero(np.asarray(seeds) == seed) for seed in np.unique(np.asarray(seeds))]
    draws = np.random.default_rng(0).integers(n, size=(resamples, n))
    found = np.array([statistic(rows[np.concatenate([members[i] for i in d])]) for d in draws])
    defined = np.sort(found[np.isfinite(found)])
    tail = int(resamples * (1 - CONFIDENCE) / 2) - (resamples - len(defined))
    low, high = (defined[tail], defined[-1 - tail]) if tail >= 0 else (math.nan, math.nan)
    return Estimate(float(statistic(rows)), float(low), float(high), n)
