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
    median,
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
    circular,
    full_attention,
    little_attention,
    only_solved,
    pizza_labels,
)
from ..settings import ATTENTION_RATE, DEPTH, WIDTH
from .circles import FORMULAS

if TYPE_CHECKING:
    import pandas as pd

_GRADIENT_LIMIT = mi.analysis.PIZZA_SYMMETRICITY
_LOGIT_LIMIT = mi.analysis.PIZZA_DISTANCE_IRRELEVANCE
_METRICS = {
    "gradient": (SYMMETRICITY, "gradient symmetricity"),
    "logit": (IRRELEVANCE, "distance irrelevance"),
}
_SAME_BOUNDARY = 0.15
# Our fits to the authors' tables: the slopes of symmetricity and of irrelevance on the rate. One
# that is under 0.1, or not in those tables, is 0 here. A trend must reach half of theirs.
_AUTHORS_SLOPES = {
    "": (-0.56, 0.50),
    "_depth_2": (-0.28, 0),
    "_depth_3": (-0.51, 0.15),
    "_depth_4": (-0.55, 0),
    "_separate_embeddings": (0, 0.51),
    "_equals_token": (0, 0.57),
}


def _trend(runs: mi.Runs, metric: str, within: tuple[str, object] | None = None) -> Evidence:
    table = having(finished(runs), *within) if within else finished(runs)
    if within and within[0] == DEPTH:
        kept = varying(table, ATTENTION_RATE)[table["test_accuracy"] >= 0.95]
        note = f"Uses the {len(kept)} of {len(table)} runs that reached 95% test accuracy."
        return slope(kept, note, metric, ATTENTION_RATE)
    return slope(*only_solved(varying(table, ATTENTION_RATE)), metric, ATTENTION_RATE)


def _at_end(runs: mi.Runs, end: Callable[[pd.DataFrame], pd.DataFrame], metric: str) -> Evidence:
    return median(*only_solved(end(finished(runs))), metric)


def _boundary(runs: mi.Runs, metric: str) -> Evidence:
    table, note = only_solved(having(varying(finished(runs), ATTENTION_RATE), WIDTH, 128))
    if len(round_ones := circular(table)):
        among = boundaries.position(round_ones, metric)
        note += (
            (
                f" Among the {len(round_ones)} circular ones it is {among.value:.3f}, against the "
                f"authors' {boundaries.AUTHORS_AT_128[metric]}."
            )
            .replace("-", "−")
            .replace("nan", "undefined")
        )
    where = f"At p = {finished(runs)['task.modulus'].max()} and width 128."
    return Evidence(boundaries.position(table, metric), len(table), f"{where} {note}")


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
    table, note = only_solved(table)
    note += " The paper keeps unsolved runs too."
    return paired(table, note, CIRCULARITY, "deeper", True, False, bounds=BOUNDS[CIRCULARITY])


def _with_circles(runs: mi.Runs) -> pd.DataFrame:
    return required(finished(runs).dropna(subset=CIRCULARITY), "Circularity is undefined here.")


def _trends(suffix: str, setting: str, within: tuple[str, object] | None) -> list[mi.Claim]:
    fall, rise = (each / 2 for each in _AUTHORS_SLOPES.get(suffix, (0, 0)))
    by = ", by half the authors' slope or more"
    return [
        claim(
            f"symmetricity_falls_with_attention{suffix}",
            f"Gradient symmetricity falls as attention rises{setting}{by if fall else ''}.",
            "its least-squares slope on the attention rate",
            partial(_trend, metric=SYMMETRICITY, within=within),
            below=fall,
        ),
        claim(
            f"irrelevance_rises_with_attention{suffix}",
            f"Distance irrelevance rises as attention rises{setting}{by if rise else ''}.",
            "its least-squares slope on the attention rate",
            partial(_trend, metric=IRRELEVANCE, within=within),
            above=rise,
        ),
    ]


PHASE = [
    *(
        claim(
            f"{name}_boundary_is_the_authors",
            f"By {label}, Pizzas give way to Clocks within {_SAME_BOUNDARY} of the authors' rate.",
            "the rate at which a logistic fit to the Pizza label crosses a half",
            partial(_boundary, metric=metric),
            above=boundaries.AUTHORS_SOLVED_AT_128[metric] - _SAME_BOUNDARY,
            below=boundaries.AUTHORS_SOLVED_AT_128[metric] + _SAME_BOUNDARY,
        )
        for name, (metric, label) in _METRICS.items()
    ),
    *_trends("", "", None),
    claim(
        "pizza_gradients_without_attention",
        "With little attention, gradients are symmetric, as in a Pizza.",
        f"the median seed's gradient symmetricity at rates up to {LOW}",
        partial(_at_end, end=little_attention, metric=SYMMETRICITY),
        above=_GRADIENT_LIMIT,
    ),
    claim(
        "pizza_logits_without_attention",
        "With little attention, logits depend on a - b, as in a Pizza.",
        f"the median seed's distance irrelevance at rates up to {LOW}",
        partial(_at_end, end=little_attention, metric=IRRELEVANCE),
        below=_LOGIT_LIMIT,
    ),
    claim(
        "clock_gradients_with_attention",
        "With full attention, gradients are asymmetric, as in a Clock.",
        f"the share with gradient symmetricity above {_GRADIENT_LIMIT} at rates from {HIGH}",
        partial(_pizza_with_attention, metric=SYMMETRICITY),
        below=0.5,
    ),
    claim(
        "clock_logits_with_attention",
        "With full attention, logits hardly depend on a - b, as in a Clock.",
        f"the median seed's distance irrelevance at rates from {HIGH}",
        partial(_at_end, end=full_attention, metric=IRRELEVANCE),
        above=_LOGIT_LIMIT,
    ),
    *(
        claim(
            f"{name}_boundary_rises_with_width",
            f"A wider network needs more attention to lose the Pizza's {name}s.",
            f"the move of the boundary in {label} for each doubling of the width, which must reach "
            "half of the authors'",
            partial(_boundary_slope, metric=metric),
            above=boundaries.AUTHORS_LINE[metric][1] / 2,
        )
        for name, (metric, label) in _METRICS.items()
    ),
    claim(
        "metrics_oppose",
        "Networks with more symmetric gradients have lower distance irrelevance.",
        "Spearman's correlation of gradient symmetricity and distance irrelevance",
        _correlation,
        below=-0.78 / 2,  # half of the authors'
    ),
    claim(
        "few_pizzas_with_attention",
        "With full attention, a Pizza is the exception.",
        f"the share with distance irrelevance below {_LOGIT_LIMIT} at rates from {HIGH}",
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
    *FORMULAS,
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

_VARIANTS = {
    "gelu": "with GELU",
    "separate_embeddings": "with separate embeddings",
    "equals_token": "with an equals token",
    "causal": "with a causal mask",
    "fixed_circles": "with fixed circles for embeddings",
    "fixed_sinusoids": "with fixed sinusoids for embeddings",
}
BY_VARIANT = [
    each
    for name, setting in _VARIANTS.items()
    for each in _trends(f"_{name}", f", {setting}", ("variant", name))
]
