"""How the number of clusters depends on the modulus, the width and the depth."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    NoDataError,
    all_of,
    claim,
    having,
    mean,
    required,
    slope,
    varying,
)

from ..growth import REPORTED_SLOPES, fit, log_slope
from ..ranges import GOOD_FIT
from ..selection import only_solved
from ..series import COUNTS, at_each_step, series, with_interval
from ..task import DEPTH, MODULUS, WIDTH

_PUBLISHED_REACH = 4999
_UNCAPPED = 59  # below this, a network uses much of the ⌊n/2⌋ frequencies that there are


def _over_moduli(
    table: pd.DataFrame, statistic: Callable[[np.ndarray], float], count: str = "n_clusters"
) -> Evidence:
    kept, note = only_solved(table)
    estimate = mi.analysis.over_seeds(kept[[MODULUS, count]], kept["seed"], statistic)
    if lost := sorted(set(table[MODULUS]) - set(kept[MODULUS])):
        note += f" None did at n = {', '.join(map(str, lost))}."
    reach = f"At n = {kept[MODULUS].min():g} to {kept[MODULUS].max():g}."
    return Evidence(estimate, len(kept), f"{reach} {note}" if len(kept) else note)


def _growth(runs: mi.Runs, name: str, count: str = "n_clusters", least: int = 0) -> Evidence:
    table = series(runs, name)
    whole = _over_moduli(varying(table[table[MODULUS] >= least], MODULUS), log_slope, count)
    uncapped = table[table[MODULUS] >= _UNCAPPED]
    if least or len(uncapped) == len(table) or uncapped[MODULUS].nunique() < 3:
        return whole
    # Small moduli alone can carry a slope, so the reader is told what is left without them.
    rest = with_interval(_over_moduli(uncapped, log_slope, count).estimate)
    return whole._replace(note=f"{whole.note} From n = {_UNCAPPED} on, the slope is {rest}.")


def _log_fit(runs: mi.Runs) -> Evidence:
    return _over_moduli(series(runs, "modulus"), lambda rows: fit("logarithmic", rows).r_squared)


def _against(runs: mi.Runs, rival: str) -> Evidence:
    def excess_error(rows: np.ndarray) -> float:
        return fit("logarithmic", rows).error ** 2 - fit(rival, rows).error ** 2

    return _over_moduli(series(runs, "modulus"), excess_error)


def _least_growth(runs: mi.Runs) -> Evidence:
    found = {
        f"{label} at step {step:,}": _over_moduli(rows, log_slope, count)
        for step, rows in varying(at_each_step(runs), "step").groupby("step")
        for count, label in COUNTS.items()
    }
    label = min(found, key=lambda label: np.nan_to_num(found[label].estimate.value, nan=np.inf))
    least = found[label]
    return least._replace(note=f"{least.note} The least of {len(found)} slopes: {label}.")


def _sparse(runs: mi.Runs) -> Evidence:
    whole = series(runs, "modulus")
    largest = required(*only_solved(whole))[MODULUS].max()
    table, note = only_solved(having(whole, MODULUS, largest))
    return mean(table, f"At n = {largest}. {note}", table["n_clusters"] / np.log(largest))


def _trend(runs: mi.Runs, name: str, metric: str) -> Evidence:
    table, note = only_solved(whole := series(runs, name))
    x = np.log2(table[WIDTH]) if name == "width" else table[DEPTH]
    ends = whole[WIDTH if name == "width" else DEPTH].agg(["min", "max"])
    where = f"At n = {whole[MODULUS].max()}, and a {name} of {ends['min']:,} to {ends['max']:,}."
    return slope(table.assign(x=x), f"{where} {note}", metric, "x")


def _reach(runs: mi.Runs) -> mi.Finding:
    table, _ = only_solved(series(runs, "modulus"))
    required(table[table[MODULUS] >= _PUBLISHED_REACH], "No solved run is that large.")
    return _LOG_LAW.test(runs)


def finding(runs: mi.Runs) -> str:
    growth = _growth(runs, "modulus").estimate
    means = only_solved(series(runs, "modulus"))[0].groupby(MODULUS)["n_clusters"].mean()
    if not np.isfinite(growth.low):
        raise NoDataError("Too few runs are solved for a slope.")
    verdict = _LOG_LAW.finding(runs).verdict
    return (
        f"An MLP has {means.iloc[0]:.1f} clusters at n = {means.index[0]:,} and "
        f"{means.iloc[-1]:.1f} at n = {means.index[-1]:,}. The slope on ln n is "
        f"{with_interval(growth, decimals=3)}, against a reported {REPORTED_SLOPES['mlp']}. "
        f"The log law {verdict if verdict in ('holds', 'fails') else f'is {verdict}'} here."
    )


def _grows(id: str, statement: str, name: str, **options: object) -> mi.Claim:
    """By at least half of the slope that is reported, so that a flat line fails."""
    count = COUNTS[str(options.get("count", "n_clusters"))]
    return claim(
        id,
        statement,
        f"the slope on ln n of the mean of {count}",
        partial(_growth, name=name, **options),  # type: ignore[arg-type]
        above=REPORTED_SLOPES.get(name, REPORTED_SLOPES["mlp"]) / 2,
    )


_PARTS = [
    _grows("clusters_grow_with_n", "The number of clusters grows with the modulus.", "modulus"),
    claim(
        "logarithm_fits",
        "A logarithm fits the number of clusters well.",
        "its R² on the mean K at each modulus",
        _log_fit,
        above=GOOD_FIT,
    ),
    *(
        claim(
            f"logarithm_beats_{rival}",
            f"A logarithm fits the number of clusters better than a {rival.replace('_', '-')} law.",
            "its mean squared error minus that law's",
            partial(_against, rival=rival),
            below=0,
        )
        for rival in ("square_root", "linear")
    ),
]
_LOG_LAW = all_of(
    "log_law", "Over the moduli that we train, an MLP's clusters grow like log n.", _PARTS
)

CLAIMS = [
    _LOG_LAW,
    *_PARTS,
    mi.Claim(
        "log_law_to_4999",
        "The clusters grow like log n out to n = 4,999.",
        "As for the log law, but untested unless a solved run has n of 4,999 or more.",
        _reach,
    ),
    claim(
        "clusters_are_few",
        "The number of clusters is of the order of log n, far below n/2.",
        "mean K / ln n at the largest solved modulus",
        _sparse,
        below=2,
    ),
    _grows(
        "plain_count_grows",
        "The plain count of frequencies grows with the modulus.",
        "modulus",
        count="n_frequencies",
    ),
    _grows("pizza_clusters_grow", "A Pizza's clusters grow with the modulus.", "pizza"),
    _grows("clock_clusters_grow", "A Clock's clusters grow with the modulus.", "clock"),
    _grows(
        "growth_beyond_small_moduli",
        f"The clusters go on growing from n = {_UNCAPPED}, where ⌊n/2⌋ no longer caps them.",
        "modulus",
        least=_UNCAPPED,
    ),
    _grows(
        "growth_at_a_fixed_penalty",
        "The clusters grow with the modulus when the penalty is not tuned to it.",
        "fixed_penalty",
    ),
    claim(
        "growth_at_every_step",
        "Both counts grow with the modulus, however long the training.",
        "the least slope on ln n, over both counts and the steps at which they were taken",
        _least_growth,
        above=REPORTED_SLOPES["mlp"] / 2,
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
