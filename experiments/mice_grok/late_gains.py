"""What each run gains over the last nine tenths of training, at each output scale."""

from __future__ import annotations

from typing import Any

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import filtered, finished, required

from .settings import OUTPUT_SCALE, SCALE

NAMES = {
    "probe_loss_1": "loss on probes of overlap 1",
    "probe_accuracy_1": "accuracy on those probes",
    "refit_margin": "hidden layer's margin",
    "kernel_movement": "kernel's movement",
    "kernel_alignment": "kernel's alignment",
    "weight_distance": "weights' distance",
}


def snapshots(runs: mi.Runs) -> pd.DataFrame:
    labels = finished(runs)[["run_id", OUTPUT_SCALE, SCALE]]
    logged = runs.curves.drop(columns=[OUTPUT_SCALE, SCALE], errors="ignore")
    return labels.merge(logged.dropna(subset="kernel_movement"), on="run_id")


def late_gains(runs: mi.Runs) -> tuple[pd.DataFrame, str]:
    """A row for each run that had saturated. `before_NAME` is NAME at a tenth of training."""
    table, rows = finished(runs), snapshots(runs)
    early = rows[rows["step"] <= rows["step"].max() / 10]
    step = required(early[early["step"] > 0], "No snapshot is early.")["step"].max()
    before = early[early["step"] == step].set_index("run_id")[list(NAMES)].add_prefix("before_")
    table, note = filtered(table, table["saturation_step"] <= step, f"saturated by step {step:,}")
    table = required(table, note).join(before, on="run_id")
    return table.assign(
        margin_gain=table["refit_margin"] / table["before_refit_margin"] - 1,
        probe_loss_fall=1 - table["probe_loss_1"] / table["before_probe_loss_1"],
        late_movement=table["kernel_movement"] - table["before_kernel_movement"],
    ), note


def summary(runs: mi.Runs) -> dict[str, Any]:
    """Means over seeds, for each initial scale and output scale."""
    table, note = late_gains(runs)
    columns = ["margin_gain", "probe_loss_fall", "late_movement", *NAMES, "before_probe_accuracy_1"]
    means = table.groupby([SCALE, OUTPUT_SCALE], as_index=False)[columns].mean()
    return {"note": note, "by_setting": means.to_dict("records")}
