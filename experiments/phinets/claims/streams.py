"""Online and continual learning. Where the paper gives a lead, ours must reach half of it."""

from __future__ import annotations

from functools import partial

import numpy as np

import mechinterp as mi
from mechinterp.evidence import Evidence, claim, measured

from ..variants import by_variant, images
from .comparing import (
    GAIN,
    best_decay,
    gain,
    gap_claim,
    lead,
    lead_through_training,
    on,
    require_learning,
)

_COSINE, _WITHOUT_G, _BARLOW = "X-PhiNet (cos)", "X-PhiNet (cos, g = I)", "Barlow Twins"
_OVER_BARLOW, _OVER_IDENTITY = 0.02, 0.006


def _lead_on_the_new_task(runs: mi.Runs) -> Evidence:
    table = measured(runs, "accuracy_matrix").merge(by_variant(runs)[["run_id", "variant"]])
    table["newest"] = [np.diagonal(matrix[1:]).mean() for matrix in table["accuracy_matrix"]]
    require_learning(runs, "PhiNet", "SimSiam")
    return lead(table, f"On {images(runs)}.", "newest", "PhiNet", "SimSiam")


ONLINE = [
    claim(
        "phinet_adapts_faster",
        "Online, PhiNet adapts faster than SimSiam.",
        "its kNN accuracy minus SimSiam's, averaged over the epochs, in the median seed",
        lead_through_training,
        above=0,
    ),
    *(
        each
        for name, where, select in (
            ("", "Online on these images", best_decay),
            ("_on_cifar_5m", "On CIFAR-5m", on("CIFAR-5m")),
        )
        for each in (
            gap_claim(
                f"x_phinet_beats_barlow_twins{name}",
                f"{where}, X-PhiNet beats Barlow Twins by a point or more.",
                (_COSINE, _BARLOW),
                select=select,
                above=_OVER_BARLOW / 2,
            ),
            gap_claim(
                f"g_helps{name}",
                f"{where}, X-PhiNet is worse with g = I, by 0.3 points or more.",
                (_COSINE, _WITHOUT_G),
                select=select,
                above=_OVER_IDENTITY / 2,
            ),
            gap_claim(
                f"cosine_is_ahead{name}",
                f"{where}, the cosine form is ahead of mse, as in some of the paper's runs.",
                (_COSINE, "X-PhiNet"),
                select=select,
                above=0,
            ),
        )
    ),
    claim(
        "barlow_twins_learns",
        "Online, Barlow Twins gains over 4 kNN points, and so is a working baseline.",
        GAIN,
        partial(gain, name=_BARLOW),
        above=0.04,
    ),
]

CONTINUAL = [
    claim(
        "phinet_adapts_faster",
        "When classes come in turn, PhiNet adapts to each new task faster than SimSiam.",
        "its accuracy on the task just trained minus SimSiam's, averaged over the tasks, in the "
        "median seed",
        _lead_on_the_new_task,
        above=0,
    ),
    *(
        gap_claim(
            f"x_phinet_beats_barlow_twins{name}",
            f"{where}, X-PhiNet ends a point or more above Barlow Twins.",
            ("X-PhiNet", _BARLOW),
            select=select,
            metric="average_accuracy",
            above=_OVER_BARLOW / 2,
        )
        for name, where, select in (
            ("", "When classes come in turn", best_decay),
            ("_on_cifar_5m", "On Split CIFAR-5m", on("CIFAR-5m")),
        )
    ),
    gap_claim(
        "x_phinet_forgets_less",
        "X-PhiNet forgets less than SimSiam.",
        ("X-PhiNet", "SimSiam"),
        metric="forgetting",
        below=0,
    ),
]
