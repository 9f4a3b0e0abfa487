"""A measure of likeness over all pairs of runs, and its mean with an interval over seeds."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from ...errors import UsageError, require_columns, require_function
from ...progress import Progress
from ..sources import is_run
from ..statistics import Estimate, over_seeds


def all_pairs(
    runs: Iterable[Any], likeness: Callable[[Any, Any], Any], *, progress: bool = True
) -> pd.DataFrame:
    """A table of some likeness between every two runs, with a row for each pair.

    `mechinterp.plot.likeness` draws it as a matrix, and `over_pairs` sums it up.

    Args:
        runs: `Runs` or a list of `Run`s, of which those that diverged are left out. Or networks or
            arrays, which are numbered from 0 and count as a seed each.
        likeness: `likeness(first, second)` gives a number, as `cka` does; or a dict of them to take
            the place of `value`.
        progress: show progress on standard error.

    Returns:
        A DataFrame of `run_id`, `seed`, `other_run_id`, `other_seed` and `value`.
    """
    require_function("likeness", likeness, "first", "second")
    members = list(runs.each() if hasattr(runs, "each") else runs)  # `Trained` unpacks otherwise
    if diverged := [x for x in members if is_run(x) and x.status == "diverged"]:
        warnings.warn(f"{len(diverged)} diverged runs are left out of the pairs.", stacklevel=2)
        members = [x for x in members if all(x is not each for each in diverged)]
    if len(members) < 2:
        raise UsageError(f"Pairs need at least two runs; got {len(members)}.")
    names = [(x.id, x.seed) if is_run(x) else (i, i) for i, x in enumerate(members)]
    if len({name for name, _ in names}) < len(names):  # snapshots of a run, or several trainings
        names = [(f"{name}#{i}", seed) for i, (name, seed) in enumerate(names)]
    rows = []
    with Progress("Pairs", math.comb(len(members), 2), show=progress) as bar:
        for i, j in itertools.combinations(range(len(members)), 2):
            found = likeness(members[i], members[j])
            values = found if isinstance(found, dict) else {"value": found}
            if not all(np.isscalar(x) or getattr(x, "shape", None) == () for x in values.values()):
                raise UsageError("likeness must give a number, such as a barrier's `height`.")
            labels = ("run_id", "seed", "other_run_id", "other_seed")
            row = dict(zip(labels, (*names[i], *names[j]), strict=True))
            rows.append(row | {name: float(value) for name, value in values.items()})
            bar.advance(1)
    return pd.DataFrame(rows)


def over_pairs(
    pairs: pd.DataFrame, statistic: str | Callable[[pd.DataFrame], float] = "value"
) -> Estimate:
    """The mean of a column of `all_pairs`, or a smooth function of the table, with an interval.

    n seeds make n(n − 1)/2 pairs, but only n independent draws. So this is the jackknife of
    `over_seeds`, which leaves out one seed at a time with every pair that it is part of.

    Args:
        pairs: the table of `all_pairs`, or some of its rows.
        statistic: the column to average, or a function from such a table to a number.
    """
    require_columns(
        pairs, "seed", "other_seed", *([statistic] if isinstance(statistic, str) else [])
    )
    ends = pairs[["seed", "other_seed"]].to_numpy()
    seeds = np.unique(ends)

    def among(kept: Float[np.ndarray, "seed"]) -> float:
        rows = pairs.iloc[np.flatnonzero(np.isin(ends, kept).all(axis=1))]
        if rows.empty:
            return math.nan
        return rows[statistic].mean(skipna=False) if isinstance(statistic, str) else statistic(rows)

    return over_seeds(seeds, seeds, among)
