"""Finished runs by the variant of their method, for claims, figures and summaries."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pandas as pd

import mechinterp as mi
from mechinterp.evidence import finished, required

from .settings import BATCH, DECAY, variant

_SUMMED_UP = (
    "knn_accuracy",
    "probe_accuracy",
    "effective_rank",
    "spread",
    "average_accuracy",
    "forgetting",
    "step_",
)


def by_variant(runs: mi.Runs) -> pd.DataFrame:
    table = finished(runs)
    return table.assign(variant=[variant(row) for row in table.to_dict("records")])


def only(table: pd.DataFrame, *names: str) -> pd.DataFrame:
    for name in names:
        required(table[table["variant"] == name], f"No run is of {name}.")
    return table[table["variant"].isin(names)]


def images(runs: mi.Runs) -> str:
    """Which images these are. A file is named, since its name may say that it is a subset."""
    if not {"data.path", "data.public"} <= runs.config.keys():
        return "several sets of images together"
    name = Path(runs.config.get("data.path") or "").name
    if "jpeg" in name.lower() and "cifar10" in name.lower():
        return f"a JPEG-coded subset of CIFAR-10 ({name})"
    return name or runs.config.get("data.public") or "scikit-learn's digits"


def summary(runs: mi.Runs) -> dict[str, Any]:
    """Each metric in the median seed."""
    table = by_variant(runs)
    metrics, keys = (
        [name for name in table if str(name).startswith(_SUMMED_UP)],
        ["variant", DECAY, BATCH],
    )
    settings = [
        dict(zip(keys, values, strict=True))
        | {
            name: mi.analysis.median_over_seeds(rows[name], rows["seed"])._asdict()
            for name in metrics
            if rows[name].notna().all()
        }
        for values, rows in table.groupby(keys)
    ]
    return {"images": images(runs), "by_setting": settings}
