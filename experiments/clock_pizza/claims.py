"""The paper's claims about the attention rate.

The thresholds are the paper's. So is the filter to runs at 100% test accuracy. The paper's main
figure also keeps only circular embeddings; small networks rarely reach that bar, so we do not.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

import mechinterp as mi

from .measures import PIZZA_DISTANCE_IRRELEVANCE, PIZZA_SYMMETRICITY, RATE, solved, table_with_rates

SYMMETRICITY = "gradient_symmetricity"
# The paper drew its boundary at 0.6 from the wrong-logit variant.
IRRELEVANCE = "distance_irrelevance_wrong_logit"
LOW, HIGH = 0.1, 0.9  # the first and last tenth of the range of rates


def _is_low(rate: float) -> bool:
    return rate <= LOW


def _is_high(rate: float) -> bool:
    return rate >= HIGH


def _kept(runs: mi.Runs, metric: str) -> tuple[pd.DataFrame, str]:
    """Seed, rate and metric of the solved runs, and a note of how many those are."""
    table = table_with_rates(solved(runs)).reindex(columns=["seed", RATE, metric]).dropna()
    return table, f"Uses the {len(table)} of {len(runs)} runs that reached 100% test accuracy."


def _mean_at_one_end(runs: mi.Runs, metric: str, high: bool, **limit: float) -> mi.Finding:
    end = runs.where({RATE: _is_high if high else _is_low})
    if not len(end):
        return mi.Finding("untested", note="No run has an attention rate at that end.")
    table, note = _kept(end, metric)
    estimate = mi.analysis.over_seeds(table[metric], table["seed"])
    return mi.Finding.from_interval(estimate, **limit, runs=len(table), note=note)


def _slope(rows: np.ndarray) -> float:
    rate, value = (rows - rows.mean(axis=0)).T
    return float(rate @ value / (rate @ rate)) if np.ptp(rows[:, 0]) else float("nan")


def _trend(runs: mi.Runs, metric: str, **limit: float) -> mi.Finding:
    if RATE in runs.config:
        return mi.Finding("untested", note="The attention rate is not swept.")
    table, note = _kept(runs, metric)
    estimate = mi.analysis.over_seeds(table[[RATE, metric]], table["seed"], _slope)
    return mi.Finding.from_interval(estimate, **limit, runs=len(table), note=note)


def _rule(quantity: str, side: str) -> str:
    return (
        f"Holds if the 95% interval over seeds of {quantity} lies wholly {side}, and fails if it "
        "lies wholly on the other side. Runs at 100% test accuracy only; at least four seeds."
    )


PHASE_CLAIMS = (
    mi.Claim(
        "symmetricity_falls_with_attention",
        "Gradient symmetricity falls as the attention rate rises.",
        _rule(f"the least-squares slope of {SYMMETRICITY} on the rate", "below 0"),
        partial(_trend, metric=SYMMETRICITY, below=0),
    ),
    mi.Claim(
        "irrelevance_rises_with_attention",
        "Distance irrelevance rises as the attention rate rises.",
        _rule(f"the least-squares slope of {IRRELEVANCE} on the rate", "above 0"),
        partial(_trend, metric=IRRELEVANCE, above=0),
    ),
    mi.Claim(
        "pizza_gradients_without_attention",
        "With little attention, gradients are symmetric, as in a Pizza.",
        _rule(f"mean {SYMMETRICITY} at rates up to {LOW}", f"above {PIZZA_SYMMETRICITY}"),
        partial(_mean_at_one_end, metric=SYMMETRICITY, high=False, above=PIZZA_SYMMETRICITY),
    ),
    mi.Claim(
        "pizza_logits_without_attention",
        "With little attention, logits depend on a - b, as in a Pizza.",
        _rule(f"mean {IRRELEVANCE} at rates up to {LOW}", f"below {PIZZA_DISTANCE_IRRELEVANCE}"),
        partial(_mean_at_one_end, metric=IRRELEVANCE, high=False, below=PIZZA_DISTANCE_IRRELEVANCE),
    ),
    mi.Claim(
        "clock_gradients_with_attention",
        "With full attention, gradients are asymmetric, as in a Clock.",
        _rule(f"mean {SYMMETRICITY} at rates from {HIGH}", f"below {PIZZA_SYMMETRICITY}"),
        partial(_mean_at_one_end, metric=SYMMETRICITY, high=True, below=PIZZA_SYMMETRICITY),
    ),
    mi.Claim(
        "clock_logits_with_attention",
        "With full attention, logits hardly depend on a - b, as in a Clock.",
        _rule(f"mean {IRRELEVANCE} at rates from {HIGH}", f"above {PIZZA_DISTANCE_IRRELEVANCE}"),
        partial(_mean_at_one_end, metric=IRRELEVANCE, high=True, above=PIZZA_DISTANCE_IRRELEVANCE),
    ),
)
