"""Method against method. Accuracies are the linear probe's where there is one, and else kNN's."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import (
    Evidence,
    NoDataError,
    claim,
    having,
    mean,
    paired,
    required,
    varying,
)

from ..settings import BATCH, DECAY
from ..variants import by_variant, images, only

LOW_DECAY = 2.0**-15
_EQUAL = 0.02
_COLLAPSED = "SimSiam (no stop-gradient)"
_PAIRED = "paired by seed"

Select = Callable[[pd.DataFrame], pd.DataFrame]


def accuracy_column(table: pd.DataFrame) -> str:
    return "probe_accuracy" if "probe_accuracy" in table else "knn_accuracy"


def _lowest_decay(table: pd.DataFrame) -> pd.DataFrame:
    low = required(table[table[DECAY] < LOW_DECAY], "No run has a weight decay below 2⁻¹⁵.")
    return having(low, DECAY, low[DECAY].min())


def _best_decay(table: pd.DataFrame) -> pd.DataFrame:
    """Each variant at the decay that suits it best."""
    means = table.groupby(["variant", DECAY])[accuracy_column(table)].transform("mean")
    return table[means == means.groupby(table["variant"]).transform("max")]


def _on(kind: str) -> Select:
    def select(table: pd.DataFrame) -> pd.DataFrame:
        return _best_decay(
            required(table[table["images"] == kind], f"It takes {kind}: see the paper scale.")
        )

    return select


def _gap(
    runs: mi.Runs, first: str, second: str, select: Select = _best_decay, metric: str = ""
) -> Evidence:
    table = only(select(by_variant(runs)), first, second)
    metric = metric or accuracy_column(table)
    decays = " against ".join(
        "/".join(f"{decay:.2g}" for decay in table.loc[table["variant"] == name, DECAY].unique())
        for name in (first, second)
    )
    was_chosen = (
        by_variant(runs)[DECAY].nunique() > table[DECAY].nunique() and select is not _lowest_decay
    )
    chosen = ", each chosen on these same accuracies" if was_chosen else ""
    note = f"By {metric}, at a decay of {decays}{chosen}, on {images(runs)}."
    return paired(table, note, metric, "variant", first, second, bounds=(0, 1))


def _gap_claim(
    name: str,
    statement: str,
    first: str,
    second: str,
    select: Select = _best_decay,
    metric: str = "",
    **limits: float,
) -> mi.Claim:
    quantity = f"{first}'s {metric.replace('_', ' ') or 'accuracy'} minus {second}'s, {_PAIRED}"
    return claim(
        name,
        statement,
        quantity,
        partial(_gap, first=first, second=second, select=select, metric=metric),
        **limits,
    )


def _gain(runs: mi.Runs, name: str, select: Select = _best_decay) -> Evidence:
    table = only(select(by_variant(runs)), name)
    gain = table["knn_accuracy"] - table["knn_accuracy_untrained"]
    return mean(table, f"On {images(runs)}.", gain, bounds=(-1, 1))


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


def _course(runs: mi.Runs, *, early: bool) -> Evidence:
    table = only(by_variant(runs), "PhiNet", "SimSiam")
    curves = (
        runs.curves.pivot_table("knn_accuracy", "run_id", "step").loc[table["run_id"]].to_numpy()
    )
    early_changes = np.diff(curves[:, : curves.shape[1] // 2 + 1])
    falls = -np.minimum(early_changes, 0).sum(axis=1)
    table = table.assign(value=falls if early else curves[:, 1:].mean(axis=1))
    if early and not falls.any():
        raise NoDataError("Neither's accuracy falls between the early evaluations.")
    # After falling by 1 an accuracy must rise, so at most every other change is such a fall.
    most = math.ceil(early_changes.shape[1] / 2) if early else 1
    note = f"Over {curves.shape[1]} evaluations."
    return paired(table, note, "value", "variant", "PhiNet", "SimSiam", bounds=(0, most))


def _batch_interaction(runs: mi.Runs) -> Evidence:
    table = varying(only(_lowest_decay(by_variant(runs)), "PhiNet", "PhiNet (g = I)"), BATCH)
    accuracy = table.pivot_table(accuracy_column(table), ["seed", BATCH], "variant")
    leads = (accuracy["PhiNet"] - accuracy["PhiNet (g = I)"]).rename("lead").reset_index()
    largest, smallest = table[BATCH].max(), table[BATCH].min()
    return paired(table.merge(leads), "", "lead", BATCH, largest, smallest, bounds=(-1, 1))


def _ratio(runs: mi.Runs, metric: str, top: str, bottom: str) -> Evidence:
    table = only(by_variant(runs), top, bottom)
    values = table.pivot_table(metric, "seed", "variant").dropna()
    if values.empty:
        raise NoDataError("No seed has both.")
    note = "{} at a batch of {}, on {}.".format(*table[["model.backbone", BATCH, "device"]].iloc[0])
    return Evidence(
        mi.analysis.over_seeds(values[top] / values[bottom], values.index), 2 * len(values), note
    )


_GAIN = "its kNN accuracy minus that before training"
_CLOSE = {"above": -_EQUAL, "below": _EQUAL}

_AT_BEST_DECAY = [
    _gap_claim(
        "phinet_equals_simsiam",
        "PhiNet is within 2 points of SimSiam.",
        "PhiNet",
        "SimSiam",
        _best_decay,
        "",
        **_CLOSE,
    ),
    _gap_claim(
        "x_phinet_equals_simsiam",
        "So is X-PhiNet.",
        "X-PhiNet",
        "SimSiam",
        _best_decay,
        "",
        **_CLOSE,
    ),
    _gap_claim(
        "rm_simsiam_is_worse", "RM-SimSiam is below SimSiam.", "RM-SimSiam", "SimSiam", below=0
    ),
]

PRETRAIN = [
    *(
        claim(
            f"{name.lower()}_learns",
            f"{name} beats the untrained encoder.",
            _GAIN,
            partial(_gain, name=name),
            above=0,
        )
        for name in ("SimSiam", "PhiNet")
    ),
    *_AT_BEST_DECAY,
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
        f"its kNN accuracy minus SimSiam's, averaged over training and {_PAIRED}",
        partial(_course, early=False),
        above=-_EQUAL / 2,
    ),
    claim(
        "phinet_is_steadier",
        "PhiNet is steadier early on.",
        f"the sum of its falls in kNN accuracy over the first half minus SimSiam's, {_PAIRED}",
        partial(_course, early=True),
        below=0,
    ),
    claim(
        "learns_on_stl10",
        "PhiNet learns on STL-10. (We do not know the paper's values, here or on ImageNet.)",
        _GAIN,
        partial(_gain, name="PhiNet", select=_on("STL-10")),
        above=0,
    ),
]

WEIGHT_DECAY = [
    *_AT_BEST_DECAY,
    *(
        _gap_claim(
            f"{first}_beats_{second}_at_low_decay".lower().replace("-", "_"),
            f"At a weight decay below 2⁻¹⁵, {first} beats {second}.",
            first,
            second,
            _lowest_decay,
            above=0,
        )
        for first in ("PhiNet", "X-PhiNet")
        for second in ("SimSiam", "BYOL")
    ),
    *(
        _gap_claim(
            f"learned_g_beats_{name}",
            f"There, a separate g beats {label}.",
            "PhiNet",
            f"PhiNet ({label})",
            _lowest_decay,
            above=0,
        )
        for name, label in (("identity", "g = I"), ("h", "g = h"))
    ),
    claim(
        "identity_suffers_at_large_batches",
        "The lead over g = I is clearest at the largest batch.",
        f"that lead at the largest batch minus that at the smallest, {_PAIRED}",
        _batch_interaction,
        above=0,
    ),
]

_COSINE, _WITHOUT_G = "X-PhiNet (cos)", "X-PhiNet (cos, g = I)"
ONLINE = [
    each
    for name, where, select in (
        ("", "On these images", _best_decay),
        ("_on_cifar_5m", "On CIFAR-5m", _on("CIFAR-5m")),
    )
    for each in (
        _gap_claim(
            f"x_phinet_beats_barlow_twins{name}",
            f"{where}, X-PhiNet beats Barlow Twins.",
            _COSINE,
            "Barlow Twins",
            select,
            above=0,
        ),
        _gap_claim(
            f"g_helps{name}",
            f"{where}, X-PhiNet is worse with g = I.",
            _COSINE,
            _WITHOUT_G,
            select,
            above=0,
        ),
        _gap_claim(
            f"cosine_is_ahead{name}",
            f"{where}, the cosine form is ahead of mse, as in some of the paper's runs.",
            _COSINE,
            "X-PhiNet",
            select,
            above=0,
        ),
    )
]

CONTINUAL = [
    *(
        _gap_claim(
            f"x_phinet_beats_barlow_twins{name}",
            f"{where}, X-PhiNet ends above Barlow Twins.",
            "X-PhiNet",
            "Barlow Twins",
            select,
            "average_accuracy",
            above=0,
        )
        for name, where, select in (
            ("", "On these tasks", _best_decay),
            ("_on_cifar_5m", "On Split CIFAR-5m", _on("CIFAR-5m")),
        )
    ),
    _gap_claim(
        "x_phinet_forgets_less",
        "X-PhiNet forgets less than SimSiam. (Our question.)",
        "X-PhiNet",
        "SimSiam",
        _best_decay,
        "forgetting",
        below=0,
    ),
]

COST = [
    claim(
        "g_adds_little_memory",
        "Adding g costs under 10% more memory. (The paper has 5.5%, on a GPU.)",
        "PhiNet's memory for a step over that with g = I",
        partial(_ratio, metric="step_bytes", top="PhiNet", bottom="PhiNet (g = I)"),
        below=1.1,
    ),
    claim(
        "barlow_twins_is_slower",
        "A step of Barlow Twins takes over twice X-PhiNet's. (The paper's training: nearly 3.)",
        "the ratio of their times",
        partial(_ratio, metric="step_seconds", top="Barlow Twins", bottom="X-PhiNet"),
        above=2,
    ),
]
