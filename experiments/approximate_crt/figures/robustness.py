"""The account over learning rates, penalties and depths: figure 6 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import finished, required

from ..selection import only_solved, solved, titled
from ..task import DEPTH, LEARNING_RATE, PENALTY
from .parts import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NUMBERED = 9  # cells in a panel


@titled("Where networks solve the task, and how simple their neurons are there", 0.8)
def heat_maps(runs: mi.Runs, figure: Figure) -> None:
    """A cell is a learning rate and a penalty, and holds a mean over seeds. The top row is the
    share of runs that are solved. Below it are the fit of a sinusoid and the number of clusters in
    the solved runs, hatched where there are none.
    """
    table = finished(runs)
    table = table.assign(solved=table["accuracy"] == 1)
    kept = only_solved(table)[0]
    rows = [
        (table, "solved", "share solved", (0, 1)),
        (kept, "median_r_squared", "median R², first layer", (0, 1)),
        (kept, "n_clusters", "clusters K", (1, table["n_clusters"].max() + 1)),
    ]
    depths = sorted(set(table[DEPTH]))
    grid = figure.subplots(3, len(depths), sharex=True, sharey=True, squeeze=False)
    for axes, (source, metric, name, (low, high)) in zip(grid, rows, strict=True):
        for ax, depth in zip(axes, depths, strict=True):
            cells = _cells(source[source[DEPTH] == depth], table, metric, "mean")
            image = ax.imshow(cells, origin="lower", aspect="auto", vmin=low, vmax=high)
            ax.patch.set(hatch="////", edgecolor="0.85", linewidth=0)
            if cells.size <= _MOST_NUMBERED:
                _number_cells(ax, cells, (low + high) / 2)
        figure.colorbar(image, ax=axes, label=name)
        _label_axes(axes[0], cells)
    for column, depth in zip(grid.T, depths, strict=True):
        column[0].set_title(f"depth {depth}")
        column[-1].set_xlabel("learning rate")
        column[-1].tick_params(axis="x", labelrotation=90)
        worst = _cells(kept[kept[DEPTH] == depth], table, "substituted_accuracy", "min")
        label = "with fits for the first layer, every solved run stays at 100%"
        column[1].plot(*np.nonzero(worst.to_numpy().T == 1), "k.", label=label)
    mi.plot.legend_below(figure, *grid[1])


@titled("Sums of sinusoids in place of a layer", aspect=0.42)
def deeper_layers(runs: mi.Runs, figure: Figure) -> str:
    """One layer at a time is replaced by fitted sinusoids of the operands, with or without
    sinusoids of their sum. Left: how well they fit. Right: the network's accuracy with them in
    place, where the paper has 100% without the sum. A dot is a run, moved a little sideways, and a
    bar the median. Learning rates and penalties are pooled.
    """
    table, _ = solved(runs, "layer_fits")
    table = required(table[table[DEPTH] > 1], "No solved run has several hidden layers.")
    layers, rng = table.groupby([DEPTH, "layer"]), np.random.default_rng(0)
    table = table.assign(place=layers.ngroup() + 0.4 * table["with_sums"] - 0.2)
    names = {"layer_r_squared": "R² of the layer", "layer_accuracy": "accuracy with the fits"}
    axes = figure.subplots(1, 2, sharey=True)
    for ax, (metric, name) in zip(axes, names.items(), strict=True):
        for sums, rows, colour in mi.plot.coloured(table, "with_sums"):
            label = "sinusoids in a, b and a + b" if sums else "sinusoids in a and b"
            places = rows["place"] + rng.uniform(-0.1, 0.1, len(rows))
            ax.scatter(places, rows[metric], s=14, color=colour, alpha=0.6, lw=0, label=label)
        medians = table.groupby("place")[metric].median()
        ax.hlines(medians, medians.index - 0.17, medians.index + 0.17, "k", lw=1, label="median")
        ax.set_xticks(range(len(layers)), [f"{layer}\nof {depth}" for (depth, layer), _ in layers])
        ax.set(xlabel="the hidden layer replaced", ylabel=name, ylim=(-0.04, 1.04))
    axes[1].axhline(1, color="grey", ls="--", lw=0.8, zorder=0, label="published, in a and b")
    mi.plot.legend_below(figure, *axes)
    return counted(runs, table, "solved runs with several hidden layers")


def _cells(rows: pd.DataFrame, whole: pd.DataFrame, metric: str, reduce: Any) -> pd.DataFrame:
    cells = rows.groupby([PENALTY, LEARNING_RATE])[metric].agg(reduce).unstack()
    return pd.DataFrame(cells, np.unique(whole[PENALTY]), np.unique(whole[LEARNING_RATE]), float)


def _number_cells(ax: Axes, cells: pd.DataFrame, middle: float) -> None:
    """Above the centre, which the dot takes."""
    for (row, column), value in np.ndenumerate(cells):
        if np.isfinite(value):
            shade = "white" if value < middle else "black"
            ax.text(column, row + 0.12, f"{value:.3g}", ha="center", color=shade, fontsize=8)


def _label_axes(ax: Axes, cells: pd.DataFrame) -> None:
    for axis, values in ((ax.xaxis, cells.columns), (ax.yaxis, cells.index)):
        ticks = range(0, len(values), -(-len(values) // 7))
        axis.set_ticks(ticks, [f"{values[tick]:.2g}" for tick in ticks])
    ax.set_ylabel("penalty λ")
