"""Intervals over seeds. Runs that share a seed share a split and weights, so they count as one."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import scipy  # it loads its parts on first use, so training need not wait for them
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from ..errors import UsageError
from .bounded import upper_limit, within

_MOST_REFITS = 1000
_confidence = ContextVar("confidence", default=0.95)


def tail_risk() -> float:
    """How often each end of an interval may be wrong."""
    return (1 - _confidence.get()) / 2


@contextlib.contextmanager
def at_confidence(level: float) -> Iterator[None]:
    """Widen every interval, to see which verdicts survive a correction for multiplicity."""
    token = _confidence.set(level)
    try:
        yield
    finally:
        _confidence.reset(token)


class Estimate(NamedTuple):
    """A value with its 95% interval over seeds.

    Attributes:
        value: the statistic on all the runs.
        low, high: the ends of the interval. They are NaN with too few seeds: below two, for a mean
            without bounds.
        seeds: the number of distinct seeds behind it.
    """

    value: float
    low: float
    high: float
    seeds: int


def over_seeds(
    values: ArrayLike,
    seeds: ArrayLike,
    statistic: Callable[[Float[np.ndarray, "run ..."]], float] | None = None,
    *,
    bounds: tuple[float, float] | None = None,
) -> Estimate:
    """The mean over runs, or another smooth statistic, with a 95% interval over seeds.

    Give `bounds` wherever the values have them, as (0, 1) for an accuracy. Each seed's runs are
    then averaged first, so that every seed weighs the same, and the interval is Gaffke's (2005):
    its upper end is the 97.5% quantile of a mean, under weights uniform on the simplex, of the
    seeds' values and the upper bound; its lower end likewise. Each end is wrong at most 2.5% of the
    time, for any distribution within the bounds and any number of seeds.

    Otherwise it is the jackknife's. With θᵢ the statistic without seed i, of n seeds, the standard
    error is √((n − 1)/n · Σ(θᵢ − mean θ)²) and the interval is ± Student's t with n − 1 degrees of
    freedom (Efron and Tibshirani 1993, chapter 11). For a mean over equal groups it is the usual t
    interval, which is too short for a few skewed or two-peaked values. It does not suit medians.
    With a `statistic` and over 1,000 seeds, they are left out in 1,000 groups.

    Args:
        values: a number for each run; or, with `statistic`, a row for each.
        seeds: each run's seed. Runs that share one count as one draw.
        statistic: a function from some of the rows to a number. By default their mean.
        bounds: the least and the greatest value that a run could have. Not with `statistic`.

    Example:
        >>> accuracies = [0.91, 0.95, 0.99, 0.97, 0.93, 0.98]
        >>> mean = mi.analysis.over_seeds(accuracies, seeds=range(6), bounds=(0, 1))
        >>> print(f"{mean.value:.3f} [{mean.low:.3f}, {mean.high:.3f}] over {mean.seeds} seeds")
        0.955 [0.516, 0.981] over 6 seeds
    """
    if statistic and bounds is not None:
        raise UsageError("over_seeds takes `bounds` for a mean only, and not with a `statistic`.")
    rows = np.asarray(values, np.float64)
    if np.shape(seeds) != rows.shape[:1] or rows.ndim == 0 or (rows.ndim > 1 and not statistic):
        raise UsageError(
            "over_seeds takes one seed and one value (or, with `statistic`, one row) for each run; "
            f"got values of shape {rows.shape} and seeds of shape {np.shape(seeds)}."
        )
    _, group = np.unique(np.asarray(seeds), return_inverse=True)
    if bounds is not None:
        return _bounded_mean(within(rows, bounds), group, *map(float, bounds))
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
    margin = float(scipy.special.stdtrit(freedom, 1 - tail_risk())) * error
    return Estimate(value, value - margin, value + margin, n)


def student_margin(deviation: Any, count: int) -> Any:
    """Half the width of the interval for a mean of `count` independent draws. It may be traced."""
    return float(scipy.special.stdtrit(count - 1, 1 - tail_risk())) * deviation / math.sqrt(count)


def _bounded_mean(
    values: Float[np.ndarray, "run"], group: Int[np.ndarray, "run"], low: float, high: float
) -> Estimate:
    if not len(values):
        return Estimate(math.nan, math.nan, math.nan, 0)
    # Sums are taken in sorted order, so that the order of the rows cannot change a bit.
    order = np.argsort(values)
    means = np.sort(np.bincount(group[order], values[order]) / np.bincount(group)).clip(low, high)
    value, risk = float(means.mean().clip(low, high)), tail_risk()
    lower = np.clip(-upper_limit(-means, -low, risk), low, value)
    upper = np.clip(upper_limit(means, high, risk), value, high)
    return Estimate(value, float(lower), float(upper), len(means))


def difference_over_seeds(
    first: Float[np.ndarray, "seed"],
    second: Float[np.ndarray, "seed"],
    bounds: tuple[float, float] | None,
) -> Estimate:
    """The mean of first − second. `bounds` are those of each side."""
    seeds = np.arange(len(first))
    if bounds is None:
        return over_seeds(first - second, seeds)
    change = within(first, bounds) - within(second, bounds)
    span = bounds[1] - bounds[0]
    return over_seeds(change, seeds, bounds=(-span, span))


def known_bounds(name: object, values: ArrayLike) -> tuple[float, float] | None:
    """(0, 1) for flags, and for a column like `test_accuracy` unless its values say otherwise."""
    array = np.asarray(values)
    if all(isinstance(value, bool | np.bool_) for value in array.flat):
        return (0, 1)
    if str(name).rpartition("_")[2] != "accuracy":
        return None
    try:
        within(array, (0, 1))
    except UsageError:  # in per cent, say
        return None
    return (0, 1)


def warn_if_tied(estimate: Estimate, name: object) -> None:
    """Student's t takes a tie for certainty, though a rarer kind of run may not have turned up."""
    if math.isclose(estimate.low, estimate.high, rel_tol=1e-12):
        warnings.warn(
            f"All {estimate.seeds} seeds agree on {name or 'the value'}, so its interval has no "
            "width. If it has bounds, give them as bounds=(low, high) for one that is valid.",
            stacklevel=3,
        )


