"""The loss landscape and the tangent kernel through grokking."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished, required

from ..answers import times
from ..claims.dynamics import COEFFICIENT, LAST, NAMES, by_algorithm, early, snapshots
from ..settings import ATTENTION_RATE
from .frame import counted, setting, spread, titled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@titled("The landscape and the kernel through grokking", 0.62)
def through_grokking(runs: mi.Runs, figure: Figure) -> str:
    """Top left is the share of runs that have reached 99% test accuracy (Kaplan-Meier, with a 95%
    interval). The other lines are medians, in bands from 10% to 90% of seeds: the local learning
    coefficient, the Hessian's largest eigenvalue (sharpness), and how far the tangent kernel has
    moved. A learning coefficient that fails its checks is left out, and so is a step at which half
    or more fail.
    """
    arrived, *axes = figure.subplots(2, 2, sharex=True).ravel()
    by_rate = mi.plot.coloured(finished(runs), ATTENTION_RATE)
    named = {f"attention rate {rate:g}": times(rows, "generalize") for rate, rows, _ in by_rate}
    mi.plot.arrivals(named, legend=False, ax=arrived)
    arrived.set(xlabel="", ylabel="runs at 99% test accuracy")
    table, long = snapshots(runs), finished(runs).set_index("run_id")[LAST]
    values = table[COEFFICIENT].mask(
        table["step"] == table["step"].max(), table["run_id"].map(long)
    )
    # Where most have a flag, the rest are no fair sample.
    shares = values.notna().groupby([table[ATTENTION_RATE], table["step"]]).transform("mean")
    table[COEFFICIENT] = values.where(shares > 0.5)
    for ax, (name, label) in zip(axes, NAMES.items(), strict=True):
        for _, rows, colour in mi.plot.coloured(table, ATTENTION_RATE):
            spread(ax, rows.dropna(subset=name), "step", name, color=colour)
        ax.set(ylabel=label, xlabel="" if ax is axes[0] else "step")
        if name == "sharpness" and (table[name] > 0).any():
            ax.set_yscale("log")
    for line, name in zip(arrived.lines, named, strict=True):
        line.set_label(name)
    mi.plot.legend_below(figure, arrived)
    counts = " and ".join(
        f"{len(own.table) - own.censored:,} of {len(own.table):,} at {name}"
        for name, own in named.items()
    )
    return f"The runs that reached 99% are {counts}. {setting(runs)}"


@titled("Does anything early tell which seed groks first?", 0.34)
def early_signs(runs: mi.Runs, figure: Figure) -> str:
    """A dot is a seed: the step at which it generalised, against a measure at the first snapshot
    after step 0. One that never generalised is a triangle, at its last step.
    """
    table, note = early(runs)
    table, axes = times(table, "generalize").table, figure.subplots(1, 3, sharey=True)
    for ax, (name, label) in zip(axes, NAMES.items(), strict=True):
        for arrived, marker, words in ((True, "o", "generalised"), (False, "^", "not yet")):
            rows = table[table["arrived"] == arrived]
            ax.scatter(rows[f"early_{name}"], rows["step"], s=14, marker=marker, label=words)
        ax.set(xlabel=f"early {label}")
    axes[0].set_ylabel("step of 99% test accuracy")
    mi.plot.legend_below(figure, *axes)
    return f"{note.replace('Uses', 'It has', 1)} {setting(runs)}"


@titled("The last learning coefficient, by algorithm", 0.36)
def clocks_and_pizzas(runs: mi.Runs, figure: Figure) -> str:
    """A dot is a run, moved a little up or down. It is a Pizza or a Clock if gradient symmetricity
    and distance irrelevance both say so, whether or not its embedding is circular.
    """
    table, ax = by_algorithm(runs), figure.subplots()
    table = required(table[table[COEFFICIENT] > 0], "No run that generalised has a value.")
    kinds = ["Pizza", "neither", "Clock"]
    heights = table["kind"].map(kinds.index) + np.random.default_rng(0).uniform(
        -0.2, 0.2, len(table)
    )
    for rate, rows, colour in mi.plot.coloured(table, ATTENTION_RATE):
        label = f"attention rate {rate:g}"
        ax.scatter(rows[COEFFICIENT], heights[rows.index], s=14, color=colour, label=label)
    ax.set_yticks(range(len(kinds)), kinds)
    ax.set(xlabel="learning coefficient", ylim=(-0.5, 2.5))
    mi.plot.legend_below(figure, ax)
    return counted(runs, table, "runs that generalised and have a positive estimate")
