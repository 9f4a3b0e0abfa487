"""The paper's filter to runs at 100%, with the counts of what it leaves out."""

from __future__ import annotations

import functools
from typing import Any

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import NoDataError, finished

from .task import MODULUS


def only_solved(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows of runs that get every pair right, and a note of how many those are."""
    kept = table[table["accuracy"] == 1]
    counts = f"{kept['run_id'].nunique():,} of {table['run_id'].nunique():,}"
    return kept, f"Uses the {counts} runs that reached 100% on all pairs."


def by_modulus(runs: mi.Runs) -> dict[Any, dict[str, Any]]:
    """For each modulus, what became of its runs, and the number of clusters in the solved ones."""
    try:
        groups = finished(runs).groupby(MODULUS)
    except NoDataError:
        return {}
    return {modulus: _outcomes(rows) for modulus, rows in groups}


def _outcomes(rows: pd.DataFrame) -> dict[str, Any]:
    solved, died = only_solved(rows)[0], int((rows["live_neurons"] == 0).sum())
    return {
        "finished": len(rows),
        "solved": len(solved),
        "died": died,
        "short_of_100_percent": len(rows) - len(solved) - died,
        "n_clusters": mi.analysis.over_seeds(solved["n_clusters"], solved["seed"])._asdict(),
        "median_r_squared": solved["median_r_squared"].median(),
    }


def _facts(runs: mi.Runs) -> str:
    table, names = finished(runs), {MODULUS: "n =", "model.width": "width", "train.steps": "step"}
    facts = [f"{name} {runs.config[key]:,}" for key, name in names.items() if key in runs.config]
    solved, died = (table["accuracy"] == 1).sum(), (table["live_neurons"] == 0).sum()
    counts = f"{len(table):,} of {len(runs):,} runs finished, {solved:,} at 100%, {died:,} died"
    return f"{', '.join(facts)}; {counts}"


titled = functools.partial(mi.evidence.titled, facts=_facts)
