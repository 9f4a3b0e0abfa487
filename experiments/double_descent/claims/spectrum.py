"""Why the smallest singular value dips at the threshold."""

from __future__ import annotations

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    NoDataError,
    claim,
    finished,
    having,
    mean,
    paired,
    required,
)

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
    return mean(
        large, f"Uses {len(large):,} of {len(table):,} matrices.", "law_distance", bounds=(0, 1)
    )


def _edge(runs: mi.Runs) -> Evidence:
    table = gaussian(runs)
    table = table.assign(
        square=table[ROWS] == table[COLUMNS], log=np.log10(table["smallest_eigenvalue"])
    )
    if table["square"].nunique() < 2:
        raise NoDataError("It takes square matrices and others.")
    return paired(table, "", "log", "square", True, False)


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
        "In a three-dimensional Gaussian cloud, the smallest singular value is lowest at N = 3.",
        _LOWEST,
        lambda runs: lowest_at_threshold(Repeats(runs, "cloud")),
        below=1,
    ),
    claim(
        "marchenko_pastur",
        "Gaussian matrices follow the Marchenko-Pastur law.",
        "the mean Kolmogorov distance from it, in matrices of at least 100 by 100",
        _law,
        below=0.05,
    ),
    claim(
        "lower_edge_reaches_zero",
        "The smallest eigenvalue is near 0 in square Gaussian matrices, and not in others.",
        "its mean log10 in square matrices minus that in others",
        _edge,
        below=-1,
    ),
]
