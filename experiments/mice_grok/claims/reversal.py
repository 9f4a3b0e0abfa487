"""Does overtraining speed up reversal? It depends on what is kept."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    all_of,
    claim,
    finished,
    having,
    mean,
    paired,
    required,
    varying,
)

from ..conditions import at_each_scale
from ..protocols import AFTER, ARCHITECTURE, PROTOCOL, PROTOCOLS, RICHNESS
from ..settings import LOSS, SCALE

_NAMES = {"linear": "Linear network", "mlp": "MLP"}


def of_kind(runs: mi.Runs, kind: str, loss: str = "cross_entropy") -> pd.DataFrame:
    """Of the linear network, the richest."""
    table = having(finished(runs), ARCHITECTURE, kind)
    return (
        having(table, LOSS, loss)
        if kind == "mlp"
        else having(table, RICHNESS, table[RICHNESS].max())
    )


def summary(runs: mi.Runs) -> dict[str, Any]:
    table = finished(runs)
    keys, rows = [ARCHITECTURE, RICHNESS, SCALE, LOSS, PROTOCOL, AFTER], []
    for values, own in table.groupby(keys):
        times = own["reversal_time"]
        row = {"mean": times.mean(), "median": times.median(), "never": times.isna().sum()}
        theory = (
            {"theory": own["theory_time"].mean()} if own[ARCHITECTURE].iloc[0] == "linear" else {}
        )
        rows.append(dict(zip(keys, values, strict=True)) | row | theory)
    return {"reversal_times": rows}


def _speed_up(runs: mi.Runs, kind: str, protocol: str, loss: str = "cross_entropy") -> Evidence:
    table = varying(having(of_kind(runs, kind, loss), PROTOCOL, protocol), AFTER)
    longest, shortest, times = table[AFTER].max(), table[AFTER].min(), table["reversal_time"]
    note = f"After {longest:,} steps against {shortest:,}. Never reversed: {times.isna().sum()}."
    if kind == "linear":
        note = f"At γ = {table[RICHNESS].max():g}. {note}"
    return paired(table.assign(log=np.log2(times)), note, "log", AFTER, longest, shortest)


def _worst_agreement(runs: mi.Runs) -> Evidence:
    table = having(finished(runs), ARCHITECTURE, "linear")
    table = table.assign(ratio=table["reversal_time"] / table["theory_time"])
    timed = required(table.dropna(subset="ratio"), "No run reversed.")
    settings = [rows for _, rows in timed.groupby([RICHNESS, PROTOCOL, AFTER])]
    worst = max(settings, key=lambda rows: abs(rows["ratio"].mean() - 1))
    first = worst.iloc[0]
    note = (
        f"At γ = {first[RICHNESS]:g}, after {first[AFTER]:,} steps. That is the worst of "
        f"{len(settings)} settings, under this protocol: {PROTOCOLS[first[PROTOCOL]].title}. "
        f"Never reversed: {len(table) - len(timed)}."
    )
    return mean(worst, note, "ratio")


_RATIO = "log2 of the reversal time after the longest training over that after the shortest"
_LINEAR, _MLP = (
    [
        claim(
            f"{kind}_{protocol}_is_faster",
            f"{name}, {PROTOCOLS[protocol].title}: overtraining speeds up reversal.",
            _RATIO,
            partial(_speed_up, kind=kind, protocol=protocol),
            below=0,
        )
        for protocol in PROTOCOLS
    ]
    for kind, name in _NAMES.items()
)
_FASTER = _LINEAR + at_each_scale(*_MLP)

CLAIMS = [
    claim(
        "theory_predicts_reversal",
        "The linear network's reversal times are within 5% of the theory's.",
        "the simulated time over the predicted one, at the setting where that is furthest from 1",
        _worst_agreement,
        above=0.95,
        below=1.05,
    ),
    *_FASTER,
    all_of(
        "overtraining_speeds_reversal",
        "Overtraining speeds up reversal, however it is done.",
        _FASTER,
    ),
    *at_each_scale(
        claim(
            "hinge_gains_nothing",
            "Under the hinge loss, longer first training changes the reversal time by under 5%.",
            _RATIO,
            partial(_speed_up, kind="mlp", protocol="frozen_zero_readout", loss="hinge"),
            above=-0.07,
            below=0.07,
        )
    ),
]
