"""Does the account hold across learning rates, penalties and depths? On the solved runs."""

from __future__ import annotations

from functools import partial

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, finished, measured, required, share

from ..ranges import KEPT, SIMPLE
from ..selection import only_solved
from ..task import DEPTH, LEARNING_RATE, MODULUS, PENALTY, WIDTH


def _solved(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """With a count of the settings that the filter leaves, which may be few."""
    kept, note = only_solved(table)
    left, tried = (len(each.groupby([DEPTH, LEARNING_RATE, PENALTY])) for each in (kept, table))
    depths = ", ".join(map(str, sorted(set(table[DEPTH]))))
    where = f"At n = {table[MODULUS].max()}, width {table[WIDTH].max():,} and depth {depths}."
    return kept, f"{where} {note} They come from {left} of {tried} settings."


def _first_layer(runs: mi.Runs, metric: str, least: float, *, deep: bool) -> Evidence:
    table = finished(runs)
    missing = f"No run has {'several hidden layers' if deep else 'one hidden layer'}."
    table, note = _solved(required(table[(table[DEPTH] > 1) == deep], missing))
    return share(table, note, table[metric] >= least)


def _deeper_layers(runs: mi.Runs, *, sums: bool) -> Evidence:
    table = measured(runs, "layer_fits")
    table = table[(table["layer"] > 1) & (table["with_sums"] == sums)]
    table, note = _solved(required(table, "No run has several hidden layers."))
    worst = table.groupby(["run_id", "seed"])[["layer_accuracy"]].min().reset_index()
    return share(worst, note, worst["layer_accuracy"] >= KEPT)


CLAIMS = [
    claim(
        "deeper_layers_are_sums_of_sinusoids",
        "A deeper layer can be replaced by sinusoids in a and in b, at the clusters' frequencies.",
        f"the share of runs that keep {KEPT:.1%} accuracy whichever deeper layer is replaced",
        partial(_deeper_layers, sums=False),
        above=0.5,
    ),
    claim(
        "deeper_layers_with_sums",
        "A deeper layer can be replaced if sinusoids in a + b are allowed too.",
        f"the share of runs that keep {KEPT:.1%} accuracy whichever deeper layer is replaced",
        partial(_deeper_layers, sums=True),
        above=0.5,
    ),
    *(
        each
        for deep, name, where in (
            (False, "shallow", "With one hidden layer"),
            (True, "deep", "With several hidden layers"),
        )
        for each in (
            claim(
                f"simple_across_{name}_settings",
                f"{where}, most solved networks have sinusoids for first-layer neurons.",
                f"the share of runs with a median R² of {SIMPLE} or more",
                partial(_first_layer, metric="median_r_squared", least=SIMPLE, deep=deep),
                above=0.5,
            ),
            claim(
                f"substitution_across_{name}_settings",
                f"{where}, fits can replace the first layer in most solved networks.",
                f"the share of runs that keep {KEPT:.1%} accuracy",
                partial(_first_layer, metric="substituted_accuracy", least=KEPT, deep=deep),
                above=0.5,
            ),
        )
    ),
]
