"""The paper's filter to runs at 100%, with the counts of what it leaves out."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import filtered, finished, measured, required

from .task import MODULUS, WIDTH


def only_solved(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows of runs that get every pair right, and a note of how many those are."""
    return filtered(table, table["accuracy"] == 1, "reached 100% on all pairs")


def solved(runs: mi.Runs, name: str | None = None) -> tuple[pd.DataFrame, str]:
    """`only_solved` on the finished runs, or on their values of an array or a table."""
    table, note = only_solved(measured(runs, name) if name else finished(runs))
    return required(table, note), note


def outcomes(runs: mi.Runs) -> dict[str, Any]:
    """For each setting, what became of its runs, and the number of clusters in the solved ones."""
    measures = ["accuracy", "live_neurons", "n_clusters", "median_r_squared"]
    table = runs.table.assign(**{name: np.nan for name in measures if name not in runs.table})
    groups = table.groupby(runs.swept, dropna=False) if runs.swept else [((), table)]
    settings = [dict(zip(runs.swept, key, strict=True)) | _outcomes(rows) for key, rows in groups]
    return _counts(table) | {"by_setting": settings}


def _outcomes(rows: pd.DataFrame) -> dict[str, Any]:
    kept = only_solved(rows)[0]
    return {
        "runs": len(rows),
        "diverged": (rows["status"] == "diverged").sum(),
        **_counts(rows),
        "n_clusters": mi.analysis.over_seeds(kept["n_clusters"], kept["seed"])._asdict(),
        "median_r_squared": kept["median_r_squared"].median(),
    }


def _counts(table: pd.DataFrame) -> dict[str, Any]:
    """A run has died if none of its first layer's neurons is live."""
    done = (table["status"] == "done").sum()
    right, died = (table["accuracy"] == 1).sum(), (table["live_neurons"] == 0).sum()
    return {"solved": right, "died": died, "short_of_100_percent": done - right - died}


def setting(runs: mi.Runs) -> str:
    """What all the runs share, in a sentence for a caption."""
    forms = {MODULUS: "at n = {:,}", WIDTH: "at width {:,}", "train.steps": "for {:,} steps"}
    facts = [form.format(runs.config[key]) for key, form in forms.items() if key in runs.config]
    return f"Training was {', '.join(facts)}." if facts else ""


def _facts(runs: mi.Runs) -> str:
    table = finished(runs)
    counts = _counts(table)
    died = f" and {counts['died']:,} without a live neuron" if counts["died"] else ""
    return (
        f"It has every finished run, {len(table):,} in all, with {counts['solved']:,} at 100% "
        f"accuracy{died}. {setting(runs)}"
    )


titled = functools.partial(mi.evidence.titled, facts=_facts)
