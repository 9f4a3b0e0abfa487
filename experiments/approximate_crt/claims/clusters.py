"""What neurons and clusters compute. Each claim is on the runs at 100%, at each modulus."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import Evidence, at_each, claim, finished, mean, measured, median, share

from ..ranges import BOUNDS, GOOD_FIT, KEPT, SIMPLE
from ..selection import only_solved
from ..task import MODULUS


def _mean(runs: mi.Runs, column: str, table: str | None = None) -> Evidence:
    rows, note = only_solved(measured(runs, table) if table else finished(runs))
    return mean(rows, note, column, bounds=BOUNDS[column])


def _median(runs: mi.Runs, column: str, table: str | None = None) -> Evidence:
    """For a limit near the bound, where a mean's valid interval takes hundreds of seeds."""
    return median(*only_solved(measured(runs, table) if table else finished(runs)), column)


def _damaged(runs: mi.Runs, kind: str, amount: float) -> tuple[pd.DataFrame, str]:
    """A row for each cluster, with its loss as a multiple of the undamaged network's."""
    table, note = only_solved(measured(runs, "damage"))
    intact = table[table["amount"] == 0].groupby("run_id")["damaged_loss"].first()
    rows = table[(table["kind"] == kind) & (table["amount"] == amount)]
    return rows.assign(ratio=rows["damaged_loss"] / rows["run_id"].map(intact).astype(float)), note


def _loss_ratio(runs: mi.Runs, kind: str, amount: float) -> Evidence:
    rows, note = _damaged(runs, kind, amount)
    return mean(rows, note, rows["ratio"].map(np.log2))


def _breaks(runs: mi.Runs) -> Evidence:
    rows, note = _damaged(runs, "ablation", 1)
    return mean(rows, note, (rows["damaged_accuracy"] < 0.99).astype(float), bounds=(0, 1))


def _fine_tuning(runs: mi.Runs) -> Evidence:
    table, note = only_solved(finished(runs))
    return share(table, note, table["fine_tuning_neurons"] > 0)


_BY_MODULUS = [
    claim(
        "neurons_are_simple",
        f"First-layer neurons are single sinusoids, to an R² of {SIMPLE}.",
        "the live neurons' median R², in the median seed",
        partial(_median, column="median_r_squared"),
        above=SIMPLE,
    ),
    claim(
        "fits_replace_neurons",
        "Fitted sinusoids can replace the neurons.",
        "the accuracy with every live neuron replaced by its fit and the rest removed, in the "
        "median seed",
        partial(_median, column="substituted_accuracy"),
        above=KEPT,
    ),
    claim(
        "neurons_activate_on_cosets",
        "At a fixed b, a neuron is mostly active on one approximate coset of a.",
        "the share of (live neuron, b) whose active set is one arc of the cycle, or empty",
        partial(_mean, column="coset_share"),
        above=0.5,
    ),
    claim(
        "clusters_output_cosets",
        "A cluster's logits are a cosine of c − a − b, so they favour a coset of the answer.",
        "that model's mean R² over clusters, in the median seed",
        partial(_median, column="cosine_r_squared", table="votes"),
        above=GOOD_FIT,
    ),
    claim(
        "clusters_are_equivariant",
        "Adding 2 to both operands moves a cluster's logits by 4.",
        "the mean correlation of the two, over clusters, in the median seed",
        partial(_median, column="equivariance", table="votes"),
        above=GOOD_FIT,
    ),
    claim(
        "clusters_intersect",
        "One cluster alone does not find the answer: it takes their sum.",
        "the mean accuracy of one cluster alone",
        partial(_mean, column="accuracy_alone", table="votes"),
        below=0.5,
    ),
    claim(
        "clusters_are_crucial_for_loss",
        "Removing a cluster more than doubles the loss.",
        "mean log2 of the loss without a cluster over the loss with it",
        partial(_loss_ratio, kind="ablation", amount=1),
        above=1,
    ),
    claim(
        "clusters_are_crucial_for_accuracy",
        "Every cluster is needed for the right answers.",
        "the share of clusters whose removal takes accuracy below 99%",
        _breaks,
        above=0.9,
    ),
    claim(
        "loss_is_stable_under_noise",
        "Noise of σ = 0.225 on one cluster's weights less than doubles the loss.",
        "mean log2 of the loss with that noise over the loss without",
        partial(_loss_ratio, kind="noise", amount=0.225),
        below=1,
    ),
    claim(
        "a_quarter_fine_tune",
        "About a quarter of runs have fine-tuning neurons.",
        "the share of runs with a live neuron of R² below 0.9 whose second frequency is a harmonic",
        _fine_tuning,
        above=0.15,
        below=0.35,
    ),
]

CLAIMS = [at_each(each, MODULUS, "n") for each in _BY_MODULUS]
