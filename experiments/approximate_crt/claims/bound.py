"""The Monte Carlo check of the two bounds, and what follows from it."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, finished, required

from .. import bound
from ..task import MODULUS

MARGIN, CONFIDENCE, DRAWS = "bound.margin", "bound.confidence", "bound.draws"
RULES = {"papers": bound.papers_count, "rigorous": bound.rigorous_count}


def success_rates(run: mi.Run) -> dict[str, float]:
    """Each bound's least count, and the share of random draws of that many that have the margin."""
    n, settings, found = run.config.task.modulus, run.config.bound, dict[str, float]()
    generator = np.random.default_rng(run.seed)
    for name, rule in RULES.items():
        count, distinct = rule(n, settings.margin, settings.confidence), name == "papers"
        found |= {f"{name}_count": count, f"{name}_success": math.nan}
        if count <= n // 2 or not distinct:
            drawn = (
                bound.draw_frequencies(generator, n, count, distinct=distinct)
                for _ in range(settings.draws)
            )
            found[f"{name}_success"] = float(
                np.mean([bound.relative_margin(n, each) > settings.margin for each in drawn])
            )
    return found


def draws(table: pd.DataFrame, rule: str) -> pd.DataFrame:
    """A row for each random draw. They are independent, so each counts as a seed of its own."""
    table = table.dropna(subset=f"{rule}_success").reset_index(drop=True)
    rows = table.loc[table.index.repeat(table[DRAWS]), [MODULUS, DRAWS, f"{rule}_success"]]
    successes = (rows[f"{rule}_success"] * rows[DRAWS]).round()
    success = rows.groupby(level=0).cumcount() < successes
    return rows.assign(success=success, seed=np.arange(len(rows))).reset_index(drop=True)


def _worst(runs: mi.Runs, rule: str, most_margin: float = 1) -> Evidence:
    table = finished(runs).dropna(subset=f"{rule}_success")
    table = required(table[table[MARGIN] <= most_margin], "No point has such a margin.")
    table = table.assign(spare=table[f"{rule}_success"] - table[CONFIDENCE])
    points = [rows for _, rows in table.groupby([MODULUS, MARGIN, CONFIDENCE])]
    worst = min(points, key=lambda rows: rows["spare"].mean())
    n, margin, confidence = worst[[MODULUS, MARGIN, CONFIDENCE]].iloc[0]
    note = f"The worst of {len(points)} points: n = {n:g}, δ = {margin:.3g}, ρ = {confidence:g}."
    drawn = draws(worst, rule)
    rate = mi.analysis.share_over_seeds(drawn["success"], drawn["seed"])
    spare = mi.analysis.Estimate(
        rate.value - confidence,
        rate.low - confidence,
        rate.high - confidence,
        worst["seed"].nunique(),
    )
    note += f" The interval is over its seeds' {len(drawn):,} independent draws."
    return Evidence(spare, len(worst), note)


_SPARE = "the success rate minus ρ, at the point where that is least"
CLAIMS = [
    claim(
        "log_n_frequencies_suffice",
        "O(log n) random frequencies suffice for a margin: the rigorous bound is met.",
        _SPARE,
        partial(_worst, rule="rigorous"),
        above=0,
    ),
    claim(
        "papers_bound_at_its_margin",
        "The paper's bound is met at its own margin, δ = π/e³.",
        _SPARE,
        partial(_worst, rule="papers", most_margin=0.1565),
        above=0,
    ),
    claim(
        "papers_bound_in_general",
        "The paper's bound is met at every δ and ρ.",
        _SPARE,
        partial(_worst, rule="papers"),
        above=0,
    ),
]
