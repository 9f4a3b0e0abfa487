"""Compare two populations, seed by seed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.statistics import difference_over_seeds, known_bounds, warn_if_tied
from ..errors import UsageError, listing, unknown_name
from ..sweeps.read.runs import Runs, plain, settings_of
from ..sweeps.spec.sweep import CHECKPOINT_EVERY, KEEP_CHECKPOINTS, PARENT_RUN
from .claims import FIRM_SEEDS
from .lost_runs import LostRuns, with_a_result


@dataclass(frozen=True)
class Comparison:
    """Two populations compared seed by seed, as `compare` returns. `print` shows what matters.

    Attributes:
        metric: the column that was compared.
        first, second: each side's mean over the seeds that both have.
        difference: first minus second.
        interval: the difference's 95% interval. NaN with one seed and no bounds.
        seeds: how many seeds were paired.
        left_out: the number of runs on each side that had no value, or no partner with their seed.
        config_differences: for each key that differs, each side's value, or the list of its values
            where it sweeps the key.
        lost_runs: each side's `total` of runs, and how many `diverged`, `failed` or are
            `unfinished`.
    """

    metric: str
    first: float
    second: float
    difference: float
    interval: tuple[float, float]
    seeds: int
    left_out: tuple[int, int]
    config_differences: dict[str, tuple[Any, Any]]
    lost_runs: tuple[LostRuns, LostRuns] = field(default_factory=lambda: (LostRuns(), LostRuns()))

    def __str__(self) -> str:
        low, high = self.interval
        caution = " (provisional)" if self.seeds < FIRM_SEEDS else ""
        lines = [
            f"{self.metric}: {self.first:.4g} against {self.second:.4g}",
            f"difference {self.difference:.4g}, 95% interval {low:.4g} to {high:.4g}, "
            f"paired over {self.seeds} seeds{caution}",
            f"runs left out: {self.left_out[0]} and {self.left_out[1]}",
        ]
        sides = zip(("first", "second"), map(str, self.lost_runs), strict=True)
        lines += [f"{side}: {lost}" for side, lost in sides if lost]
        for key, values in self.config_differences.items():
            if key not in (PARENT_RUN, CHECKPOINT_EVERY, KEEP_CHECKPOINTS):  # they explain nothing
                a, b = (f"[{listing(x, 8)}]" if isinstance(x, list) else x for x in values)
                lines.append(f"{key}: {a} against {b}")
        return "\n".join(lines)


def compare(
    first: Runs, second: Runs, metric: str, *, bounds: tuple[float, float] | None = None
) -> Comparison:
    """Compare two populations in a metric, with an interval paired by seed, and in their configs.

    Where one side has several runs of a seed, their mean stands for it.

    Args:
        first, second: runs that share seeds, from `train`, `run` or `load`, perhaps after `where`.
            The difference is first minus second.
        metric: a column of both tables, such as "test_loss".
        bounds: the least and the greatest value that the metric could have, for an interval that is
            valid whatever its distribution. Flags and accuracies have (0, 1) by default.

    Example:
        >>> import pandas as pd
        >>> def runs(losses):
        ...     return mi.Runs.from_table(pd.DataFrame({"seed": range(4), "test_loss": losses}))
        >>> print(mi.compare(runs([0.9, 1.1, 1.0, 1.2]), runs([0.5, 0.6, 0.7, 0.6]), "test_loss"))
        test_loss: 1.05 against 0.6
        difference 0.45, 95% interval 0.2446 to 0.6554, paired over 4 seeds (provisional)
        runs left out: 0 and 0
    """
    tables = [_with_values(runs, metric) for runs in (first, second)]
    means = [table.groupby("seed")[metric].mean() for table in tables]
    shared = means[0].index.intersection(means[1].index)
    lost = (LostRuns.of(first.table), LostRuns.of(second.table))
    if shared.empty:
        why = f"No seed has a value of {metric} on both sides, so nothing can be paired."
        raise UsageError(" ".join(filter(None, [why, *map(str, lost)])))
    a, b = (mean[shared].to_numpy() for mean in means)
    bounds = bounds or known_bounds(metric, pd.concat(table[metric] for table in tables))
    estimate = difference_over_seeds(a, b, bounds)
    warn_if_tied(estimate, f"the difference in {metric}")
    used = [int(table["seed"].isin(shared).sum()) for table in tables]
    settings = [settings_of(runs) for runs in (first, second)]
    sides = {key: [_shown(side.get(key)) for side in settings] for key in settings[0] | settings[1]}
    return Comparison(
        metric=metric,
        first=float(a.mean()),
        second=float(b.mean()),
        difference=estimate.value,
        interval=(estimate.low, estimate.high),
        seeds=estimate.seeds,
        left_out=(len(first) - used[0], len(second) - used[1]),
        config_differences={key: (x, y) for key, (x, y) in sides.items() if x != y},
        lost_runs=lost,
    )


def _with_values(runs: Runs, metric: str) -> pd.DataFrame:
    table = plain(runs).table
    if metric not in table:
        raise unknown_name("column", metric, table.columns)
    table = with_a_result(table, metric)
    table = table.dropna(subset=metric).infer_objects()  # beside gaps, flags are held as objects
    if len(table) and not pd.api.types.is_numeric_dtype(table[metric]):
        raise UsageError(f"The column {metric} does not hold numbers.")
    return table[np.isfinite(table[metric].astype(float))]


def _shown(values: list[Any] | None) -> Any:
    if values is None or len(values) == 1:
        return values and values[0]
    return sorted(
        values, key=lambda value: (0, value) if isinstance(value, int | float) else (1, str(value))
    )
