"""How the number of clusters depends on the modulus, the width and the depth."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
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
    slope,
    varying,
)

from ..growth import LAWS, Fit, fit
from ..selection import only_solved
from ..task import DEPTH, MODULUS, WIDTH

SERIES = {"modulus": MODULUS, "width": WIDTH, "depth": DEPTH}
_PUBLISHED_REACH = 4999


def series(runs: mi.Runs, name: str) -> pd.DataFrame:
    """The finished runs of one of the study's three sweeps."""
    return varying(having(finished(runs), "series", name), SERIES[name])


def laws(runs: mi.Runs) -> dict[str, Any]:
    """Each law's fit to the solved runs, with bootstrap intervals over seeds."""
    try:
        table, _ = only_solved(series(runs, "modulus"))
    except NoDataError:
        return {}

    def estimate(law: str, field: str) -> dict[str, Any]:
        return mi.analysis.bootstrap_over_seeds(
            table[[MODULUS, "n_clusters"]], table["seed"], lambda x: getattr(fit(law, x), field)
        )._asdict()

    return {law: {field: estimate(law, field) for field in Fit._fields} for law in LAWS}


def _by_modulus(runs: mi.Runs, rival: str | None = None) -> Evidence:
    """The logarithmic law's slope, or its mean squared error minus a rival's."""

    def statistic(rows: np.ndarray) -> float:
        ours = fit("logarithmic", rows)
        return ours.error**2 - fit(rival, rows).error ** 2 if rival else ours.slope

    table, note = only_solved(series(runs, "modulus"))
    estimate = mi.analysis.over_seeds(table[[MODULUS, "n_clusters"]], table["seed"], statistic)
    reach = f"n = {table[MODULUS].min():g} to {table[MODULUS].max():g}."
    return Evidence(estimate, len(table), f"{reach} {note}" if len(table) else note)


def _sparse(runs: mi.Runs) -> Evidence:
    table = series(runs, "modulus")
    table, note = only_solved(having(table, MODULUS, largest := table[MODULUS].max()))
    return mean(table, f"At n = {largest}. {note}", table["n_clusters"] / np.log(largest))


def _trend(runs: mi.Runs, name: str, metric: str) -> Evidence:
    table, note = only_solved(series(runs, name))
    x = np.log2(table[WIDTH]) if name == "width" else table[DEPTH]
    return slope(table.assign(x=x), note, metric, "x")


def _reach(runs: mi.Runs) -> mi.Finding:
    table, note = only_solved(series(runs, "modulus"))
    if (table[MODULUS] >= _PUBLISHED_REACH).any():
        return _LOG_LAW.test(runs)
    return mi.Finding("inconclusive", runs=len(table), note=f"No solved run is that large. {note}")


_GROWTH = [
    claim(
        "clusters_grow_with_n",
        "The number of clusters grows with the modulus.",
        "the slope of mean K on ln n",
        _by_modulus,
        above=0,
    ),
    *(
        claim(
            f"logarithm_beats_{rival}",
            f"A logarithm fits the number of clusters better than a {rival.replace('_', '-')} law.",
            "its mean squared error minus that law's",
            partial(_by_modulus, rival=rival),
            below=0,
        )
        for rival in ("square_root", "linear")
    ),
]
_LOG_LAW = all_of("log_law", "Over the moduli run, the clusters grow like log n.", _GROWTH)

CLAIMS = [
    claim(
        "clusters_are_few",
        "The number of clusters is of the order of log n, far below n/2.",
        "mean K / ln n at the largest modulus",
        _sparse,
        below=2,
    ),
    *_GROWTH,
    _LOG_LAW,
    mi.Claim(
        "log_law_to_4999",
        "The clusters grow like log n out to n = 4,999.",
        "As log_law, but inconclusive unless a solved run has n of 4,999 or more.",
        _reach,
    ),
    claim(
        "width_lowers_clusters",
        "Wider networks have fewer clusters.",
        "the slope of K on log2 of the width",
        partial(_trend, name="width", metric="n_clusters"),
        below=0,
    ),
    claim(
        "width_purifies_neurons",
        "One sinusoid fits the neurons of wider networks better.",
        "the slope of the median R² on log2 of the width",
        partial(_trend, name="width", metric="median_r_squared"),
        above=0,
    ),
    claim(
        "depth_lowers_clusters",
        "Deeper networks have fewer clusters.",
        "the slope of K on the depth",
        partial(_trend, name="depth", metric="n_clusters"),
        below=0,
    ),
]
