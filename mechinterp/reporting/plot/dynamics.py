"""Plots of times to an event, of Langevin chains, and of the likeness of runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ...analysis.timing import Times
from ...errors import UsageError, require_columns
from ..style import GREY, PALETTE, colours, label, literal, new_axes, style

_MOST_NAMED = 32


def arrivals(
    times: Times | Mapping[Any, Times], *, legend: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the share of runs that have reached a level by each step, with its interval.

    Args:
        times: what `time_to` returns, or a dict of several by name.
        legend: list each one's median and its count of arrivals under the axes.
    """
    named = {"all runs": times} if isinstance(times, Times) else times
    if not isinstance(named, Mapping):
        raise UsageError("Give the result of time_to, or a dict of them by name.")
    end = 1.1 * max(own.curve["step"].max() for own in named.values())
    with style():
        ax = ax or new_axes()
        for (name, own), colour in zip(named.items(), colours(list(named)), strict=True):
            curve, (median, *_) = own.curve, own.median
            if curve["share"].iloc[-1] == 1:  # else nothing is known of later steps
                curve = pd.concat([curve, curve[-1:].assign(step=end)])
            shown = f"{median:,.0f}" if np.isfinite(median) else "not reached"
            count = len(own.table)
            text = f"{literal(name)}: median {shown}; {count - own.censored} of {count} arrived"
            ax.step(curve["step"], curve["share"], where="post", color=colour, label=text)
            ends = curve["step"], curve["low"], curve["high"]
            ax.fill_between(*ends, step="post", color=colour, alpha=0.15, linewidth=0)
        ax.set(xlabel="step", ylabel="runs that have arrived", ylim=(-0.02, 1.02))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        if legend:
            lines, title = ax.lines[-len(named) :], "Kaplan-Meier, with a 95% interval"
            texts = [str(line.get_label()) for line in lines]
            ax.legend(lines, texts, title=title, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    return ax


def chains(estimate: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a `learning_coefficient`'s chains by step size, to see whether to trust it.

    The chains of the chosen size should be flat in their second half, agree with each other and
    with the next smaller size, and stay above the line of the weights' own loss.

    Args:
        estimate: one run's `LearningCoefficient`.
    """
    traces = np.asarray(estimate.traces, float)
    if traces.ndim != 3:
        raise UsageError("This takes one estimate. From a vmapped one, take a row of every array.")
    descent, chosen = float(estimate.descent), int(estimate.chosen)
    progress, values = (np.arange(traces.shape[2]) + 0.5) / traces.shape[2], traces + descent
    with style():
        ax = ax or new_axes()
        ax.axvspan(0, 0.5, color=GREY, alpha=0.08, linewidth=0, label="not counted")
        sizes = np.asarray(estimate.step_sizes, float)
        for index, colour in enumerate(colours([str(size) for size in sizes])):
            note = (
                ", chosen" * (index == chosen) if np.isfinite(values[index]).all() else ", diverged"
            )
            width = 1.2 if index == chosen else 0.5
            lines = ax.plot(progress, values[index].T, color=colour, linewidth=width)
            lines[0].set_label(f"ε = {sizes[index]:.1e}{note}")
        ax.axhline(descent, color=GREY, linestyle=":", label="the weights' own loss")
        if estimate.flag:
            ax.set_title(f"No estimate: {label(estimate.flag)}", color=PALETTE[1])
        else:
            value, low, high = map(float, estimate[:3])
            ax.set_title(f"Learning coefficient {value:.3g} [{low:.3g}, {high:.3g}]")
            ax.hlines(value, 0.5, 1, color="black", linestyle="--", label="the estimate", zorder=3)
        # A chain that blows up must not flatten the others.
        if len(seen := values[chosen:][np.isfinite(values[chosen:])]):
            low, high = min(seen.min(), 0), max(seen.max(), descent, 1e-3)
            ax.set_ylim(low - 0.05 * (high - low), high + 0.25 * (high - low))
        ax.set(
            xlabel="share of the chain's steps",
            ylabel="nβ × (loss − the basin's least)",
            xlim=(0, 1),
        )
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def likeness(
    pairs: pd.DataFrame,
    column: str = "value",
    *,
    is_distance: bool = False,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the table of `all_pairs` as a matrix, ordered by a clustering whose tree is on top.

    The clustering is by average linkage. Pairs without a value are left blank.

    Args:
        pairs: what `all_pairs` returns.
        column: what the colour shows.
        is_distance: whether a lower value means more alike.
        name: the colour bar's label. By default the column's name.
    """
    from scipy.cluster import hierarchy

    require_columns(pairs, "run_id", "seed", "other_run_id", "other_seed", column)
    seeds = dict(zip(pairs["run_id"], pairs["seed"], strict=True))
    seeds |= dict(zip(pairs["other_run_id"], pairs["other_seed"], strict=True))
    ids = list(seeds)
    half = pairs.pivot_table(column, "run_id", "other_run_id").reindex(index=ids, columns=ids)
    matrix = half.combine_first(half.T).loc[ids, ids].to_numpy(float)
    above = matrix[np.triu_indices(len(ids), 1)] * (1 if is_distance else -1)
    if not len(known := above[np.isfinite(above)]):
        raise UsageError(f"No pair has a finite {column}.")
    distances = np.where(np.isfinite(above), above, known.max()) - known.min()
    links = hierarchy.linkage(distances, "average", optimal_ordering=True)
    with style():
        ax = ax or new_axes()
        top = ax.inset_axes((0, 1.01, 1, 0.14))
        tree = hierarchy.dendrogram(links, no_plot=True)
        top.plot(np.transpose(tree["icoord"]), np.transpose(tree["dcoord"]), color=GREY, lw=0.6)
        top.set_xlim(0, 10 * len(ids))
        top.set_axis_off()
        order = hierarchy.leaves_list(links)
        colour_map = "viridis_r" if is_distance else "viridis"
        image = ax.imshow(matrix[np.ix_(order, order)], colour_map, interpolation="nearest")
        title = literal(name) if name else label(column)
        ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.05, 1)), label=title)
        names = [str(seeds[ids[i]]) for i in order] if len(ids) <= _MOST_NAMED else []
        ax.set_xticks(range(len(names)), names, rotation=90, fontsize=6)
        ax.set_yticks(range(len(names)), names, fontsize=6)
        along = "seed" if names else f"{len(ids):,} runs, clustered"
        ax.set(xlabel=along, ylabel=along)
    return ax
