"""Why the smallest singular value dips at the threshold."""

from __future__ import annotations

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, finished, having, mean, required

from ..datasets import NAME
from ..repeats import Repeats
from .linear import lowest_at_threshold, on_each

ROWS, COLUMNS = "gaussian.rows", "gaussian.columns"
_LOWEST = "the median smallest singular value at N = D over the lowest median at any other N"


def gaussian(runs: mi.Runs) -> pd.DataFrame:
    return having(finished(runs), NAME, "gaussian")


def _law(runs: mi.Runs) -> Evidence:
    table = gaussian(runs)
    large = required(table[table[[ROWS, COLUMNS]].min(axis=1) >= 100], "No matrix is that large.")
    return mean(large, f"Uses {len(large):,} of {len(table):,} matrices.", "law_distance")


CLAIMS = [
    *on_each(
        "singular_value_dips",
        "the smallest singular value is lowest at the threshold.",
        _LOWEST,
        lowest_at_threshold,
        below=1,
    ),
    claim(
        "singular_value_dips_cloud",
        "So it is in a Gaussian cloud in three dimensions.",
        _LOWEST,
        lambda runs: lowest_at_threshold(Repeats(runs, "cloud")),
        below=1,
    ),
    claim(
        "marchenko_pastur",
        "Gaussian matrices follow the Marchenko-Pastur law, whose lower edge is 0 at N = D.",
        "the mean Kolmogorov distance from it, in matrices of at least 100 by 100",
        _law,
        below=0.05,
    ),
]
