"""The curves of the overtraining studies, by condition: a loss, with any control."""

from __future__ import annotations

from typing import Any

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import at_each, finished, having

from .settings import DROPOUT, FROZEN, LOSS, SCALE

_LOSS_NAMES = {"cross_entropy": "cross-entropy", "hinge": "hinge"}
_ALWAYS = ("probe_accuracy_1", "target_accuracy", "probe_loss_1", "train_loss", "readout_margin")
_AT_SNAPSHOTS = ("refit_margin", "scale_free_margin", "fisher_1", "active_share")


def at_each_scale(*claims: mi.Claim) -> list[mi.Claim]:
    """The paper gives no initial scale, and some verdicts turn on it, so none is preferred."""
    return [at_each(each, SCALE, "σ") for each in claims]


def curves(runs: mi.Runs) -> pd.DataFrame:
    """A row for each finished run and logged step, with its settings and its `condition`."""
    table = finished(runs)
    keys = [key for key in (LOSS, FROZEN, SCALE, DROPOUT) if key in table]
    labels = table[["run_id", "saturation_step", *keys]].assign(condition=_names(table))
    logged = runs.curves.drop(columns=[*keys, "saturation_step"], errors="ignore")
    return labels.merge(logged, on="run_id")


def select(table: pd.DataFrame, loss: str, **controls: Any) -> pd.DataFrame:
    """By default with learning features, the largest initial scale and the most dropout."""
    keys = {"frozen": FROZEN, "scale": SCALE, "dropout": DROPOUT}
    usual = {"frozen": False} | {
        name: table[keys[name]].max() for name in ("scale", "dropout") if keys[name] in table
    }
    for name, value in (usual | controls).items():
        table = having(table, keys[name], value)
    return having(table, LOSS, loss)


def accuracy_columns(table: pd.DataFrame) -> list[str]:
    """The probes', in order of overlap."""
    return [f"probe_accuracy_{j}" for j in range(table.filter(like="probe_accuracy").shape[1])]


def summary(runs: mi.Runs) -> dict[str, Any]:
    """Means over seeds for each condition, at saturation and at each power of ten."""
    table = curves(runs)
    found = {}
    for name, rows in table.groupby("condition"):
        steps = sorted({0, 100, 1_000, 10_000, rows["step"].max()}.intersection(rows["step"]))
        means = rows.groupby("step")[[*_ALWAYS, *_AT_SNAPSHOTS]].mean()
        found[name] = {
            "runs": rows["run_id"].nunique(),
            "saturation_step": rows["saturation_step"].agg(["min", "max"]).to_dict(),
            "at_saturation": rows[rows["step"] == rows["saturation_step"]][list(_ALWAYS)]
            .mean()
            .to_dict(),
            "by_step": means.loc[steps].to_dict("index"),
            "final_accuracy_by_overlap": rows[rows["step"] == steps[-1]][accuracy_columns(rows)]
            .mean()
            .tolist(),
        }
    return {"conditions": found}


def _names(table: pd.DataFrame) -> pd.Series[str]:
    names = table[LOSS].map(_LOSS_NAMES) + table[FROZEN].map({True: ", frozen features", False: ""})
    for key, label in ((SCALE, "σ ="), (DROPOUT, "dropout")):
        if key in table and table[key].nunique() > 1:
            names += table[key].map(f", {label} {{:g}}".format)
    return names
