"""The search for each method's learning rate."""

from __future__ import annotations

from typing import TYPE_CHECKING

import mechinterp as mi

from ..settings import LEARNING_RATE, METHOD, OFF_DIAGONAL
from ..tuning import gains
from .images import titled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@titled("What each method gains over its untrained self, by learning rate", 0.55)
def by_learning_rate(runs: mi.Runs, figure: Figure) -> None:
    """A dot is a run, and a line joins the means over seeds."""
    table, ax = gains(runs), figure.subplots()
    weights = table[OFF_DIAGONAL].map(", off-diagonal weight {:g}".format)
    table["line"] = table["variant"] + weights.where(table[METHOD] == "barlow_twins", "")
    for (name, rows, colour), marker in zip(
        mi.plot.coloured(table, "line"), "os^Dv<>" * 9, strict=False
    ):
        points = 100 * rows["gain"]
        ax.scatter(rows[LEARNING_RATE], points, s=8, alpha=0.5, lw=0, color=colour)
        means = points.groupby(rows[LEARNING_RATE]).mean()
        ax.plot(means, marker=marker, ms=3, color=colour, label=name)
    ax.axhline(0, color="grey", lw=0.5)
    ax.set(xscale="log", xlabel="peak learning rate", ylabel="gain in kNN accuracy, points")
    mi.plot.legend_below(figure, ax, columns=2)
