"""The two metrics over a population: figures 6 and 10 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished, measured, required

from .. import answers
from ..selection import CIRCULARITY, IRRELEVANCE, SYMMETRICITY, circular, solved
from ..settings import ATTENTION_RATE
from .frame import GUIDE, NAMES, THRESHOLDS, counted, in_words, titled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@titled("The two metrics against each other", aspect=0.5)
def two_metrics(runs: mi.Runs, figure: Figure) -> str:
    """Each dot or cross is a network, coloured by its attention rate. The dashed lines are the
    paper's thresholds: both metrics say Pizza at the lower right, and Clock at the upper left.
    """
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
    return counted(runs, table)


@titled("Circular networks and their circles", aspect=0.4)
def circularity(runs: mi.Runs, figure: Figure) -> str:
    """Left: the share of networks that are non-circular by the paper's threshold. Middle: the share
    that would be circular at other thresholds. Right: the share of key circles that each formula
    fits better, with over half of the variance explained. Bands are 95% intervals over seeds; that
    of the circles which neither fits is left out.
    """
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
    for band in right.collections[2:]:  # a third would hide the other two
        band.remove()
    right.set(xlabel="attention rate", ylabel="share of isolated key circles")
    for ax in (left, middle, right):
        ax.set_ylim(-0.02, 1.02)
    mi.plot.legend_below(figure, middle, right)
    return counted(runs, table)


@titled("Learning curves", aspect=0.42)
def learning_curves(runs: mi.Runs, figure: Figure) -> None:
    """A line is the median over one group of runs, solved or not: of the loss on the training pairs
    (left), and of the loss and the accuracy on the test pairs.
    """
    finished(runs)
    axes = figure.subplots(1, 3)
    by = next((key for key in ("variant", "model.depth") if key in runs.swept), ATTENTION_RATE)
    key = by if by in runs.swept or by in runs.config else None
    for ax, metric in zip(axes, ("train_loss", "test_loss", "test_accuracy"), strict=True):
        mi.plot.curves(runs, metric, by=key, log_x=True, legend=ax is axes[-1], ax=ax)
        for band in list(ax.collections):  # so many would hide each other
            band.remove()
        ax.relim()
        ax.autoscale_view()
    if legend := axes[-1].get_legend():
        for line, text in zip(axes[-1].lines, legend.get_texts(), strict=True):
            line.set_label(text.get_text().replace("_", " "))
        legend.remove()
        title = in_words(key.rpartition(".")[2]) if key else None
        mi.plot.legend_below(figure, axes[-1], columns=5, title=title)
