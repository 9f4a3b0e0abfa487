"""One repeat on a user's table. Sizes and levels follow the table, so its units do not matter."""

from __future__ import annotations

import numpy as np

import mechinterp as mi

from .. import user_table
from . import linear

_MOST_SIZES = 40
_MOST_RIDGES = 25


def training_sizes(rows: int, rank: int, threshold: int) -> np.ndarray:
    """From 1 to four times the rank, or 40 if that is more, where that leaves a fifth for testing.

    Beyond 40 sizes, they are spread ever more thinly away from the threshold.
    """
    largest = min(max(4 * rank, _MOST_SIZES), max(rank + 1, rows - max(3, rows // 5)))
    if largest <= _MOST_SIZES:
        return np.arange(1, largest + 1)
    gaps = (threshold - 1, largest - threshold)
    below, above = (np.geomspace(1, max(gap, 1), 14) for gap in gaps)
    sizes = np.concatenate([np.geomspace(1, threshold, 8), threshold - below, threshold + above])
    return np.unique(sizes.round().clip(1, largest).astype(int))


def repeat(run: mi.Run) -> dict[str, object]:
    problem = user_table.load(run.config.data)
    table = problem.regression
    rows, rank = len(table.targets), table.rank
    sizes = training_sizes(rows, rank, problem.threshold)
    splits = table.splits(linear.shuffled_rows(rows, run.seed), sizes)
    # What `rank` rows would have, were they as evenly spread as the whole table.
    largest, smallest = table.singular_values[[0, -1]] * np.sqrt(rank / rows)
    smallest = max(smallest, largest * np.finfo(float).eps)
    low, high = np.floor(np.log10(1e-3 * smallest**2)), np.ceil(np.log10(10 * largest**2))
    ridges = 10 ** np.arange(low, high + 0.1, np.ceil(2 * (high - low) / _MOST_RIDGES) / 2)
    cutoffs = [float(f"{share * smallest:.2g}") for share in (0.03, 0.1, 0.3, 1)]
    modes = sorted({max(1, problem.threshold * quarters // 4) for quarters in (1, 2, 3)})
    found = linear.unablated(table, splits) | linear.ablated(table, splits, cutoffs, modes)
    return {
        **found,
        **linear.with_ridge(splits, list(ridges)),
        **splits.factors()._asdict(),
        "threshold": problem.threshold,
        "rank": rank,
        "is_exact": problem.is_exact,
        "test_mse_at_threshold": found["test_mse"][sizes == problem.threshold].item(),
        "target": problem.target,
        "rows_read": problem.rows_read,
        "rows_used": rows,
        "features": len(problem.features),
        "feature_names": np.array(problem.features),
        "ideal_mse": table.ideal_mse,
        "target_variance": table.targets.var(),
    }
