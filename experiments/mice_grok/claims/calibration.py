"""Is the test for a trend to be trusted? On simulated cohorts, at each correlation between days."""

from __future__ import annotations

from functools import partial

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    NoDataError,
    at_each,
    claim,
    finished,
    having,
    required,
    share,
)

from ..by_day import MEASURES
from ..cohort import LEARNING, PERSISTENCE
from .recordings import LEVEL

_TOLERATED = 1.5 * LEVEL
TESTS = {
    "correlated": "our test",
    "matched": "days taken as independent",
    "observed": "days taken as independent, with unequal counts",
}


def cohorts(runs: mi.Runs) -> pd.DataFrame:
    table = finished(runs)
    if "correlated_fisher_p" not in table:
        raise NoDataError("These cohorts were measured without the test for correlated days.")
    return table


def rejects(rows: pd.DataFrame, test: str, metric: str) -> pd.Series[bool]:
    """In a cohort that learns, only a trend for the better counts."""
    is_better = MEASURES[metric][1] * rows[f"{test}_{metric}_slope"] > 0
    return (rows[f"{test}_{metric}_p"] < LEVEL) & (is_better | (rows[LEARNING] <= 0))


def day_to_day_correlation(rows: pd.DataFrame, metric: str) -> float:
    """1 − E(xₜ₊₁ − xₜ)²/2 over the variance between mice, which no trend or short series biases."""
    return float(1 - rows[f"{metric}_step_variance"].mean() / rows[f"{metric}_variance"].mean())


def _rejections(runs: mi.Runs, metric: str, *, planted: bool) -> Evidence:
    table = cohorts(runs)
    rows = (
        required(table[table[LEARNING] > 0], "No cohort learns.")
        if planted
        else having(table, LEARNING, 0)
    )
    note = (
        f"Its correlation from day to day is {day_to_day_correlation(rows, metric):.2f}. With days "
        f"taken as independent: {rejects(rows, 'matched', metric).mean():.1%}; and without equal "
        f"counts too: {rejects(rows, 'observed', metric).mean():.1%}."
    )
    return share(rows, note, rejects(rows, "correlated", metric))


CLAIMS = [
    at_each(each, PERSISTENCE, "persistence")
    for metric, (label, _) in MEASURES.items()
    for each in (
        claim(
            f"{metric}_trend_is_calibrated",
            f"Simulated cohorts without learning seldom show a trend in: {label}.",
            f"the share with a p-value below {LEVEL}",
            partial(_rejections, metric=metric, planted=False),
            below=_TOLERATED,
        ),
        claim(
            f"{metric}_trend_finds_learning",
            f"Simulated cohorts that learn mostly show it in: {label}.",
            f"the share with an improvement whose p-value is below {LEVEL}",
            partial(_rejections, metric=metric, planted=True),
            above=0.5,
        ),
    )
]
