"""What the circles of Model A (little attention) and Model B (full attention) compute."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, mean, measured, paired, required

from ..ranges import BOUNDS, LEAD
from ..selection import full_attention, little_attention, only_solved

End = Callable[[pd.DataFrame], pd.DataFrame]
_EARLY = 0.25  # of training


def _pizza_over_clock(runs: mi.Runs, end: End) -> Evidence:
    table, note = only_solved(end(measured(runs, "circles")))
    main = table[table["is_key"].astype(bool)]
    note += f" They have {len(main)} key circles."
    return mean(main, note, main["pizza"] - main["clock"], bounds=LEAD)


def _companions(runs: mi.Runs) -> Evidence:
    table, note = only_solved(little_attention(measured(runs, "circles")))
    found = table[(table["accompanies"] > 0) & ~table["is_key"].astype(bool)]
    note += f" They have {len(found)} such circles."
    return mean(found, note, "accompanying", bounds=BOUNDS["accompanying"])


def _early(runs: mi.Runs, end: End) -> tuple[pd.DataFrame, str]:
    table = end(measured(runs, "history"))
    early = table[table["snapshot"].between(1, _EARLY * table["step"])]
    return only_solved(required(early, "There is no snapshot in the first quarter of training."))


def _companions_help(runs: mi.Runs) -> Evidence:
    table, note = _early(runs, little_attention)
    return mean(table, note, table["with_companions"] - table["with_others"], bounds=(-1, 1))


def _pizza_fades(runs: mi.Runs) -> Evidence:
    early, note = _early(runs, full_attention)
    last = measured(runs, "history").query("snapshot == step").set_index("run_id")
    lead, final_lead = early["pizza"] - early["clock"], last["pizza"] - last["clock"]
    faded = lead - early["run_id"].map(final_lead).astype(float).clip(lower=0)
    return mean(early, note, faded, bounds=(LEAD[0] - LEAD[1], LEAD[1]))


def _probe(runs: mi.Runs) -> Evidence:
    table, note = only_solved(full_attention(measured(runs, "probes")))
    before_mlp = table[table["site"] == "after attention"]
    return paired(before_mlp, note, "r_squared", "feature", "Clock", "Pizza")


CLAIMS = [
    claim(
        "circles_are_pizzas_without_attention",
        "With little attention, an isolated circle fits the Pizza's formula better.",
        "variance explained by the Pizza minus that by the Clock, over key circles",
        partial(_pizza_over_clock, end=little_attention),
        above=0,
    ),
    claim(
        "circles_are_clocks_with_attention",
        "With full attention, an isolated circle fits the Clock's formula better.",
        "variance explained by the Pizza minus that by the Clock, over key circles",
        partial(_pizza_over_clock, end=full_attention),
        below=0,
    ),
    claim(
        "accompanying_pizzas",
        "With little attention, lesser circles at doubled frequencies are accompanying pizzas.",
        "the variance that the accompanying formula explains, over such circles",
        _companions,
        above=0.5,
    ),
    claim(
        "companions_help_early",
        "With little attention, accompanying circles help early in training.",
        "accuracy with the key circles and their companions minus that with as many other "
        "frequencies, over snapshots in the first quarter of training",
        _companions_help,
        above=0,
    ),
    claim(
        "early_pizza_fades",
        "With full attention, the largest circle is a Pizza early on, and less so at the end.",
        "the Pizza's lead over the Clock in variance explained in the first quarter of training, "
        "minus any lead that it has at the end",
        _pizza_fades,
        above=0,
    ),
    claim(
        "attention_multiplies",
        "With full attention, the MLP's input holds the Clock's features more than the Pizza's.",
        "a linear probe's held-out R² for the Clock's features minus that for the Pizza's",
        _probe,
        above=0,
    ),
]
