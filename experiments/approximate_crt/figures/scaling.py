"""Clusters against the modulus, the width and the depth: figures 4 to 6 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import NoDataError, finished, required

from ..growth import REPORTED_SLOPES, fit, log_slope
from ..selection import only_solved, solved, titled
from ..series import BY_MODULUS, series, with_interval
from ..task import DEPTH, MODULUS, WIDTH
from .parts import label_values, runs_and_mean

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@titled("The number of clusters against the modulus", aspect=0.45)
def by_modulus(runs: mi.Runs, figure: Figure) -> str:
    """Points are means of K and of the plain count over solved runs, with one standard deviation.
    The solid line is our logarithmic fit to K, and a title has its slope on ln n with a 95%
    interval over seeds. The dashed line has the slope that is reported for the paper, and is drawn
    through our mean, since we do not know its intercept. The paper has no arm with a fixed λ, so
    that panel has the tuned MLP's. The dotted line, where it is in range, is the most that a
    network could use.
    """
    names = [name for name in BY_MODULUS if name in set(finished(runs)["series"])]
    tables = {name: only_solved(series(runs, name))[0] for name in names}
    tables = {name: table for name, table in tables.items() if len(table)}
    if not tables:
        raise NoDataError("No run of a sweep over moduli reached 100%.")
    figure.set_figheight(figure.get_figheight() * (1.5 if len(tables) > 2 else 1))
    rows, columns = (2, 2) if len(tables) > 2 else (1, len(tables))
    axes = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    blue, red = mi.plot.PALETTE[:2]
    for ax, (name, table) in zip(axes, tables.items(), strict=False):
        for count, label, style in (
            ("n_frequencies", "the plain count", {"fmt": "s", "color": "0.65", "mfc": "white"}),
            ("n_clusters", "clusters K", {"fmt": "o", "color": blue}),
        ):
            at = table.groupby(MODULUS)[count]
            ax.errorbar(at.mean().index, at.mean(), at.std(), ms=3.5, lw=0.8, label=label, **style)
        means = table.groupby(MODULUS)["n_clusters"].mean()
        counts = table[[MODULUS, "n_clusters"]].to_numpy(float)
        intercept, slope, _, _ = fit("logarithmic", counts)
        n, reported = means.index.to_numpy(float), REPORTED_SLOPES.get(name, REPORTED_SLOPES["mlp"])
        ax.plot(n, intercept + slope * np.log(n), color=blue, lw=1, label="our fit")
        theirs = means.mean() + reported * (np.log(n) - np.log(n).mean())
        ax.plot(n, theirs, "--", color=red, lw=1, label="the paper's slope")
        ours = with_interval(mi.analysis.over_seeds(counts, table["seed"], log_slope))
        against = "" if name == "fixed_penalty" else f", against {reported}"
        ax.set_title(f"{BY_MODULUS[name]}\nslope {ours}{against}")
        ax.set(xscale="log", xlabel="modulus n", ylabel="frequencies")
        ax.label_outer()
    drawn = pd.concat(tables.values())
    moduli = drawn[MODULUS]
    axes[0].set_ylim(0, top := axes[0].get_ylim()[1])
    if moduli.min() // 2 + 1 < top:
        capped = np.arange(moduli.min() | 1, 2 * top + 3, 2)
        for ax in axes[: len(tables)]:
            ax.plot(capped, capped // 2, ":", color="0.4", lw=1, label="all ⌊n/2⌋ frequencies")
    label_values(axes[0], moduli)
    mi.plot.legend_below(figure, axes[0], columns=5)
    used = drawn["run_id"].nunique()
    offered = finished(runs)["series"].isin(names).sum()
    return f"It has the {used:,} solved runs, of {offered:,} in the sweeps over moduli"


@titled("Width: the number of clusters, and how well sinusoids fit", aspect=0.4)
def by_width(runs: mi.Runs, figure: Figure) -> str:
    """Left: a dot or a cross is a run, and the line is the mean over solved runs, in a 95% interval
    over seeds. Right: how well one or two sinusoids fit a solved run's neurons, as a median in a
    band from 10% to 90% of seeds.
    """
    table = series(runs, "width")
    _clusters_and_fits(figure, table, WIDTH, "hidden units")
    return _counted(table, "widths")


@titled("Depth: the first layer's clusters, and how well sinusoids fit", aspect=0.4)
def by_depth(runs: mi.Runs, figure: Figure) -> str:
    """Left: a dot or a cross is a run, and the line is the mean over solved runs, in a 95% interval
    over seeds. Right: how well one or two sinusoids fit a solved run's neurons, as a median in a
    band from 10% to 90% of seeds.
    """
    table = series(runs, "depth")
    _clusters_and_fits(figure, table, DEPTH, "hidden layers")
    return _counted(table, "depths")


@titled("The margin against the number of clusters", 0.45)
def margins(runs: mi.Runs, figure: Figure) -> str:
    """A dot is a network with one hidden layer. Its margin is the correct logit minus the largest
    wrong one, averaged over pairs of operands. A line joins the means at one modulus.
    """
    table, ax = solved(runs)[0], figure.subplots()
    table = required(table[table["series"] == "modulus"], "No run of the modulus series is solved.")
    for n, rows, colour in mi.plot.coloured(table, MODULUS):
        ax.scatter(rows["n_clusters"], rows["margin"], s=10, alpha=0.4, lw=0, color=colour)
        ax.plot(rows.groupby("n_clusters")["margin"].mean(), ".-", color=colour, label=f"n = {n}")
    ax.set(xlabel="clusters K", ylabel="mean correct logit − top wrong logit")
    label_values(ax, table["n_clusters"])
    mi.plot.legend_below(figure, ax, columns=7)
    return f"It has the {len(table):,} solved MLPs of the sweep over moduli"


def _clusters_and_fits(figure: Figure, table: pd.DataFrame, key: str, label: str) -> None:
    left, right = figure.subplots(1, 2)
    runs_and_mean(left, table, key, "n_clusters", log=key == WIDTH)
    fits = {"median_r_squared": "one sinusoid", "two_sine_r_squared": "two sinusoids"}
    for (metric, name), colour in zip(fits.items(), mi.plot.PALETTE[2:], strict=False):
        by_seed = only_solved(table)[0].pivot_table(metric, "seed", key)
        if not by_seed.empty:
            mi.plot.quantiles(right, by_seed.columns, by_seed, marker=".", label=name, color=colour)
    left.set(xlabel=label, ylabel="clusters K")
    right.set(xlabel=label, ylabel="median R² of live neurons", xscale=left.get_xscale())
    label_values(right, table[key])
    mi.plot.legend_below(figure, left, right)


def _counted(table: pd.DataFrame, swept: str) -> str:
    return (
        f"It has the sweep over {swept}, in which {len(only_solved(table)[0]):,} of "
        f"{len(table):,} finished runs are solved"
    )
