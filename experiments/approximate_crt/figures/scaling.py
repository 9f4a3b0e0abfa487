"""Clusters against the modulus, the width and the depth: figures 4 to 6 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import required

from ..growth import LAWS, fit
from ..selection import only_solved, solved, titled
from ..series import series
from ..task import DEPTH, MODULUS, WIDTH
from .parts import LEGEND, label_values, runs_and_mean

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@titled("The number of clusters against the modulus, with rival laws", aspect=0.45)
def by_modulus(runs: mi.Runs, figure: Figure) -> None:
    table = required(only_solved(series(runs, "modulus"))[0], "No run reached 100%.")
    rows, at = table[[MODULUS, "n_clusters"]].to_numpy(float), table.groupby(MODULUS)["n_clusters"]
    n = np.geomspace(rows[:, 0].min(), rows[:, 0].max(), 100)
    for ax, scale in zip(figure.subplots(1, 2, sharey=True), ("log", "linear"), strict=True):
        label = "mean ± standard deviation of solved runs"
        ax.errorbar(at.mean().index, at.mean(), at.std(), fmt="ko", ms=3, lw=0.8, label=label)
        for (law, function), dashes in zip(LAWS.items(), ("-", "--", "-.", ":"), strict=True):
            intercept, slope, r_squared, error = fit(law, rows)
            label = f"{law.replace('_', ' ')}: R² {abs(r_squared):.2f}, RMS error {error:.2f}"
            ax.plot(n, intercept + slope * function(n), dashes, label=label)
        ax.set(xlabel=f"modulus n, {scale} scale", xscale=scale)
    label_values(figure.axes[0], table[MODULUS])
    figure.axes[0].set_ylabel("clusters K")
    mi.plot.legend_below(figure, ax, columns=2)


@titled("Width: the number of clusters, and how well sinusoids fit", aspect=0.4)
def by_width(runs: mi.Runs, figure: Figure) -> None:
    table, (left, right) = series(runs, "width"), figure.subplots(1, 2)
    runs_and_mean(left, table, WIDTH, "n_clusters", log=True)
    fits = {"median_r_squared": "one sinusoid", "two_sine_r_squared": "two sinusoids"}
    for (metric, name), colour in zip(fits.items(), mi.plot.PALETTE[2:], strict=False):
        by_seed = only_solved(table)[0].pivot_table(metric, "seed", WIDTH)
        if not by_seed.empty:
            mi.plot.quantiles(right, by_seed.columns, by_seed, marker=".", label=name, color=colour)
    left.set(xlabel="hidden units", ylabel="clusters K")
    right.set(xlabel="hidden units", ylabel="median R² of live neurons", xscale="log")
    left.set_title("mean, with a 95% interval over seeds")
    right.set_title("median, and 10% to 90% of seeds")
    label_values(right, table[WIDTH])
    mi.plot.legend_below(figure, left, right, title="Lines are of solved runs")


@titled("Depth: the first layer's clusters, and how well sinusoids fit", aspect=0.4)
def by_depth(runs: mi.Runs, figure: Figure) -> None:
    names = {"n_clusters": "clusters K", "median_r_squared": "median R² of live neurons"}
    table = series(runs, "depth")
    for ax, (metric, name) in zip(figure.subplots(1, 2), names.items(), strict=True):
        runs_and_mean(ax, table, DEPTH, metric)
        ax.set(xlabel="hidden layers", ylabel=name)
    mi.plot.legend_below(figure, ax, title=LEGEND)


@titled("The margin against the number of clusters, in solved runs with one hidden layer", 0.45)
def margins(runs: mi.Runs, figure: Figure) -> None:
    table, ax = solved(runs)[0], figure.subplots()
    table = required(table[table["series"] == "modulus"], "No run of the modulus series is solved.")
    for n, rows, colour in mi.plot.coloured(table, MODULUS):
        ax.scatter(rows["n_clusters"], rows["margin"], s=10, alpha=0.4, lw=0, color=colour)
        ax.plot(rows.groupby("n_clusters")["margin"].mean(), ".-", color=colour, label=f"n = {n}")
    ax.set(xlabel="clusters K", ylabel="mean correct logit − top wrong logit")
    label_values(ax, table["n_clusters"])
    mi.plot.legend_below(
        figure, ax, columns=7, title="A dot for each run, and a line through the means"
    )
