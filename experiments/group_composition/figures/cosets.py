"""Neurons by irrep and by subgroup, the interventions, and the number of key irreps."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter

import mechinterp as mi
from mechinterp.evidence import required

from ..growth import FAMILIES, log_fit, of_family
from ..selection import by_order, solved, titled


@titled("Irreps and cosets, in the same neurons", aspect=0.42)
def accounts(runs: mi.Runs, figure: Figure) -> None:
    """A point is a run: the share of its neurons that lie in one irreducible representation
    (irrep), or that follow the cosets of a subgroup. The null turns each neuron at random within
    its irreps, which keeps all but its cosets.
    """
    ax = figure.subplots()
    shares = {
        "share_with_one_irrep": "have one irrep",
        "share_with_cosets": "follow cosets",
        "share_with_null_cosets": "follow cosets after the null's rotation",
        "share_beyond_null": "have a larger subgroup than the null",
    }
    _strips(ax, solved(runs)[0], shares)
    ax.set_ylabel("share of live neurons")
    mi.plot.legend_below(figure, ax, columns=2)


@titled("The order of each neuron's subgroup, beside the null's", aspect=0.36)
def subgroups(runs: mi.Runs, figure: Figure) -> str:
    """A panel is a group. A bar is the mean share of neurons that follow the cosets of a subgroup
    of that order, with a whisker from 10% to 90% of runs. The null turns each neuron at random
    within its irreps. Irreps of dimension 1 have no rotations, and are left out.
    """
    table = solved(runs, "subgroups")[0]
    groups = by_order(required(table[table["dimension"] > 1], "No irrep has a dimension above 1."))
    groups = groups[-4:]
    found = [np.union1d(rows["subgroup_order"], rows["null_order"]) for _, rows in groups]
    widths = [len(orders) + 2 for orders in found]
    axes = figure.subplots(1, len(groups), squeeze=False, sharey=True, width_ratios=widths)[0]
    for ax, (name, rows), orders in zip(axes, groups, found, strict=True):
        sides = (("subgroup_order", -0.2, "trained"), ("null_order", 0.2, "rotated within irreps"))
        for column, shift, label in sides:
            counts = rows.pivot_table("neurons", "run_id", column, "sum", fill_value=0)
            shares = counts.div(counts.sum(axis=1), axis=0).reindex(columns=orders, fill_value=0)
            places = np.arange(len(orders)) + shift
            ax.bar(places, shares.mean(), 0.4, label=label)
            ax.vlines(places, shares.quantile(0.1), shares.quantile(0.9), color="black", lw=0.8)
        ax.set_xticks(range(len(orders)), map(str, orders), fontsize=7)
        ax.set(xlabel="order", title=name)
    axes[0].set_ylabel("live neurons")
    axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    mi.plot.legend_below(figure, *axes, columns=2)
    used = sum(rows["run_id"].nunique() for _, rows in groups)
    return (
        f"It has {used:,} of the {len(runs):,} runs: those that reached 99% accuracy, in "
        "up to four of the largest groups"
    )


@titled("The interventions of Stander et al.", aspect=0.42)
def interventions(runs: mi.Runs, figure: Figure) -> None:
    """A point is one run's accuracy after one change to its network. Swapped embeddings ask for ba
    in place of ab, so a perfect network then scores the chance that two elements commute.
    """
    ax = figure.subplots()
    accuracies = {
        "both_negated_accuracy": "both embeddings negated",
        "absolute_value_accuracy": "absolute value for ReLU",
        "one_negated_accuracy": "one embedding negated",
        "swapped_accuracy": "embeddings swapped",
    }
    _strips(ax, solved(runs)[0], accuracies)
    ax.set_ylabel("accuracy on all pairs")
    mi.plot.legend_below(figure, ax)


@titled("The number of key irreps, by the order of the group", aspect=0.42)
def key_irreps(runs: mi.Runs, figure: Figure) -> str:
    """A dot is a run, moved a little sideways, and the line is a logarithmic fit. A black bar is
    the number of non-trivial irreps that the group has. A small group may use them all, which is no
    evidence for a logarithm.
    """
    table = solved(runs, "irreps")[0]
    table = table.assign(available=table.groupby("run_id")["name"].transform("size"))
    table = table.drop_duplicates("run_id")
    families = {f"{name} groups": of_family(table, name) for name in FAMILIES}
    families = {name: rows for name, rows in families.items() if len(rows)} or {"": table}
    axes = figure.subplots(1, len(families), squeeze=False)[0]
    for ax, (title, rows) in zip(axes, families.items(), strict=True):
        spread = np.exp(np.random.default_rng(0).uniform(-0.05, 0.05, len(rows)))
        ax.plot(rows["order"] * spread, rows["n_key_irreps"], ".", alpha=0.4, label="a run")
        available = rows.groupby("order")["available"].max()
        ax.plot(available, "_", color="black", ms=14, label="all non-trivial irreps")
        if len(available) > 1:
            line = log_fit(rows[["order", "n_key_irreps"]].to_numpy(float))
            ax.plot(available.index, line(np.log(available.index)), label="a + b log |G|, fitted")
        ax.set(xscale="log", xlabel="order of the group", ylabel="key irreps", title=title)
        ax.set_xticks(available.index, map("{:g}".format, available.index))
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_ylim(bottom=0)
    mi.plot.legend_below(figure, *axes)
    used = sum(map(len, families.values()))
    return (
        f"It has {used:,} of the {len(runs):,} runs: those that reached 99% accuracy, in the "
        "groups shown"
    )


def _strips(ax: Axes, table: pd.DataFrame, labels: Mapping[str, str]) -> None:
    """Over each group, a strip of its runs for each column."""
    groups = by_order(table)
    for place, (_, rows) in enumerate(groups):
        spread = np.linspace(-0.07, 0.07, len(rows) + 2)[1:-1]
        for index, (column, label) in enumerate(labels.items()):
            x = place + 0.2 * index - 0.3 + spread
            colour, marker = mi.plot.PALETTE[index], "os^v"[index]
            ax.plot(x, rows[column], marker, color=colour, ms=3.5, mew=0, alpha=0.8, label=label)
        ax.axvline(place + 0.5, color="0.9", lw=0.8)
    ax.set_xticks(range(len(groups)), [name for name, _ in groups])
    ax.set(xlabel="group", xlim=(-0.5, len(groups) - 0.5), ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
