"""Does g save modes from collapse? In the matrix flow, and in the reduced flows."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    claim,
    finished,
    having,
    measured,
    paired,
    required,
)

from ..matrices import MODEL
from ..reduced import FIXED_GAMMA, FORMS, Flow, saddle_nodes
from ..settings import DECAY, LEARNING_RATE

SETTLED = 10  # decay × time
PAPERS_SINKS = {0.12: 1, 0.03: 2, 0.003: 3, 0.0001: 4}
NOISE = "linear.noise"


def settled(runs: mi.Runs) -> pd.DataFrame:
    table = finished(runs)
    is_settled = table[DECAY] * table[LEARNING_RATE] * table["step"] >= 0.999 * SETTLED
    return required(table[is_settled], f"No run is as long as {SETTLED} over its weight decay.")


def collapse_counts(runs: mi.Runs) -> pd.DataFrame:
    """How many of the grid's starts collapse, by decay and form."""
    forms = (*FORMS, "simsiam")
    return pd.DataFrame(
        {
            form: measured(runs, f"collapses_{form}")
            .set_index(DECAY)[f"collapses_{form}"]
            .map(np.sum)
            for form in forms
        }
    )


def summary(runs: mi.Runs) -> dict[str, Any]:
    table, counts = finished(runs), collapse_counts(runs)
    noise = table[NOISE].iloc[0]
    return {
        "saddle_nodes": {form: saddle_nodes(form, noise) for form in (*FORMS, *FIXED_GAMMA)},
        "sinks": {
            form: {decay: _sinks(form, decay, noise) for decay in counts.index} for form in FORMS
        },
        "collapsing_starts": counts.to_dict(),
        "modes_alive": table.pivot_table("modes_alive", DECAY, MODEL).to_dict(),
    }


def _sinks(form: str, decay: float, noise: float) -> list[tuple[float, float]]:
    return [each[:2] for each in Flow(form, decay, noise).equilibria() if each.is_sink]


def _more_modes(runs: mi.Runs, rival: str) -> Evidence:
    table = settled(runs)
    table = having(table, DECAY, decay := table[DECAY].min())
    for model in ("phinet", rival):
        having(table, MODEL, model)
    return paired(table, f"At ρ = {decay:g}.", "modes_alive", MODEL, "phinet", rival, bounds=(0, 1))


def _sink_counts(runs: mi.Runs, form: str) -> mi.Finding:
    counts = [len(_sinks(form, decay, 1.5)) for decay in PAPERS_SINKS]
    return mi.Finding(
        "holds" if counts == list(PAPERS_SINKS.values()) else "fails", note=f"It has {counts}."
    )


def _smaller_basin(runs: mi.Runs) -> mi.Finding:
    counts = collapse_counts(runs)
    larger = counts.index[counts["exact"] >= counts["simsiam"]]
    decays = ", ".join(f"{decay:g}" for decay in larger)
    note = f"Not so at ρ = {decays}." if decays else ""
    seeds = finished(runs)["seed"].nunique()  # the count is exact, and the same for each
    return mi.Finding("fails" if len(larger) else "holds", runs=len(counts), note=note, seeds=seeds)


CLAIMS = [
    *(
        claim(
            f"more_modes_than_{rival}",
            f"At low weight decay, a linear PhiNet keeps more modes than {name}.",
            "its share of live modes minus the other's, at the lowest settled decay, by seed",
            partial(_more_modes, rival=rival),
            above=0,
        )
        for rival, name in (("simsiam", "SimSiam"), ("identity", "one with g = I"))
    ),
    *(
        mi.Claim(
            f"sinks_of_{form}_flow",
            f"The {form} flow has 1, 2, 3 and 4 sinks as the decay falls.",
            f"An exact count, at σ² = 1.5 and ρ = {', '.join(map(str, PAPERS_SINKS))}.",
            partial(_sink_counts, form=form),
        )
        for form in FORMS
    ),
    mi.Claim(
        "smaller_collapse_basin",
        "Fewer starts collapse under PhiNet's exact flow than under SimSiam's, at every decay.",
        "An exact count, on a grid of 40 × 40 over ψ from −0.5 to 0.5 and γ from −2 to 2.",
        _smaller_basin,
    ),
]
