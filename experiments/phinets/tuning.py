"""Each method's kNN gain over its untrained self, by its settings, and the best of those."""

from __future__ import annotations

from typing import Any

import pandas as pd

import mechinterp as mi

from .settings import LEARNING_RATE, OFF_DIAGONAL
from .variants import by_variant, images


def gains(runs: mi.Runs) -> pd.DataFrame:
    table = by_variant(runs)
    return table.assign(gain=table["knn_accuracy"] - table["knn_accuracy_untrained"])


def best_settings(runs: mi.Runs) -> dict[str, Any]:
    """By the mean gain over seeds."""
    means = gains(runs).groupby(["variant", LEARNING_RATE, OFF_DIAGONAL])["gain"].mean()
    best = means.reset_index().sort_values("gain").groupby("variant").last()
    return {"images": images(runs), "best": best.to_dict("index")}
