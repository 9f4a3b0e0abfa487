"""What the circles of Model A (little attention) and Model B (full attention) compute."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import mechinterp as mi
from mechinterp.evidence import Evidence, all_of, claim, measured, median, paired, required

from ..ranges import GOOD_FIT
from ..selection import full_attention, little_attention, only_solved

if TYPE_CHECKING:
    import pandas as pd

End = Callable[["pd.DataFrame"], "pd.DataFrame"]
_EARLY = 0.25  # of training


def _explained(runs: mi.Runs, end: End, formula: str, rival: str = "") -> Evidence:
    table, note = only_solved(end(measured(runs, "circles")))
    main = table[table["is_key"].astype(bool)]
    note += f" They have {len(main)} key circles."
    return median(main, note, main[formula] - (main[rival] if rival else 0))


def _companions(runs: mi.Runs) -> Evidence:
    table, note = only_solved(little_attention(measured(runs, "circles")))
    found = table[(table["accompanies"] > 0) & ~table["is_key"].astype(bool)]
    note += f" They have {len(found)} such circles."
    return median(found, note, "accompanying")


def _early(runs: mi.Runs, end: End) -> tuple[pd.DataFrame, str]:
    table = end(measured(runs, "history"))
    early = table[table["snapshot"].between(1, _EARLY * table["step"])]
    return only_solved(required(early, "There is no snapshot in the first quarter of training."))


def _companions_help(runs: mi.Runs) -> Evidence:
    table, note = _early(runs, little_attention)
    return median(table, note, table["with_companions"] - table["with_others"])


def _pizza_fades(runs: mi.Runs) -> Evidence:
    early, note = _early(runs, full_attention)
    last = measured(runs, "history").query("snapshot == step").set_index("run_id")
    lead, final_lead = early["pizza"] - early["clock"], last["pizza"] - last["clock"]
    faded = lead - early["run_id"].map(final_lead).astype(float).clip(lower=0)
    return median(early, note, faded)


def _probe(runs: mi.Runs) -> Evidence:
    table, note = only_solved(full_attention(measured(runs, "probes")))
    before_mlp = table[table["site"] == "after attention"]
    return paired(before_mlp, note, "r_squared", "feature", "Clock", "Pizza")


def _is_the_formula(id: str, setting: str, end: End, formula: str, rival: str) -> list[mi.Claim]:
    """The better of two formulas may still be a bad one, so it must also fit well."""
    name, other = formula.capitalize(), rival.capitalize()
    parts = [
        claim(
            f"{formula}_formula_fits",
            f"With {setting} attention, the {name}'s formula fits an isolated circle well.",
            "the variance that it explains, over the key circles of the median seed",
            partial(_explained, end=end, formula=formula),
            above=GOOD_FIT,
        ),
        claim(
            f"{formula}_formula_leads",
            f"With {setting} attention, the {name}'s formula fits better than the {other}'s.",
            "the difference in variance explained, over the key circles of the median seed",
            partial(_explained, end=end, formula=formula, rival=rival),
            above=0,
        ),
    ]
    return [all_of(id, f"With {setting} attention, an isolated circle is a {name}.", parts), *parts]


FORMULAS = [
    *_is_the_formula(
        "circles_are_pizzas_without_attention", "little", little_attention, "pizza", "clock"
    ),
    *_is_the_formula("circles_are_clocks_with_attention", "full", full_attention, "clock", "pizza"),
    claim(
        "accompanying_pizzas",
        "With little attention, lesser circles at doubled frequencies are accompanying pizzas.",
        "the variance that the accompanying formula explains, over those of the median seed",
        _companions,
        above=GOOD_FIT,
    ),
]

CLAIMS = [
    *FORMULAS,
    claim(
        "companions_help_early",
        "With little attention, accompanying circles help early in training.",
        "accuracy with the key circles and their companions minus that with as many other "
        "frequencies, over snapshots in the first quarter of training, in the median seed",
        _companions_help,
        above=0,
    ),
    claim(
        "early_pizza_fades",
        "With full attention, the largest circle is a Pizza early on, and less so at the end.",
        "the Pizza's lead over the Clock in variance explained in the first quarter of training, "
        "minus any lead that it has at the end, in the median seed",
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
