"""Clusters by architecture: part of figure 5 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished

from ..selection import only_solved, setting, titled
from ..task import ACTIVATION, BIASES, DEPTH, MODULUS, ONE_HOT
from .parts import label_values, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@titled("The number of clusters, by input, activation, depth and biases", aspect=0.6)
def by_architecture(runs: mi.Runs, figure: Figure) -> str:
    """A panel is an architecture. A line is the mean over its solved runs, in a 95% interval over
    seeds, and a cross is a run that is not solved. The dashed line is the number of frequencies
    that there are.
    """
    table = finished(runs)
    groups, moduli = table.groupby([ONE_HOT, DEPTH, ACTIVATION]), np.unique(table[MODULUS])
    columns = min(3, len(groups))
    grid = figure.subplots(-(-len(groups) // columns), columns, sharey=True, squeeze=False)
    for ax, ((one_hot, depth, activation), rows) in zip(grid.flat, groups, strict=False):
        ax.plot(moduli, moduli // 2, "_--", color="grey", lw=0.8, label="every frequency")
        for biases, colour, marker in zip((True, False), mi.plot.PALETTE, "o^", strict=False):
            part, label = rows[rows[BIASES] == biases], "biases" if biases else "no biases"
            style: dict[str, Any] = {"color": colour, "marker": marker, "ms": 4, "label": label}
            mi.plot.band(ax, only_solved(part)[0], MODULUS, "n_clusters", **style)
        if len(short := rows[rows["accuracy"] < 1]):
            ax.plot(short[MODULUS], short["n_clusters"], "kx", ms=3, mew=0.5, label="short of 100%")
        ax.set_title(f"{'one-hot' if one_hot else 'embedding'}, {activation}, depth {depth}")
        ax.set(xlabel="modulus n", ylim=(0, 0.55 * moduli.max()))
        label_values(ax, table[MODULUS])
    for ax in grid.flat[len(groups) :]:
        ax.set_axis_off()
    for ax in grid[:, 0]:
        ax.set_ylabel("clusters K")
    mi.plot.legend_below(figure, *grid.flat)
    counts = [f"{len(only_solved(rows)[0]):,} of {len(rows):,}" for _, rows in groups]
    return f"Panel by panel, the solved runs are {listed(counts)}. {setting(runs)}"
