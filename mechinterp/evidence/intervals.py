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
from .claims import MIN_SEEDS, Claim, Finding
from .tables import having

if TYPE_CHECKING:
    import pandas as pd


class Evidence(NamedTuple):
    """An estimate, the number of runs behind it, and a note of the filters with their counts."""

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
    """A claim that a quantity lies within limits. Its rule is written from them."""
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
    """Of a column, or of a series over the same rows, where it is defined.

    Give `bounds` wherever the values have them: see `over_seeds`. A column that is named like
    `test_accuracy`, or holds flags, has (0, 1) by default.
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
    """Like `mean`, but of the median seed: see `median_over_seeds`. It takes six seeds."""
    column = table[values] if isinstance(values, str) else values
    rows = table[column.notna()]
    estimate = median_over_seeds(column.dropna(), rows["seed"])
    if MIN_SEEDS <= estimate.seeds < 6:
        note = f"{note} A median's interval takes six seeds.".strip()
    return Evidence(estimate, rows["run_id"].nunique(), _with_undefined(note, table, rows))


def share(table: pd.DataFrame, note: str, flags: pd.Series[bool]) -> Evidence:
    """Of the rows whose flag is set."""
    return Evidence(share_over_seeds(flags, table["seed"]), len(table), note)


def slope(table: pd.DataFrame, note: str, metric: str, key: str) -> Evidence:
    """By least squares, of a metric on a swept key."""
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

    `bounds` are the metric's own. With (0, 1), the difference lies within (−1, 1). They have the
    same default as in `mean`.
    """
    sides = [having(table, key, value).groupby("seed")[metric].mean() for value in (first, second)]
    seeds = (sides[0] - sides[1]).dropna().index
    a, b = (side.loc[seeds].to_numpy(float) for side in sides)
    used = table[table["seed"].isin(seeds) & table[key].isin([first, second])]
    bounds = bounds or known_bounds(metric, used[metric].dropna())
    estimate = difference_over_seeds(a, b, bounds)
    warn_if_tied(estimate, f"the difference in {metric}")
    return Evidence(estimate, used["run_id"].nunique(), note)


def _with_undefined(note: str, table: pd.DataFrame, defined: pd.DataFrame) -> str:
    if count := table["run_id"].nunique() - defined["run_id"].nunique():
        return f"{note} The value is undefined in {count:,} of those.".strip()
    return note


def _slope(rows: np.ndarray) -> float:
    x, y = (rows - rows.mean(axis=0)).T
    return float(x @ y / (x @ x)) if np.ptp(rows[:, 0]) else float("nan")
