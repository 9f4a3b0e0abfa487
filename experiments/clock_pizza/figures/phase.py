"""The two metrics over a population: figures 6, 7 and 10 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished, measured, required

from .. import answers, boundaries
from ..selection import CIRCULARITY, IRRELEVANCE, SYMMETRICITY, circular, solved
from ..settings import ATTENTION_RATE, WIDTH
from .frame import BAND, GUIDE, NAMES, THRESHOLDS, metric_panel, titled

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@titled("From Pizza to Clock as attention is turned on", aspect=0.75)
def transition(runs: mi.Runs, figure: Figure) -> None:
    table, axes = finished(runs), figure.subplots(2, 2).ravel()
    panels = {
        SYMMETRICITY: "Pizza above",
        "distance_irrelevance": "",
        IRRELEVANCE: "Pizza below",
        CIRCULARITY: "circular from",
    }
    for ax, (metric, meaning) in zip(axes, panels.items(), strict=True):
        metric_panel(ax, table, metric)
        if meaning:
            ax.set_title(f"{meaning} {THRESHOLDS[metric]}", loc="right", color="dimgrey")
    pooled = [
        key.rpartition(".")[2]
        for key in runs.swept
        if key != ATTENTION_RATE and key not in runs.config
    ]
    mi.plot.legend_below(
        figure, axes[0], title=f"Pooled over {', '.join(pooled)}" if pooled else None
    )


@titled("Attention rate × width, and the fitted boundary between Pizza and Clock", aspect=0.62)
def phase_diagram(runs: mi.Runs, figure: Figure) -> None:
    table = required(solved(finished(runs)), "No run solved the task.")
    axes = figure.subplots(2, 2, sharex=True, sharey=True)
    for row, metric in zip(axes, (SYMMETRICITY, IRRELEVANCE), strict=True):
        for ax, name, rows in zip(
            row, ("solved", "solved and circular"), (table, circular(table)), strict=True
        ):
            colours = "viridis" if metric == SYMMETRICITY else "viridis_r"
            heights = (
                rows[WIDTH] * 0.97 ** rows.groupby([ATTENTION_RATE, WIDTH]).cumcount()
            )  # none is hidden
            dots = ax.scatter(
                rows[ATTENTION_RATE], heights, c=rows[metric], s=22, cmap=colours, vmin=0.1, vmax=1,
                label="one run",
            )  # fmt: skip
            _boundary(ax, rows, metric, table[WIDTH])
            ax.set(title=f"{name}: {len(rows)} runs", xlim=(-0.03, 1.03))
        figure.colorbar(dots, ax=row, label=NAMES[metric], extend="min")
        row[0].set_ylabel("width")
    ticks = [2**n for n in range(2, 13) if table[WIDTH].min() / 2 < 2**n < table[WIDTH].max() * 2]
    axes[0, 0].set_yscale("log")
    axes[0, 0].set_yticks(ticks, map(str, ticks))
    axes[0, 0].set_yticks([], minor=True)
    for ax in axes[1]:
        ax.set_xlabel("attention rate")
    mi.plot.legend_below(figure, *axes.ravel()[::-1])


@titled("The two metrics against each other, on solved runs", aspect=0.5)
def two_metrics(runs: mi.Runs, figure: Figure) -> None:
    table, ax = solved(finished(runs)), figure.subplots()
    is_circular = table.index.isin(circular(table).index)
    for name, rows, marker in (("non-circular", ~is_circular, "x"), ("circular", is_circular, "o")):
        x, y, rate = (
            table.loc[rows, column] for column in (SYMMETRICITY, IRRELEVANCE, ATTENTION_RATE)
        )
        dots = ax.scatter(x, y, c=rate, vmin=0, vmax=1, s=22, marker=marker, label=name)
    figure.colorbar(dots, label="attention rate")
    ax.axvline(
        THRESHOLDS[SYMMETRICITY], **GUIDE, label="the paper's thresholds: Pizza at lower right"
    )
    ax.axhline(THRESHOLDS[IRRELEVANCE], **GUIDE)
    ax.set(xlabel=NAMES[SYMMETRICITY], ylabel=NAMES[IRRELEVANCE], ylim=(0, 1.02))
    mi.plot.legend_below(figure, ax)


@titled("Circular networks and their circles, on solved runs", aspect=0.4)
def circularity(runs: mi.Runs, figure: Figure) -> None:
    import pandas as pd

    circles = required(solved(measured(runs, "circles")), "No run solved the task.")
    table, (left, middle, right) = solved(finished(runs)), figure.subplots(1, 3)
    table = table.assign(rate=answers.rate_ranges(table))
    flagged = table.assign(flag=table[CIRCULARITY] < mi.analysis.CIRCULAR)
    mi.plot.band(left, flagged, "rate", "flag", share=True, color="black")
    left.set(xlabel="attention rate", ylabel="share that is non-circular")

    gaps = np.geomspace(1e-3, 0.3, 20)
    each = pd.concat([table.assign(gap=g, flag=table[CIRCULARITY] >= 1 - g) for g in gaps])
    mi.plot.band(middle, each, "gap", "flag", share=True, color="black", marker="")
    middle.axvline(1 - mi.analysis.CIRCULAR, **GUIDE, label="the paper's threshold")
    middle.set(xscale="log", xlabel="threshold of circularity", ylabel="share that is circular")
    middle.set_xticks([1e-3, 1e-2, 1e-1], ["0.999", "0.99", "0.9"])
    middle.invert_xaxis()

    main = circles[circles["is_key"].astype(bool)]
    kinds = answers.circle_kinds(main)
    for kind, colour in zip(("Pizza", "Clock", "neither"), mi.plot.PALETTE, strict=False):
        rows = main.assign(rate=answers.rate_ranges(main), flag=kinds == kind)
        mi.plot.band(right, rows, "rate", "flag", share=True, color=colour, label=f"{kind} fits")
    right.set(xlabel="attention rate", ylabel="share of isolated key circles")
    for ax in (left, middle, right):
        ax.set_ylim(-0.02, 1.02)
    mi.plot.legend_below(figure, middle, right, title=BAND)


@titled("Learning curves", aspect=0.42)
def learning_curves(runs: mi.Runs, figure: Figure) -> None:
    finished(runs)
    axes = figure.subplots(1, 3)
    by = next((key for key in ("variant", "model.depth") if key in runs.swept), ATTENTION_RATE)
    for ax, metric in zip(axes, ("train_loss", "test_loss", "test_accuracy"), strict=True):
        key = by if by in runs.swept or by in runs.config else None
        mi.plot.curves(runs, metric, by=key, log_x=True, legend=ax is axes[-1], ax=ax)
    axes[-1].get_legend().set(loc="upper left", bbox_to_anchor=(1, 1))


def _boundary(ax: Axes, table: pd.DataFrame, metric: str, all_widths: pd.Series[int]) -> None:
    widths = np.array([all_widths.min() / 1.3, all_widths.max() * 1.3])
    doublings = np.log2(widths / boundaries.BASE_WIDTH)
    start, slope = boundaries.AUTHORS_LINE[metric]
    ax.plot(start + slope * doublings, widths, color="black", ls=":", label="the authors' boundary")
    if table[WIDTH].nunique() > 1:
        start, slope = (
            part(table, metric).value for part in (boundaries.position, boundaries.slope)
        )
        ax.plot(start + slope * doublings, widths, color=mi.plot.PALETTE[1], label="our boundary")
    for width in answers.main_widths(table):
        value, low, high, _ = boundaries.position(table[table[WIDTH] == width], metric)
        ax.plot(
            [low, high],
            [1.12 * width] * 2,
            color=mi.plot.PALETTE[1],
            lw=3,
            alpha=0.4,
            label="its 95% interval at one width",
        )
        ax.plot(value, 1.12 * width, "|", color=mi.plot.PALETTE[1])
