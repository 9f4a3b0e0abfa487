"""The paper's statements about its five MLPs (appendices E and L)."""

from __future__ import annotations

from functools import partial

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, finished, having, median, paired_median, required

from ..selection import IRRELEVANCE, only_solved

_PIZZA = mi.analysis.PIZZA_DISTANCE_IRRELEVANCE
_MEDIAN = "in the median seed"


def _against_alpha(runs: mi.Runs, variant: str) -> Evidence:
    table = finished(runs)
    for needed in (variant, "alpha"):
        having(table, "variant", needed)
    both, note = only_solved(table[table["variant"].isin([variant, "alpha"])])
    return paired_median(both, note, IRRELEVANCE, "variant", variant, "alpha")


def _median_of(runs: mi.Runs, variant: str, metric: str) -> Evidence:
    table = having(finished(runs), "variant", variant)
    table = required(table if metric in table else table[:0], f"No run has {metric}.")
    return median(*only_solved(table), metric)


CLAIMS = [
    claim(
        "beta_is_a_pizza",
        "The logits of model beta depend on a - b, as a Pizza's do.",
        f"its distance irrelevance, {_MEDIAN}",
        partial(_median_of, variant="beta", metric=IRRELEVANCE),
        below=_PIZZA,
    ),
    *(
        claim(
            f"{variant}_is_more_pizza_than_alpha",
            f"Model {variant} has a lower distance irrelevance than model alpha.",
            f"the difference, {_MEDIAN}",
            partial(_against_alpha, variant=variant),
            below=0,
        )
        for variant in ("beta", "gamma")
    ),
    claim(
        "alpha_prime_is_like_alpha",
        "Separate embeddings leave model alpha much as it is.",
        f"the change that they make to its distance irrelevance, {_MEDIAN}",
        partial(_against_alpha, variant="alpha_prime"),
        above=-0.1,
        below=0.1,
    ),
    claim(
        "delta_is_no_pizza",
        "The logits of model delta, which concatenates, hardly depend on a - b.",
        f"its distance irrelevance, {_MEDIAN}",
        partial(_median_of, variant="delta", metric=IRRELEVANCE),
        above=0.9,  # all five models pass the Pizza's threshold, so that would say nothing
    ),
    claim(
        "second_relu_is_idle",
        "Model beta still solves the task without its second ReLU.",
        f"its accuracy on all pairs without it, {_MEDIAN}",
        partial(_median_of, variant="beta", metric="accuracy_without_second_relu"),
        above=0.99,
    ),
    claim(
        "units_serve_one_circle",
        "Each first-layer unit of model beta serves one circle.",
        f"the share of the live units' input variance at each one's strongest frequency, {_MEDIAN}",
        partial(_median_of, variant="beta", metric="unit_purity"),
        above=0.9,
    ),
]
