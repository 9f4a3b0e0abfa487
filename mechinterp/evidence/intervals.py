"""A common form of claim: an interval over seeds, against limits."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..analysis.statistics import (
    Estimate,
    difference_over_seeds,
    known_bounds,
    median_over_seeds,
    over_seeds,
    share_over_seeds,
    warn_if_tied,
)
from ..errors import UsageError
from ..sweeps.read.runs import Runs
from ..words import key_in_words
from .claims import MIN_SEEDS, Claim, Finding
from .tables import having, required

if TYPE_CHECKING:
    import pandas as pd


class Evidence(NamedTuple):
    """An estimate with what it rests on, for `claim` to judge.

    Attributes:
        estimate: a value with its 95% interval over seeds.
        runs: the number of runs behind it.
        note: the filters with their counts.
    """

    estimate: Estimate
    runs: int
    note: str


def claim(
    id: str,
    statement: str,
    quantity: str,
    evidence: Callable[[Runs], Evidence],
    *,
    above: float = -math.inf,
    below: float = math.inf,
) -> Claim:
    """A claim that a quantity lies within limits. Its rule is written from them.

    It holds if the 95% interval lies wholly within them, and fails if it lies wholly outside. It
    takes at least four seeds.

    Args:
        quantity: what is estimated, in words that finish "The estimate is …".
        evidence: `evidence(runs)` returns an `Evidence`, as `mean` and `paired` do.
        above: the lower limit. Give this, `below` or both.
        below: the upper limit.

    Example:
        >>> import pandas as pd
        >>> def loss(runs):
        ...     return mi.evidence.mean(mi.evidence.finished(runs), "", "test_loss")
        >>> learns = mi.evidence.claim("learns", "It learns.", "the mean loss", loss, below=0.5)
        >>> table = pd.DataFrame({"seed": range(4), "test_loss": [0.1, 0.2, 0.15, 0.12]})
        >>> learns.finding(mi.Runs.from_table(table)).verdict
        'holds'
    """
    limits = {k: v for k, v in {"above": above, "below": below}.items() if math.isfinite(v)}
    if not limits:
        raise UsageError(f"The claim {id} needs a limit: above=, below= or both.")
    if above >= below:
        raise UsageError(
            f"The claim {id} can never hold: nothing is above {above} and below {below}."
        )

    def test(runs: Runs) -> Finding:
        estimate, count, note = evidence(runs)
        return Finding.from_interval(estimate, **limits, runs=count, note=note)

    side = " and ".join(f"{word} {limit:g}" for word, limit in limits.items())
    rule = (
        f"The estimate is {quantity.rstrip(',.')}. Holds if its 95% interval over seeds lies "
        f"wholly {side}, and fails if it lies wholly outside that. At least four seeds."
    )
    return Claim(id, statement, rule, test)


def mean(
    table: pd.DataFrame,
    note: str,
    values: str | pd.Series[Any],
    *,
    bounds: tuple[float, float] | None = None,
) -> Evidence:
    """The mean of a column as `Evidence`, over the rows where it is defined.

    Args:
        values: a column's name, or a series over the same rows.
        bounds: the least and the greatest possible value. Give them wherever there are any: see
            `over_seeds`. A column that is named like `test_accuracy`, or holds flags, has (0, 1) by
            default.
    """
    column = table[values] if isinstance(values, str) else values
    rows = table[column.notna()]
    # Arithmetic keeps a series' name, so that says what it holds only if it is the column itself.
    is_as_named = column.name in table and table[column.name].equals(column)
    bounds = bounds or known_bounds(column.name if is_as_named else None, column.dropna())
    estimate = over_seeds(column.dropna(), rows["seed"], bounds=bounds)
    warn_if_tied(estimate, column.name if is_as_named else None)
    return Evidence(estimate, rows["run_id"].nunique(), _with_undefined(note, table, rows))


def median(table: pd.DataFrame, note: str, values: str | pd.Series[Any]) -> Evidence:
    """The median seed's value as `Evidence`: see `median_over_seeds`. It takes six seeds.

    Args:
        values: a column's name, or a series over the same rows. Rows without a value are left out.
    """
    column = table[values] if isinstance(values, str) else values
    rows = table[column.notna()]
    estimate = median_over_seeds(column.dropna(), rows["seed"])
    if MIN_SEEDS <= estimate.seeds < 6:
        note = f"{note} A median's interval takes six seeds.".strip()
    return Evidence(estimate, rows["run_id"].nunique(), _with_undefined(note, table, rows))


def share(table: pd.DataFrame, note: str, flags: pd.Series[bool]) -> Evidence:
    """The share of runs whose flag is set, as `Evidence`: see `share_over_seeds`.

    Args:
        flags: true or false for each row of the table.
    """
    return Evidence(share_over_seeds(flags, table["seed"]), len(table), note)


def slope(table: pd.DataFrame, note: str, metric: str, key: str) -> Evidence:
    """The least-squares slope of a metric on a swept key, as `Evidence`.

    Args:
        metric: the column that responds. Rows without a value are left out.
        key: the column of numbers that it is regressed on.
    """
    rows = table.dropna(subset=metric)
    estimate = over_seeds(rows[[key, metric]], rows["seed"], _slope)
    return Evidence(estimate, len(rows), _with_undefined(note, table, rows))


def paired(
    table: pd.DataFrame,
    note: str,
    metric: str,
    key: str,
    first: Any,
    second: Any,
    *,
    bounds: tuple[float, float] | None = None,
) -> Evidence:
    """The metric at one value of a key minus that at another, over the seeds that have both.

    Args:
        metric: the column to compare.
        key: the column that tells the two sides apart.
        first, second: its value on each side. The difference is first minus second.
        bounds: the metric's own, with the same default as in `mean`. With (0, 1), the difference
            lies within (−1, 1).
    """
    for value in (first, second):
        having(table, key, value)
    a, b, used = _pairs(table, metric, key, first, second)
    bounds = bounds or known_bounds(metric, used[metric].dropna())
    estimate = difference_over_seeds(a.to_numpy(float), b.to_numpy(float), bounds)
    warn_if_tied(estimate, f"the difference in {metric}")
    return Evidence(estimate, used["run_id"].nunique(), note)


def paired_median(
    table: pd.DataFrame, note: str, metric: str, key: str, first: Any, second: Any
) -> Evidence:
    """The same difference as in `paired`, in the median seed. It takes six seeds, and no bounds.

    It raises `NoDataError` if no seed has both sides.

    Args:
        metric: the column to compare.
        key: the column that tells the two sides apart.
        first, second: its value on each side. The difference is first minus second.
    """
    a, b, used = _pairs(table, metric, key, first, second)
    required(used, f"No seed has both {key_in_words(key)} = {first} and {second}. {note}".strip())
    return median(used, note, used["seed"].map(a - b))


def _pairs(
    table: pd.DataFrame, metric: str, key: str, first: Any, second: Any
) -> tuple[pd.Series[float], pd.Series[float], pd.DataFrame]:
    """Each side's mean by seed, and the rows behind them, over the seeds that have both."""
    a, b = (table[table[key] == value].groupby("seed")[metric].mean() for value in (first, second))
    seeds = (a - b).dropna().index
    used = table[table["seed"].isin(seeds) & table[key].isin([first, second])]
    return a.loc[seeds], b.loc[seeds], used


def _with_undefined(note: str, table: pd.DataFrame, defined: pd.DataFrame) -> str:
    if count := table["run_id"].nunique() - defined["run_id"].nunique():
        return f"{note} The value is undefined in {count:,} of those.".strip()
    return note


def _slope(rows: np.ndarray) -> float:
    x, y = (rows - rows.mean(axis=0)).T
    return float(x @ y / (x @ x)) if np.ptp(rows[:, 0]) else float("nan")
