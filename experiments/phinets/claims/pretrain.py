"""What each method learns in ordinary pretraining."""

from __future__ import annotations

from functools import partial

import numpy as np

import mechinterp as mi
from mechinterp.evidence import Evidence, NoDataError, claim

from ..variants import by_variant, only
from .comparing import (
    AT_BEST_DECAY,
    EQUAL,
    GAIN,
    gain,
    knn_curves,
    lead,
    lead_through_training,
    on,
    require_learning,
)

_COLLAPSED = "SimSiam (no stop-gradient)"


def _collapse(runs: mi.Runs) -> Evidence:
    table = only(by_variant(runs), _COLLAPSED, "SimSiam")
    means = table.groupby("variant")[["spread", "knn_accuracy"]].mean()
    note = "Without and with: spread {:.2f} and {:.2f}, kNN accuracy {:.1%} and {:.1%}."
    wide = (
        table.pivot_table(["effective_rank", "spread"], "seed", "variant").dropna() + 1e-12
    ).map(np.log2)
    changes = [
        wide[name][_COLLAPSED] - wide[name]["SimSiam"] for name in ("effective_rank", "spread")
    ]
    estimate = mi.analysis.over_seeds(np.minimum(*changes), wide.index)
    return Evidence(
        estimate, len(table), note.format(*means.loc[[_COLLAPSED, "SimSiam"]].T.to_numpy().ravel())
    )


def _early_falls(runs: mi.Runs) -> Evidence:
    table = only(by_variant(runs), "PhiNet", "SimSiam")
    require_learning(runs, "PhiNet", "SimSiam")
    curves = knn_curves(runs, table)
    falls = -np.minimum(np.diff(curves[:, : curves.shape[1] // 2 + 1]), 0).sum(axis=1)
    table = table.assign(falls=falls)
    if (table.groupby("seed")["falls"].max() == 0).mean() > 0.5:
        raise NoDataError("In most seeds, neither's accuracy falls between the early evaluations.")
    return lead(table, f"Over {curves.shape[1]} evaluations.", "falls", "PhiNet", "SimSiam")


CLAIMS = [
    *(
        claim(
            f"{name.lower()}_learns",
            f"{name} beats the untrained encoder.",
            GAIN,
            partial(gain, name=name),
            above=0,
        )
        for name in ("SimSiam", "PhiNet")
    ),
    *AT_BEST_DECAY,
    claim(
        "stop_gradient_prevents_collapse",
        "Without the stop-gradient, the representation collapses.",
        "log2 of the embedding's effective rank, or its spread if that falls more, over SimSiam's",
        _collapse,
        below=-1,
    ),
    claim(
        "phinet_is_no_slower",
        "PhiNet converges no slower than SimSiam.",
        "its kNN accuracy minus SimSiam's, averaged over training, in the median seed",
        lead_through_training,
        above=-EQUAL / 2,
    ),
    claim(
        "phinet_is_steadier",
        "PhiNet is steadier early on.",
        "the sum of its falls in kNN accuracy over the first half minus SimSiam's, in the median "
        "seed",
        _early_falls,
        below=0,
    ),
    claim(
        "learns_on_stl10",
        "PhiNet learns on STL-10.",
        GAIN,
        partial(gain, name="PhiNet", select=on("STL-10")),
        above=0,
    ),
]
