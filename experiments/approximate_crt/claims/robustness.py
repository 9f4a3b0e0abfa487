"""Does the account hold across learning rates, penalties and depths? On the solved runs."""

from __future__ import annotations

from functools import partial

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, finished, measured, required, share

from ..selection import only_solved
from ..task import DEPTH

KEPT = 0.99  # substitution "keeps the accuracy" from here


def _first_layer(runs: mi.Runs, metric: str, least: float, *, deep: bool) -> Evidence:
    table = finished(runs)
    missing = f"No run has {'several hidden layers' if deep else 'one hidden layer'}."
    table, note = only_solved(required(table[(table[DEPTH] > 1) == deep], missing))
    return share(table, note, table[metric] >= least)


def _deeper_layers(runs: mi.Runs, *, sums: bool) -> Evidence:
    table = measured(runs, "layer_fits")
    table = table[(table["layer"] > 1) & (table["with_sums"] == sums)]
    table, note = only_solved(required(table, "No run has several hidden layers."))
    worst = table.groupby(["run_id", "seed"])[["layer_accuracy"]].min().reset_index()
    return share(worst, note, worst["layer_accuracy"] >= KEPT)


CLAIMS = [
    *(
        each
        for deep, name, where in (
            (False, "shallow", "With one hidden layer"),
            (True, "deep", "With several hidden layers"),
        )
        for each in (
            claim(
                f"simple_across_{name}_settings",
                f"{where}, first-layer neurons are sinusoids at most settings.",
                "the share of runs with a median R² of 0.9 or more",
                partial(_first_layer, metric="median_r_squared", least=0.9, deep=deep),
                above=0.5,
            ),
            claim(
                f"substitution_across_{name}_settings",
                f"{where}, fits can replace the first layer at most settings.",
                f"the share of runs that keep {KEPT:.0%} accuracy",
                partial(_first_layer, metric="substituted_accuracy", least=KEPT, deep=deep),
                above=0.5,
            ),
        )
    ),
    claim(
        "deeper_layers_are_sums_of_sinusoids",
        "A deeper layer can be replaced by sinusoids in a and in b, at the clusters' frequencies.",
        f"the share of runs that keep {KEPT:.0%} accuracy whichever deeper layer is replaced",
        partial(_deeper_layers, sums=False),
        above=0.5,
    ),
    claim(
        "deeper_layers_with_sums",
        "It can if sinusoids in a + b are allowed too, which the paper needs only in transformers.",
        f"the share of runs that keep {KEPT:.0%} accuracy whichever deeper layer is replaced",
        partial(_deeper_layers, sums=True),
        above=0.5,
    ),
]
