"""Do MLPs, Pizzas and Clocks run one algorithm? Each must pass the same three tests."""

from __future__ import annotations

from functools import partial

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    NoDataError,
    all_of,
    claim,
    finished,
    having,
    mean,
    measured,
    untested,
)

from ..ranges import BOUNDS
from ..selection import only_solved
from ..task import ARCHITECTURE, ARCHITECTURES
from .robustness import KEPT

NAMES = {"mlp": "MLP", "pizza": "Pizza", "clock": "Clock"}
_SIMPLE = 0.9
_NO_PATH = "Give a folder of the authors' checkpoints with --config.data.path=FOLDER."


def released_networks(runs: mi.Runs) -> pd.DataFrame:
    """A row for each network in `data.path`."""
    if "released" not in runs.outputs:
        raise NoDataError(_NO_PATH)
    table = runs.measured("released").drop_duplicates("network")
    return table.drop(columns=["run_id", "seed", "step", *runs.swept]).reset_index(drop=True)


def _mean(runs: mi.Runs, architecture: str, metric: str, output: str | None) -> Evidence:
    table = measured(runs, output) if output else finished(runs)
    return mean(
        *only_solved(having(table, ARCHITECTURE, architecture)), metric, bounds=BOUNDS[metric]
    )


def _tests(architecture: str) -> list[mi.Claim]:
    name, evidence = NAMES[architecture], partial(_mean, architecture=architecture)
    return [
        claim(
            f"{architecture}_neurons_are_simple",
            f"{name}: first-layer neurons are single sinusoids in a and in b.",
            "the mean over runs of the live neurons' median R²",
            partial(evidence, metric="median_r_squared", output=None),
            above=_SIMPLE,
        ),
        claim(
            f"{architecture}_fits_replace_neurons",
            f"{name}: those fits can replace the neurons.",
            "the mean accuracy with them in place",
            partial(evidence, metric="substituted_accuracy", output=None),
            above=KEPT,
        ),
        claim(
            f"{architecture}_clusters_output_cosets",
            f"{name}: a cluster's logits are mostly a cosine of c − a − b.",
            # An ideal Pizza scores 8/π² = 0.81, since its amplitude depends on a − b.
            "that model's mean R² over clusters",
            partial(evidence, metric="cosine_r_squared", output="votes"),
            above=0.5,
        ),
    ]


def _released(runs: mi.Runs) -> mi.Finding:
    table = released_networks(runs)
    kept = table[table["accuracy"] == 1]
    note = f"Uses the {len(kept)} of {len(table)} networks at 100%."
    if kept.empty:
        return mi.Finding("inconclusive", note=note)
    passes = (kept["median_r_squared"] > _SIMPLE) & (kept["substituted_accuracy"] > KEPT)
    if not passes.all():
        note += f" Not so in {', '.join(kept['network'][~passes])}."
    return mi.Finding("holds" if passes.all() else "fails", passes.mean(), None, len(kept), note)


_PARTS = [each for architecture in ARCHITECTURES for each in _tests(architecture)]

CLAIMS = [
    *_PARTS,
    all_of("one_algorithm", "MLPs, Pizzas and Clocks share the algorithm.", _PARTS),
    mi.Claim(
        "released_networks_agree",
        "The released networks have simple neurons, which their fits can replace.",
        f"Holds if every one at 100% has a median R² above {_SIMPLE} and keeps an accuracy above "
        f"{KEPT}. They are no sample, so the share that do has no interval.",
        _released,
    ),
    untested(
        "universal_across_groups",
        "Coset circuits are universal across groups.",
        "Only cyclic groups are trained here. The paper offers this as a conjecture.",
    ),
]
