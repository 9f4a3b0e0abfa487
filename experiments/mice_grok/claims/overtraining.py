"""What goes on after the training set is learned. "Late" is the last nine tenths of training."""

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
    filtered,
    mean,
    median,
    paired_median,
    required,
    slope,
)

from ..conditions import accuracy_columns, at_each_scale, curves, select
from ..settings import DROPOUT, LOSS

_LEARNED = 0.9
_STILL = 1e-3
_LATE = {
    "probe_loss_1": "the loss on probes of overlap 1",
    "refit_margin": "the refitted margin",
    "fisher_1": "the Fisher discriminant at overlap 1",
}


def _final(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["step"] == rows.groupby("run_id")["step"].transform("max")]


def _target(rows: pd.DataFrame) -> str:
    return f"Target accuracy: {rows['target_accuracy'].mean():.0%}."


def _late_changes(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """The last rows of runs that had saturated, each measure's relative change, and a note."""
    snapshots = rows.dropna(subset="fisher_1")
    early = required(
        snapshots[snapshots["step"] <= rows["step"].max() / 10], "No snapshot is early."
    )
    before = early[
        (early["step"] == early["step"].max()) & (early["saturation_step"] <= early["step"])
    ]
    after = _final(rows[rows["run_id"].isin(before["run_id"])])
    start = before.set_index("run_id").loc[after["run_id"], list(_LATE)].set_axis(after.index)
    note = (
        f"From step {early['step'].max():,}, in the {len(after)} of {rows['run_id'].nunique()} "
        f"runs saturated by then. {_target(after)}"
    )
    return after, (after[list(_LATE)] - start) / start.clip(lower=1e-12), note


def _late(runs: mi.Runs, metric: str, loss: str = "cross_entropy", **controls: Any) -> Evidence:
    after, changes, note = _late_changes(select(curves(runs), loss, **controls))
    return mean(after, note, changes[metric])


def _hinge_moves(runs: mi.Runs, **controls: Any) -> Evidence:
    after, changes, note = _late_changes(select(curves(runs), "hinge", **controls))
    # Not `mean`, which warns of a tie. Without a gradient, every seed's change is exactly 0.
    moved = mi.analysis.over_seeds(changes.abs().max(axis=1), after["seed"])
    return Evidence(moved, len(after), note)


def _since_saturation(runs: mi.Runs, loss: str = "cross_entropy", **controls: Any) -> Evidence:
    rows = select(curves(runs), loss, **controls)
    start = rows[rows["step"] == rows["saturation_step"]].set_index("run_id")["probe_accuracy_1"]
    end = _final(rows[rows["run_id"].isin(start.index)])
    note = f"Uses the {len(end)} of {rows['run_id'].nunique()} runs that saturated. {_target(end)}"
    gain = end["probe_accuracy_1"] - end["run_id"].map(start).astype(float)
    return median(end, note, gain)


def _order(runs: mi.Runs) -> Evidence:
    rows, found = select(curves(runs), "cross_entropy"), []
    for overlap in (j for j in (1, 2, 3) if f"probe_accuracy_{j}" in rows):
        unlearned = (rows[f"probe_accuracy_{overlap}"] < _LEARNED) | (rows["target_accuracy"] < 1)
        last = rows.assign(time=np.log10(1 + rows["step"] * unlearned), overlap=overlap)
        found.append(last.groupby(["run_id", "seed", "overlap"], as_index=False)[["time"]].max())
    evidence = slope(pd.concat(found), _target(_final(rows)), "time", "overlap")
    return evidence._replace(runs=rows["run_id"].nunique())


def _high_overlaps(runs: mi.Runs) -> Evidence:
    end = _final(select(curves(runs), "cross_entropy"))
    names = accuracy_columns(end)
    return mean(end, _target(end), end[names[len(names) // 2 :]].mean(axis=1), bounds=(0, 1))


def _against_hinge(runs: mi.Runs, metric: str) -> Evidence:
    table = _final(curves(runs))
    low_overlaps = table.filter(regex="probe_accuracy_[1-4]$")
    table = table.assign(low_overlap_accuracy=low_overlaps.mean(axis=1))
    losses = ("cross_entropy", "hinge")
    both = pd.concat(select(table, loss) for loss in losses)
    both, note = filtered(both, both["saturation_step"].notna(), "saturated")
    evidence = paired_median(both, note, metric, LOSS, *losses)
    return evidence._replace(note=f"{evidence.note} {_target(both)}")


def _with_dropout(runs: mi.Runs) -> Evidence:
    table = curves(runs)
    required(table[table[DROPOUT] > 0], "No run has dropout.")
    return _hinge_moves(runs)


_GAIN = (
    "the accuracy on probes of overlap 1 at the end minus that at saturation, in the median seed"
)
_MOVES = "the largest late relative change in the probes' loss, the refitted margin and Fisher's J"


def _improvements(network: str) -> list[mi.Claim]:
    return at_each_scale(
        claim(
            "probe_accuracy_improves",
            f"{network}: the accuracy on probes of overlap 1 rises after saturation.",
            _GAIN,
            _since_saturation,
            above=0,
        ),
        *(
            claim(
                f"late_{metric.removesuffix('_1')}_improves",
                f"{network}: {name} is still improving late in training.",
                "its relative change over the last nine tenths of training, under cross-entropy",
                partial(_late, metric=metric),
                **{"below" if "loss" in metric else "above": 0},
            )
            for metric, name in _LATE.items()
        ),
    )


OVERTRAINING = _improvements("MLP") + at_each_scale(
    claim(
        "hinge_freezes", "The hinge loss stops late learning.", _MOVES, _hinge_moves, below=_STILL
    ),
    claim(
        "learned_in_order_of_overlap",
        "Probes are learned in order of their overlap with the target.",
        "the slope on overlaps 1 to 3 of log10 of the last step below 90% or with a wrong target",
        _order,
        above=0,
    ),
    claim(
        "high_overlaps_are_learned",
        "Probes that share half the target or more are learned too.",
        "their final accuracy",
        _high_overlaps,
        above=_LEARNED,
    ),
    claim(
        "hinge_separates_less",
        "The hinge loss separates the target from probes less well.",
        "the final Fisher discriminant at overlap 1 under cross-entropy minus that under hinge, in "
        "the median seed",
        partial(_against_hinge, metric="fisher_1"),
        above=0,
    ),
    claim(
        "hinge_is_less_accurate",
        "The hinge loss is less accurate on probes.",
        "the final accuracy at overlaps 1 to 4 under cross-entropy minus that under hinge, in the "
        "median seed",
        partial(_against_hinge, metric="low_overlap_accuracy"),
        above=0,
    ),
    claim(
        "probes_improve_with_frozen_features",
        "Probes also improve with frozen features, so that shows no feature learning.",
        _GAIN,
        partial(_since_saturation, frozen=True),
        above=0,
    ),
)

_IN_PIRIFORM = _improvements("Piriform model")
PIRIFORM = [
    all_of(
        "behaves_like_the_mlp", "The piriform model improves by all four measures.", _IN_PIRIFORM
    ),
    *_IN_PIRIFORM,
    *at_each_scale(
        claim(
            "hinge_freezes_without_dropout",
            "Without dropout, the hinge loss stops late learning in the piriform model.",
            _MOVES,
            partial(_hinge_moves, dropout=0),
            below=_STILL,
        ),
        claim(
            "hinge_freezes_with_dropout",
            "With dropout, the hinge loss stops late learning in the piriform model.",
            _MOVES,
            _with_dropout,
            below=_STILL,
        ),
    ),
]