def share_over_seeds(flags: ArrayLike, seeds: ArrayLike) -> Estimate:
    """The share of runs whose flag is true, with an interval that is valid at any number of seeds.

    It is `over_seeds` with bounds of (0, 1), so every seed weighs the same. With one run a seed,
    that is Clopper and Pearson's (1934) interval.

    Args:
        flags: true or false for each run.
        seeds: each run's seed. Runs that share one count as one draw.
    """
    return over_seeds(flags, seeds, bounds=(0, 1))


def median_over_seeds(values: ArrayLike, seeds: ArrayLike) -> Estimate:
    """The median seed's value, with an interval that is valid for any distribution, bounded or not.

    Each seed's runs are averaged first. The interval runs from the k-th least of the n seeds to the
    k-th greatest, for the largest k with P(Binomial(n, ½) < k) ≤ 2.5% (Thompson 1936). It is NaN
    below six seeds. It speaks of most seeds, and says nothing of a rare kind of run.

    Args:
        values: a number for each run.
        seeds: each run's seed.

    Example:
        >>> steps = [400, 450, 500, 520, 600, 640, 700, 810, 9000]
        >>> mi.analysis.median_over_seeds(steps, seeds=range(9))
        Estimate(value=600.0, low=450.0, high=810.0, seeds=9)
    """
    n = over_seeds(values, seeds).seeds
    if n == 0:
        return Estimate(math.nan, math.nan, math.nan, 0)
    _, group = np.unique(np.asarray(seeds), return_inverse=True)
    means = np.sort(np.bincount(group, np.asarray(values, np.float64)) / np.bincount(group))
    k = int(np.sum(scipy.special.bdtr(np.arange(n), n, 0.5) <= tail_risk()))
    value = float(np.median(means))
    if k == 0 or math.isnan(value):
        return Estimate(value, math.nan, math.nan, n)
    return Estimate(value, float(means[k - 1]), float(means[-k]), n)


def bootstrap_over_seeds(
    values: ArrayLike,
    seeds: ArrayLike,
    statistic: Callable[[Float[np.ndarray, "run ..."]], float],
    resamples: int = 1000,
) -> Estimate:
    """A statistic that is not smooth, such as a median, with a percentile interval.

    Seeds are resampled with all their runs. A resample in which the statistic is NaN counts against
    both ends, so the interval is NaN if it is undefined in more than 2.5% of them.

    Args:
        values: a number or a row for each run.
        seeds: each run's seed.
        statistic: a function from some of the rows to a number, such as `np.median`.
        resamples: how many to draw. They are seeded, so the result repeats.
    """
    rows = np.asarray(values, np.float64)
    n = over_seeds(rows, seeds, len).seeds
    if n < 2:
        return Estimate(float(statistic(rows)) if n else math.nan, math.nan, math.nan, n)
    if tail_risk() < 0.01:  # so that some resamples lie beyond each end
        resamples = max(resamples, math.ceil(2 / tail_risk()))
    members = [np.flatnonzero(np.asarray(seeds) == seed) for seed in np.unique(np.asarray(seeds))]
    draws = np.random.default_rng(0).integers(n, size=(resamples, n))
    found = np.array([statistic(rows[np.concatenate([members[i] for i in d])]) for d in draws])
    defined = np.sort(found[np.isfinite(found)])
    tail = int(resamples * tail_risk()) - (resamples - len(defined))
    low, high = (defined[tail], defined[-1 - tail]) if tail >= 0 else (math.nan, math.nan)
    return Estimate(float(statistic(rows)), float(low), float(high), n)
