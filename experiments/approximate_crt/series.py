"""The sweeps that make up the scaling study, and the laws that fit them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import NoDataError, finished, required, varying

from .growth import LAWS, Fit, fit, log_slope
from .selection import only_solved
from .task import DEPTH, MODULUS, PENALTY, WIDTH

FIXED_PENALTY = 1e-4  # the paper's at n = 193 and 256
BY_MODULUS = {
    "modulus": "MLP",
    "fixed_penalty": "MLP, λ = 1e-4 throughout",
    "pizza": "Pizza",
    "clock": "Clock",
}
COUNTS = {"n_clusters": "K", "n_frequencies": "the plain count"}


def series(runs: mi.Runs, name: str) -> pd.DataFrame:
    """The finished runs of one sweep. That at a fixed penalty shares rows with the published."""
    table = finished(runs)
    missing = f"The runs do not include the {name.replace('_', '-')} sweep."
    rows = required(table[table["series"] == name], missing)
    if name == "fixed_penalty":
        shared = (table["series"] == "modulus") & (table[PENALTY] == FIXED_PENALTY)
        rows = pd.concat([rows, table[shared]])
    return varying(rows, {"width": WIDTH, "depth": DEPTH}.get(name, MODULUS))


def at_each_step(runs: mi.Runs) -> pd.DataFrame:
    """The counts of the MLPs by modulus, with a row for each run and snapshot."""
    labels = series(runs, "modulus")[["run_id", "seed", MODULUS]]
    if "n_clusters" not in runs.curves:
        raise NoDataError("The clusters were counted at the last step only.")
    counted = runs.curves.dropna(subset="n_clusters")[["run_id", "step", "accuracy", *COUNTS]]
    return labels.merge(counted)


def laws(runs: mi.Runs) -> dict[str, Any]:
    """Each law's fit to the solved MLPs, with the same intervals as the claims have."""
    try:
        table, _ = only_solved(series(runs, "modulus"))
    except NoDataError:
        return {}

    def estimate(law: str, field: str) -> dict[str, Any]:
        return mi.analysis.over_seeds(
            table[[MODULUS, "n_clusters"]], table["seed"], lambda x: getattr(fit(law, x), field)
        )._asdict()

    return {law: {field: estimate(law, field) for field in Fit._fields} for law in LAWS}


def with_interval(slope: mi.analysis.Estimate, decimals: int = 2) -> str:
    value, low, high = (f"{x:.{decimals}f}".replace("-", "−") for x in slope[:3])
    return f"{value} [{low}, {high}]" if np.isfinite(slope.low) else value


def slopes_by_least_modulus(runs: mi.Runs) -> list[dict[str, Any]]:
    """Of K on ln n among solved runs, as the smallest moduli are left out one by one."""
    found = []
    for name in BY_MODULUS:
        try:
            table, _ = only_solved(series(runs, name))
        except NoDataError:
            continue
        for least in sorted(set(table[MODULUS]))[:-2]:
            rows = table[table[MODULUS] >= least]
            slope = mi.analysis.over_seeds(rows[[MODULUS, "n_clusters"]], rows["seed"], log_slope)
            found.append({"series": name, "from": least, "runs": len(rows)} | slope._asdict())
    return found


def slopes_by_step(runs: mi.Runs) -> list[dict[str, Any]]:
    """On ln n, of both counts, among the runs that are solved at that step and among all."""
    try:
        table = at_each_step(runs)
    except NoDataError:
        return []
    return [
        {"step": step, "count": count, "among": among, "runs": len(rows)}
        | mi.analysis.over_seeds(rows[[MODULUS, count]], rows["seed"], log_slope)._asdict()
        for step, every in table.groupby("step")
        for among, rows in (("solved", only_solved(every)[0]), ("all", every))
        for count in COUNTS
    ]
