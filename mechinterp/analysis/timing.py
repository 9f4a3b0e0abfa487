"""When something first happens in training, such as grokking."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # it loads its parts on first use, so training need not wait for them
from jaxtyping import Float

from ..errors import Bounds, UsageError, require_columns
from .statistics import Estimate, tail_risk

_FAR = 20  # as the logarithm of a hazard ratio


class LogRank(NamedTuple):
    """Whether two sets of runs arrive at different rates, as `Times.log_rank` finds.

    Attributes:
        p_value: two-sided, against equal rates.
        hazard_ratio: with its 95% interval. Above 1, the first runs arrive sooner than the second.
    """

    p_value: float
    hazard_ratio: Estimate


@dataclass(frozen=True, eq=False)
class Times:
    """When each run reached a level, as `time_to` finds.

    A run that did not is censored: all that is known is that it takes longer than its `step`.

    Attributes:
        table: a row a run, with its `seed`, its `step`, and whether it `arrived`.
    """

    table: pd.DataFrame

    def __post_init__(self) -> None:
        require_columns(self.table, "seed", "step", "arrived")
        if self.table.empty or not np.isfinite(self.table["step"].to_numpy(float)).all():
            raise UsageError("There must be runs, each with a step: its last, if it never arrived.")

    def __repr__(self) -> str:
        value, low, high, _ = self.median
        counts = f"{self.censored:,} of {len(self.table):,} runs never arrived"
        return f"<Times: median {value:,.0f} [{low:,.0f}, {high:,.0f}]; {counts}>"

    @property
    def censored(self) -> int:
        """The number of runs that never arrived."""
        return int((~self.table["arrived"].astype(bool)).sum())

    @cached_property
    def curve(self) -> pd.DataFrame:
        """From each `step` on, the `share` that has arrived, with a 95% interval `low` to `high`.

        It is 1 − Π(1 − d/r) over the steps so far, at which d arrive of the r still waiting (Kaplan
        and Meier 1958). The interval is that of Fay et al. (2013), by the method of moments. Unless
        a run is censored before another arrives, that is Clopper and Pearson's.
        """
        if self.table["seed"].duplicated().any():
            warnings.warn(
                "Some runs share a seed, and the interval takes them as independent. Give the runs "
                "of one setting at a time.",
                stacklevel=3,
            )
        steps = np.unique([0, *self.table["step"]])
        waiting, arriving = _counts(self.table[["step", "arrived"]].to_numpy(float), steps)
        # The share still waiting is bounded by a product of Beta(r − d + 1, d) variables.
        stay = waiting - arriving
        mean = np.cumprod((stay + 1) / (waiting + 1))
        square = mean * np.cumprod((stay + 2) / (waiting + 2))
        # Below, it is as if one more of those that go on past this step had arrived.
        rest = np.append(waiting[1:], stay[-1])
        risk = tail_risk()
        most = _beta_quantile(mean, square, 1 - risk)
        least = _beta_quantile(mean * rest / (rest + 1), square * rest / (rest + 2), risk)
        share = 1 - np.cumprod(stay / waiting)
        return pd.DataFrame({"step": steps, "share": share, "low": 1 - most, "high": 1 - least})

    @cached_property
    def median(self) -> Estimate:
        """The first step by which half have arrived. Infinite means later than the last step."""
        curve = self.curve
        ends = [curve["step"][curve[name] >= 0.5 - 1e-12] for name in ("share", "high", "low")]
        value, low, high = (float(steps.min()) if len(steps) else math.inf for steps in ends)
        return Estimate(
            value, min(low, float(curve["step"].max())), high, self.table["seed"].nunique()
        )

    def log_rank(self, other: Times) -> LogRank:
        """Test whether these runs arrive at another rate than some others (Mantel 1966).

        With O these runs' arrivals, and E and V their mean and variance at a given hazard ratio,
        z = (O − E)/√V is standard normal. The p-value is that of a ratio of 1. The estimate is the
        ratio at which z = 0 (Cox 1972), and the interval has those that z does not reject. It is
        infinite if all of these arrive before any of those. The two are taken as independent.

        Args:
            other: the times of the runs to compare with.
        """
        own, others = (each.table[["step", "arrived"]].to_numpy(float) for each in (self, other))
        steps = np.unique([*own[:, 0], *others[:, 0]])
        z = partial(_score, _counts(own, steps), _counts(others, steps))

        def ratio_at(level: float) -> float:
            if z(_FAR) >= level or z(-_FAR) <= level:
                return math.inf if z(_FAR) >= level else 0.0
            return math.exp(scipy.optimize.brentq(lambda x: z(x) - level, -_FAR, _FAR))

        seeds = len({*self.table["seed"], *other.table["seed"]})
        if math.isnan(z(0)):
            return LogRank(math.nan, Estimate(math.nan, math.nan, math.nan, seeds))
        edge = float(scipy.special.ndtri(1 - tail_risk()))
        ratio = Estimate(ratio_at(0), ratio_at(edge), ratio_at(-edge), seeds)
        return LogRank(float(scipy.special.chdtrc(1, z(0) ** 2)), ratio)


def time_to(curves: Any, metric: str, level: float, *, falling: bool = False) -> Times:
    """The first evaluated step at which each run's metric reaches a level.

    The time to grok is `time_to(runs, "test_accuracy", 0.99).median`. A run that never gets there
    is censored at its last step. One that diverged never will, so it waits until the last of all.

    Args:
        curves: `Runs`, a `Run`, what `train` returns, or a table with a row a run and `step`.
        metric: a column of the curves, such as "test_accuracy".
        level: a run arrives once its metric is at least this.
        falling: it arrives once the metric is at most `level` instead, as for a loss.

    Example:
        >>> import pandas as pd
        >>> curves = pd.DataFrame(
        ...     {
        ...         "seed": [0, 0, 1, 1, 2, 2],
        ...         "step": [100, 200] * 3,
        ...         "test_accuracy": [1.0, 1.0, 0.4, 1.0, 0.1, 0.2],
        ...     }
        ... )
        >>> times = mi.analysis.time_to(curves, "test_accuracy", 0.99)
        >>> times.median.value, times.censored
        (200.0, 1)
    """
    Bounds().check("The level", level)
    if hasattr(type(curves), "objective"):  # one run
        curves = curves.curves.assign(seed=curves.seed)
    table = curves if isinstance(curves, pd.DataFrame) else curves.curves
    run = next((name for name in ("run_id", "run") if name in table), "seed")
    require_columns(table, "step", metric, run)
    if table.duplicated([run, "step"]).any():
        raise UsageError(
            f"A {run} has two rows at one step. Give the runs of one setting at a time."
        )
    table = table.sort_values("step", kind="stable").assign(seed=table.get("seed", table[run]))
    last = table.drop_duplicates(run, keep="last").set_index(run, drop=False)
    has_arrived = table[metric] <= level if falling else table[metric] >= level
    first = table[has_arrived].groupby(run)["step"].min().reindex(last.index)
    if len(first) and (first == 0).all():
        hint = "" if falling else " For a loss, give falling=True."
        warnings.warn(f"Every run is there at step 0.{hint}", stacklevel=2)
    is_lost = ~(last.filter([metric, "train_loss"]).astype(float).abs() < math.inf).all(axis=1)
    if not isinstance(curves, pd.DataFrame):
        is_lost |= last.index.isin(curves.table.query("status == 'diverged'")[run])
    ends = last["step"].where(~is_lost, table["step"].max())
    found = last[list(dict.fromkeys([run, "seed"]))].assign(
        step=first.fillna(ends), arrived=first.notna()
    )
    return Times(found.sort_index().reset_index(drop=True))


def steps_to_reach(curves: pd.DataFrame, metric: str, level: float) -> float:
    """The first evaluated step at which one run's metric reaches a level, or NaN if none does.

    A NaN is a censored time, not a missing one: a mean that skips it is too short. `time_to` sums
    up many runs.

    Args:
        curves: one run's, with a row for each `step`.
        metric: a column of them, such as "test_accuracy".
        level: the least value that counts.
    """
    require_columns(curves, "step", metric)
    if not curves["step"].is_unique:
        raise UsageError("These are the curves of several runs. Give one run's at a time.")
    return float(curves["step"][curves[metric] >= level].min())


def _counts(rows: Float[np.ndarray, "run column"], steps: Float[np.ndarray, "step"]) -> Any:
    """At each step, the runs that were still waiting, and those of them that arrived."""
    ends, arrivals = np.sort(rows[:, 0]), np.sort(rows[rows[:, 1] > 0, 0])
    arriving = np.searchsorted(arrivals, steps, "right") - np.searchsorted(arrivals, steps)
    return len(ends) - np.searchsorted(ends, steps), arriving


def _score(first: Any, second: Any, log_ratio: float) -> float:
    """(O − E)/√V, from the `_counts` of each side."""
    (own, observed), (others, theirs) = first, second
    waiting, arriving = own + others, observed + theirs
    weights = own * math.exp(log_ratio)
    share, rest = weights / (weights + others), others / (weights + others)
    ties = (waiting - arriving) / np.maximum(waiting - 1, 1)
    variance = np.sum(arriving * share * rest * ties)
    return float(np.sum(observed * rest - theirs * share) / variance**0.5) if variance else math.nan


def _beta_quantile(mean: np.ndarray, square: np.ndarray, level: float) -> np.ndarray:
    """Of the beta distribution with these first two moments."""
    is_certain = (variance := square - mean**2) < 1e-15
    size = (mean - square) / np.where(is_certain, 1, variance)
    return np.where(
        is_certain, mean, scipy.special.betaincinv(size * mean, size * (1 - mean), level)
    )
