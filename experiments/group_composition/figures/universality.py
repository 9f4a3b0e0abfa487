"""Which irreps the seeds pick, and when."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

import mechinterp as mi
from mechinterp.evidence import NoDataError

from ..published import S5_KEY_COUNTS, S5_SEEDS
from ..selection import by_order, solved, titled
from ..timing import irreps_with_times, times_to_grok

_MOST_NAMES = 16


@titled("Which irreps does each seed pick?", aspect=0.3)
def irreps_by_seed(runs: mi.Runs, figure: Figure) -> str:
    """A panel is a group, a column is a run, and a row is an irreducible representation (irrep),
    with the share of runs in which it is key. A cell's colour is the similarity of the logits to
    that irrep's, and it is blank if the irrep is not key. Runs with the same key irreps are side by
    side.
    """
    table = solved(runs, "irreps")[0]
    groups = by_order(table)
    heights = [min(rows["name"].nunique(), _MOST_NAMES) + 1 for _, rows in groups]
    figure.set_figheight(0.7 + 0.6 * len(groups) + 0.2 * sum(heights))
    axes = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    colours = colormaps["viridis_r"].with_extremes(bad="white")
    counts = []
    for ax, (name, rows) in zip(axes, groups, strict=True):
        values = _by_irrep(
            rows.assign(shown=rows["logit_similarity"].where(rows["is_key"])), "shown"
        )
        is_key = values.notna()
        alike = is_key.groupby(list(is_key)).transform("size")
        values = values.iloc[np.lexsort([values.sum(axis=1), *~is_key.to_numpy().T, -alike])]
        image = ax.pcolormesh(values.T, cmap=colours, vmin=0, vmax=1, rasterized=True)
        ax.hlines(range(1, values.shape[1]), 0, len(values), color="white", lw=1.5)
        labels = [f"{irrep} ({share:.0%})" for irrep, share in is_key.mean().items()]
        every = -(-len(labels) // _MOST_NAMES)
        ax.set_yticks(0.5 + np.arange(len(labels))[::every], labels[::every])
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set(
            ylim=(len(labels), 0), ylabel="irrep (key in)", xlabel="seeds, sorted by their irreps"
        )
        ax.set_title(name)
        sets = rows["key_irreps"].nunique()
        counts.append(f"{len(values):,} of {name} (distinct sets of key irreps: {sets})")
    figure.colorbar(image, ax=axes, label="logit similarity; blank if not key", aspect=30, pad=0.02)
    return f"Of {len(runs):,} runs, it has those that reached 99% accuracy: {', '.join(counts)}"


@titled("How often each irrep is key, and when it is learned", aspect=0.35)
def frequency_and_order(runs: mi.Runs, figure: Figure) -> None:
    """A row is a group. Left: the share of runs in which each irrep is key, with a 95% interval
    over seeds. For S5, the 50 seeds of Chughtai et al. are beside ours. Right: a dot is the step
    from which a key irrep's logit similarity stays above half of its final value, in one run.
    """
    groups = by_order(irreps_with_times(runs)[0])
    figure.set_figheight(1 + 2.2 * len(groups))
    axes = figure.subplots(len(groups), 2, squeeze=False)
    for (often, when), (name, rows) in zip(axes, groups, strict=True):
        flags, times = _by_irrep(rows, "is_key"), _by_irrep(rows, "learned_at")
        seeds = rows.drop_duplicates("run_id")["seed"]
        _shares(often, flags, seeds, 0, "o", "our runs")
        if name == "S5":
            theirs = pd.DataFrame({k: np.arange(S5_SEEDS) < n for k, n in S5_KEY_COUNTS.items()})
            _shares(often, theirs[flags.columns], theirs.index, 0.2, "s", "Chughtai et al.")
        often.set(ylim=(-0.04, 1.04), ylabel="runs in which it is key", title=f"{name}: how often")
        often.yaxis.set_major_formatter(PercentFormatter(1))
        for place, irrep in enumerate(times):
            own = times[irrep].dropna()
            spread = np.linspace(-0.3, 0.3, len(own) + 2)[1:-1]
            when.plot(place + spread, own, ".", color=mi.plot.PALETTE[0], ms=3, alpha=0.6)
        when.set(ylabel="step at which it is learned", title=f"{name}: when")
        when.set_ylim(bottom=0)
        every = -(-flags.shape[1] // _MOST_NAMES)
        for ax in (often, when):
            ax.set_xticks(range(0, flags.shape[1], every), flags.columns[::every])
            ax.tick_params("x", labelrotation=90 if flags.shape[1] > 7 else 0)
            ax.set(xlabel="irrep", xlim=(-0.5, flags.shape[1] - 0.5))
    mi.plot.legend_below(figure, *axes[:, 0])


@titled("Time to grok", aspect=0.42)
def grokking(runs: mi.Runs, figure: Figure) -> str:
    """Left: each group's median accuracy on training and on test pairs, in a band from 10% to 90%
    of runs. Right: the share of runs that have reached 99% test accuracy (Kaplan-Meier, with a 95%
    interval). Those that never do stay in the count.
    """
    if not (groups := times_to_grok(runs)):
        raise NoDataError("No pairs were held out.")
    accuracy, arrived = figure.subplots(1, 2)
    for (name, times), colour in zip(groups.items(), mi.plot.colours(list(groups)), strict=True):
        own = runs.curves[runs.curves["run_id"].isin(times.table["run_id"])]
        for part, line in (("train", ":"), ("test", "-")):
            curves = own.pivot_table(f"{part}_accuracy", "run_id", "step")
            label = f"{name}, {part}"
            mi.plot.quantiles(accuracy, curves.columns, curves, color=colour, ls=line, label=label)
    accuracy.set(xlabel="step", ylabel="accuracy")
    mi.plot.arrivals(groups, legend=False, ax=arrived)
    arrived.set_ylabel("runs at 99% test accuracy")
    mi.plot.legend_below(figure, accuracy)
    counts = ", ".join(
        f"{len(times.table) - times.censored:,} of {len(times.table):,} for {name}"
        for name, times in groups.items()
    )
    return f"The runs that got there are {counts}"


def _by_irrep(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row a run and a column an irrep, both in their order."""
    wide = rows.pivot(index="run_id", columns="name", values=column)
    return wide.reindex(index=rows["run_id"].unique(), columns=rows["name"].unique())


def _shares(
    ax: Axes,
    flags: pd.DataFrame,
    seeds: pd.Series[int] | pd.Index,
    shift: float,
    marker: str,
    label: str,
) -> None:
    found = [mi.analysis.over_seeds(flags[name], seeds, bounds=(0, 1))[:3] for name in flags]
    value, low, high = np.transpose(found)
    errors = np.maximum([value - low, high - value], 0)
    ax.errorbar(np.arange(len(value)) + shift, value, errors, fmt=marker, ms=4, label=label)
