"""Pairs of seeds, by the frequencies that they share."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import mechinterp as mi

from ..claims.likeness import solved_pairs
from ..selection import setting, titled


@titled("Pairs of seeds, by the frequencies that they share", 0.36)
def by_overlap(runs: mi.Runs, figure: Figure) -> str:
    """A dot is a pair of networks, moved a little sideways. The panels show how alike their neurons
    are (centred kernel alignment, CKA), how far the error rate rises on the straight path between
    their weights, and that rise once their neurons are matched. Bars are means, with 95% intervals
    over seeds.
    """
    pairs, axes = solved_pairs(runs)[0], figure.subplots(1, 3, sharex=True)
    sideways = np.random.default_rng(0).uniform(-0.015, 0.015, len(pairs))
    labels = {
        "cka": "CKA of their neurons",
        "barrier": "rise in errors between them",
        "matched_barrier": "the same, once matched",
    }
    for ax, (column, label) in zip(axes, labels.items(), strict=True):
        ax.scatter(pairs["overlap"] + sideways, pairs[column], s=3, alpha=0.3, lw=0, label="a pair")
        means = {x: mi.analysis.over_pairs(rows, column) for x, rows in pairs.groupby("overlap")}
        value, low, high, _ = np.transpose(list(means.values()))
        ax.errorbar(
            list(means), value, [value - low, high - value], fmt="_", color="black",
            elinewidth=0.8, label="mean, 95% interval over seeds",
        )  # fmt: skip
        ax.set(xlabel="frequencies in common", ylabel=label, ylim=(-0.12, 1.05))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    for ax in axes[1:]:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    mi.plot.legend_below(figure, *axes)
    return _counted(runs, pairs)


@titled("All pairs of solved seeds", 0.44)
def matrices(runs: mi.Runs, figure: Figure) -> str:
    """A cell is a pair of networks, and yellow is the most alike. Left: the centred kernel
    alignment (CKA) of their neurons. Right: how far the error rate rises between their weights,
    once their neurons are matched. Each matrix is ordered by the tree above it.
    """
    pairs, (left, right) = solved_pairs(runs)[0], figure.subplots(1, 2)
    mi.plot.likeness(pairs, "cka", name="CKA of their neurons", ax=left)
    name = "rise in the error rate, once matched"
    mi.plot.likeness(pairs, "matched_barrier", is_distance=True, name=name, ax=right)
    return _counted(runs, pairs)


def _counted(runs: mi.Runs, pairs: pd.DataFrame) -> str:
    used = len({*pairs["run_id"], *pairs["other_run_id"]})
    counts = f"{used:,} of {len(runs):,}, in {len(pairs):,} pairs"
    return f"It has the solved runs, {counts}. {setting(runs)}"
