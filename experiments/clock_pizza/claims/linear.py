"""The paper's statements about its five MLPs (appendices E and L)."""

from __future__ import annotations

from functools import partial

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, finished, having, mean, paired, required

from ..ranges import BOUNDS
from ..selection import IRRELEVANCE, only_solved


def _against_alpha(runs: mi.Runs, variant: str) -> Evidence:
    table = finished(runs)
    for needed in (variant, "alpha"):
        having(table, "variant", needed)
    both = table[table["variant"].isin([variant, "alpha"])]
    return paired(
        *only_solved(both), IRRELEVANCE, "variant", variant, "alpha", bounds=BOUNDS[IRRELEVANCE]
    )


def _mean_of(runs: mi.Runs, variant: str, metric: str) -> Evidence:
    table = having(finished(runs), "variant", variant)
    return mean(
        *only_solved(required(table if metric in table else table[:0], f"No run has {metric}.")),
        metric,
        bounds=BOUNDS[metric],
    )


CLAIMS = [
    *(
        claim(
            f"{variant}_is_more_pizza_than_alpha",
            f"Model {variant} is more like a Pizza than model alpha is.",
            f"{IRRELEVANCE} of {variant} minus that of alpha, paired by seed",
            partial(_against_alpha, variant=variant),
            below=0,
        )
        for variant in ("beta", "gamma")
    ),
    claim(
        "alpha_prime_is_like_alpha",
        "Separate embeddings leave model alpha much as it is.",
        f"{IRRELEVANCE} of alpha_prime minus that of alpha, paired by seed",
        partial(_against_alpha, variant="alpha_prime"),
        above=-0.1,
        below=0.1,
    ),
    claim(
        "delta_is_no_pizza",
        "The logits of model delta, which concatenates, hardly depend on a - b.",
        f"mean {IRRELEVANCE} of delta",
        partial(_mean_of, variant="delta", metric=IRRELEVANCE),
        above=mi.analysis.PIZZA_DISTANCE_IRRELEVANCE,
    ),
    claim(
        "second_relu_is_idle",
        "Model beta still solves the task without its second ReLU.",
        "beta's mean accuracy on all pairs without it",
        partial(_mean_of, variant="beta", metric="accuracy_without_second_relu"),
        above=0.99,
    ),
    claim(
        "units_serve_one_circle",
        "Each first-layer unit of model beta serves one circle.",
        "the share of the live units' input variance that lies at each one's strongest frequency",
        partial(_mean_of, variant="beta", metric="unit_purity"),
        above=0.9,
    ),
]
