"""Do MLPs, Pizzas and Clocks run one algorithm? The paper's test is to replace neurons by fits."""

from __future__ import annotations

from functools import partial

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    NoDataError,
    all_of,
    at_each,
    claim,
    finished,
    having,
    measured,
    median,
    untested,
)

from ..ranges import GOOD_FIT, KEPT, SIMPLE
from ..selection import only_solved
from ..task import ARCHITECTURE, ARCHITECTURES, WIDTH

NAMES = {"mlp": "MLP", "pizza": "Pizza", "clock": "Clock"}
_NO_PATH = "Give a folder of the authors' checkpoints with --config.data.path=FOLDER."


def released_networks(runs: mi.Runs) -> pd.DataFrame:
    """A row for each network in `data.path`."""
    if "released" not in runs.outputs:
        raise NoDataError(_NO_PATH)
    table = runs.measured("released").drop_duplicates("network")
    return table.drop(columns=["run_id", "seed", "step", *runs.swept]).reset_index(drop=True)


def _median(runs: mi.Runs, architecture: str, metric: str, output: str | None) -> Evidence:
    table = measured(runs, output) if output else finished(runs)
    return median(*only_solved(having(table, ARCHITECTURE, architecture)), metric)


def _tests(architecture: str) -> list[mi.Claim]:
    name, evidence = NAMES[architecture], partial(_median, architecture=architecture)
    claims = [
        claim(
            f"{architecture}_fits_replace_neurons",
            f"{name}: fitted sinusoids can replace the first layer's neurons.",
            "the accuracy with them in place, in the median seed",
            partial(evidence, metric="substituted_accuracy", output=None),
            above=KEPT,
        ),
        claim(
            f"{architecture}_neurons_are_simple",
            f"{name}: those neurons are single sinusoids in a and in b, to an R² of {SIMPLE}.",
            "the live neurons' median R², in the median seed",
            partial(evidence, metric="median_r_squared", output=None),
            above=SIMPLE,
        ),
        claim(
            f"{architecture}_clusters_output_cosets",
            f"{name}: a cluster's logits are a cosine of c − a − b, to an R² of {GOOD_FIT}.",
            "that model's mean R² over clusters, in the median seed. An ideal Pizza scores only "
            "8/π² = 0.81, since its amplitude depends on a − b",
            partial(evidence, metric="cosine_r_squared", output="votes"),
            above=GOOD_FIT,
        ),
    ]
    return [at_each(each, WIDTH, "width") for each in claims]


def _released(runs: mi.Runs) -> mi.Finding:
    table = released_networks(runs)
    kept = table[table["accuracy"] == 1]
    note = f"Uses the {len(kept)} of {len(table)} networks at 100%."
    if kept.empty:
        return mi.Finding("inconclusive", note=note)
    passes = (kept["median_r_squared"] > SIMPLE) & (kept["substituted_accuracy"] > KEPT)
    if not passes.all():
        note += f" Not so in {', '.join(kept['network'][~passes])}.".replace("_", " ")
    return mi.Finding("holds" if passes.all() else "fails", passes.mean(), None, len(kept), note)


_TESTS = [_tests(architecture) for architecture in ARCHITECTURES]

CLAIMS = [
    all_of(
        "one_algorithm",
        "MLPs, Pizzas and Clocks share the algorithm: in each, sinusoids can replace the neurons.",
        [own[0] for own in _TESTS],
    ),
    *(each for own in _TESTS for each in own),
    mi.Claim(
        "released_networks_agree",
        "The released networks have simple neurons, which their fits can replace.",
        f"Holds if every one at 100% has a median R² above {SIMPLE} and keeps an accuracy above "
        f"{KEPT}. They are no sample, so the share that do has no interval.",
        _released,
    ),
    untested(
        "universal_across_groups",
        "Coset circuits are universal across groups.",
        "Only cyclic groups are trained here. The paper offers this as a conjecture.",
    ),
]
