"""The search for grokking: probes that are inseparable at saturation, and separate later.

A search over many settings finds something by chance. So even seeds choose, and odd seeds judge.
"""

from __future__ import annotations

from typing import Any

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import finished, required

from .settings import SCALE

SEARCHED = {
    SCALE: "σ = {:g}",
    "task.nontargets": "{} nontargets",
    "task.balanced": "{}",
    "task.input_width": "{} inputs",
}
# A run groks by a measure if that is below the first value at saturation and above the second at
# the end. A Fisher's J of 4 puts the target two standard deviations from the probes, and 9 three.
LEVELS = {"probe_accuracy_1": (0.6, 0.9), "fisher_1": (4.0, 9.0)}


def outcomes(runs: mi.Runs) -> pd.DataFrame:
    """A row a run, with `before_NAME` at saturation and `groks_NAME`. Some never saturate."""
    table = finished(runs)
    logged = runs.curves[["run_id", "step", *LEVELS]].merge(table[["run_id", "saturation_step"]])
    before = logged[logged["step"] == logged["saturation_step"]].set_index("run_id")[list(LEVELS)]
    table = table.join(before.add_prefix("before_"), on="run_id")
    for name, (low, high) in LEVELS.items():
        table[f"groks_{name}"] = (table[f"before_{name}"] < low) & (table[name] > high)
    weights = table["task.balanced"].map({True: "classes weighed equally", False: "no weights"})
    table["setting"] = [
        ", ".join(text.format(row[key]) for key, text in SEARCHED.items())
        for row in table.assign(**{"task.balanced": weights}).to_dict("records")
    ]
    return table


def best_setting(table: pd.DataFrame, name: str) -> str:
    """Where most even seeds grok. A tie goes to the greatest median ratio of end to saturation."""
    even = required(table[table["seed"] % 2 == 0], "There is no even seed to choose by.")
    even = even.assign(rise=even[name] / even[f"before_{name}"])
    scores = even.groupby("setting").agg({f"groks_{name}": "mean", "rise": "median"}).fillna(0)
    return str(scores.sort_values([f"groks_{name}", "rise"]).index[-1])


def summary(runs: mi.Runs) -> dict[str, Any]:
    """For each setting, the counts of runs that saturate and that grok, and medians over seeds."""
    table = outcomes(runs)
    groups = table.groupby("setting")
    counts = groups[[f"groks_{name}" for name in LEVELS]].sum()
    counts = counts.assign(runs=groups.size(), saturated=groups["saturation_step"].count())
    medians = groups[["saturation_step", *(f"before_{name}" for name in LEVELS), *LEVELS]].median()
    return {"by_setting": counts.join(medians).to_dict("index")}
