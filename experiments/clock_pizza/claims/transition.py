"""The transition from Pizza to Clock: in `phase`, and again by depth and by variant.

The thresholds are the paper's. So is the filter to runs at 100% test accuracy, which we lower to
95% for deep networks, since few small ones get further. The paper's main figure also keeps
only circular embeddings; small networks rarely reach that bar, so we do not.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    claim,
    finished,
    having,
    mean,
    paired,
    required,
    share,
    slope,
    varying,
)

from .. import answers, boundaries
from ..ranges import BOUNDS
from ..selection import (
    CIRCULARITY,
    HIGH,
    IRRELEVANCE,
    LOW,
    SYMMETRICITY,
    full_attention,
    little_attention,
    only_solved,
    pizza_labels,
    solved,
)
from ..settings import ATTENTION_RATE, DEPTH, WIDTH

if TYPE_CHECKING:
    import pandas as pd

_GRADIENT_LIMIT = mi.analysis.PIZZA_SYMMETRICITY
_LOGIT_LIMIT = mi.analysis.PIZZA_DISTANCE_IRRELEVANCE


def _trend(runs: mi.Runs, metric: str, within: tuple[str, object] | None = None) -> Evidence:
    table = having(finished(runs), *within) if within else finished(runs)
    if within and within[0] == DEPTH:
        kept = varying(table, ATTENTION_RATE)[table["test_accuracy"] >= 0.95]
        note = f"Uses the {len(kept)} of {len(table)} runs that reached 95% test accuracy."
        return slope(kept, note, metric, ATTENTION_RATE)
    return slope(*only_solved(varying(table, ATTENTION_RATE)), metric, ATTENTION_RATE)


def _at_end(runs: mi.Runs, end: Callable[[pd.DataFrame], pd.DataFrame], metric: str) -> Evidence:
    return mean(*only_solved(end(finished(runs))), metric, bounds=BOUNDS[metric])


def _boundary_slope(runs: mi.Runs, metric: str) -> Evidence:
    table, note = only_solved(varying(varying(finished(runs), ATTENTION_RATE), WIDTH))
    return Evidence(boundaries.slope(table, metric), len(table), note)


def _correlation(runs: mi.Runs) -> Evidence:
    table, note = only_solved(finished(runs))
    return Evidence(answers.rank_correlation(table), len(table), note)


def _pizza_with_attention(runs: mi.Runs, metric: str) -> Evidence:
    table, note = only_solved(full_attention(_with_circles(runs)))
    return share(table, note, pizza_labels(table)[metric])


def _non_circular(runs: mi.Runs) -> Evidence:
    table, note = only_solved(_with_circles(runs))
    return share(table, note, table[CIRCULARITY] < mi.analysis.CIRCULAR)


def _circularity_by_depth(runs: mi.Runs) -> Evidence:
    table = varying(_with_circles(runs), DEPTH)
    table = table.assign(deeper=table[DEPTH] > table[DEPTH].min())
    note = f"Uses all {len(table)} runs, solved or not, as the paper does here. "
    note += f"{len(solved(table))} are solved, so unfinished learning may add to the effect."
    return paired(table, note, CIRCULARITY, "deeper", True, False, bounds=BOUNDS[CIRCULARITY])


def _with_circles(runs: mi.Runs) -> pd.DataFrame:
    return required(finished(runs).dropna(subset=CIRCULARITY), "Circularity is undefined here.")


def _trends(suffix: str, setting: str, within: tuple[str, object] | None) -> list[mi.Claim]:
    kept = f"runs at {95 if within and within[0] == DEPTH else 100}% test accuracy or more"
    return [
        claim(
            f"symmetricity_falls_with_attention{suffix}",
            f"Gradient symmetricity falls as the attention rate rises{setting}.",
            f"the least-squares slope of {SYMMETRICITY} on the rate, over {kept},",
            partial(_trend, metric=SYMMETRICITY, within=within),
            below=0,
        ),
        claim(
            f"irrelevance_rises_with_attention{suffix}",
            f"Distance irrelevance rises as the attention rate rises{setting}.",
            f"the least-squares slope of {IRRELEVANCE} on the rate, over {kept},",
            partial(_trend, metric=IRRELEVANCE, within=within),
            above=0,
        ),
    ]


PHASE = [
    *_trends("", "", None),
    claim(
        "pizza_gradients_without_attention",
        "With little attention, gradients are symmetric, as in a Pizza.",
        f"mean {SYMMETRICITY} at rates up to {LOW}",
        partial(_at_end, end=little_attention, metric=SYMMETRICITY),
        above=_GRADIENT_LIMIT,
    ),
    claim(
        "pizza_logits_without_attention",
        "With little attention, logits depend on a - b, as in a Pizza.",
        f"mean {IRRELEVANCE} at rates up to {LOW}",
        partial(_at_end, end=little_attention, metric=IRRELEVANCE),
        below=_LOGIT_LIMIT,
    ),
    claim(
        "clock_gradients_with_attention",
        "With full attention, gradients are asymmetric, as in a Clock.",
        f"the share with {SYMMETRICITY} above {_GRADIENT_LIMIT} at rates from {HIGH}",
        partial(_pizza_with_attention, metric=SYMMETRICITY),
        below=0.5,
    ),
    claim(
        "clock_logits_with_attention",
        "With full attention, logits hardly depend on a - b, as in a Clock.",
        f"mean {IRRELEVANCE} at rates from {HIGH}",
        partial(_at_end, end=full_attention, metric=IRRELEVANCE),
        above=_LOGIT_LIMIT,
    ),
    *(
        claim(
            f"{name}_boundary_rises_with_width",
            f"A wider network needs more attention to lose the Pizza's {name}s.",
            f"the slope on log2(width) of the logistic boundary of the label from {metric}",
            partial(_boundary_slope, metric=metric),
            above=0,
        )
        for name, metric in (("gradient", SYMMETRICITY), ("logit", IRRELEVANCE))
    ),
    claim(
        "metrics_oppose",
        "Networks with more symmetric gradients have lower distance irrelevance.",
        f"Spearman's correlation of {SYMMETRICITY} and {IRRELEVANCE}",
        _correlation,
        below=0,
    ),
    claim(
        "few_pizzas_with_attention",
        "With full attention, a Pizza is the exception.",
        f"the share with {IRRELEVANCE} below {_LOGIT_LIMIT} at rates from {HIGH}",
        partial(_pizza_with_attention, metric=IRRELEVANCE),
        below=0.5,
    ),
    claim(
        "most_are_non_circular",
        "Most networks that solve the task are non-circular.",
        f"the share with circularity below {mi.analysis.CIRCULAR}",
        _non_circular,
        above=0.5,
    ),
]

BY_DEPTH = [
    claim(
        "deeper_is_less_circular",
        "Deeper networks have less circular embeddings.",
        "circularity at the greater depths minus that at the least, paired by seed",
        _circularity_by_depth,
        below=0,
    ),
    *(each for n in (2, 3, 4) for each in _trends(f"_depth_{n}", f", at depth {n}", (DEPTH, n))),
]

BY_VARIANT = [
    each
    for name in (
        "gelu",
        "separate_embeddings",
        "equals_token",
        "causal",
        "fixed_circles",
        "fixed_sinusoids",
    )
    for each in _trends(f"_{name}", f", in the variant {name}", ("variant", name))
]
