"""The late gain, from rich training to lazy."""

from __future__ import annotations

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import mechinterp as mi

from ..late_gains import NAMES, late_gains, snapshots
from ..settings import OUTPUT_SCALE, SCALE
from .overtraining import titled


@titled("Lazy or rich? The late gain against the output scale", 0.33)
def late_gain(runs: mi.Runs, figure: Figure) -> None:
    """Over the last nine tenths of training. A larger output scale is lazier."""
    table, axes = late_gains(runs)[0], figure.subplots(1, 3)
    labels = {
        "late_movement": "kernel's late movement",
        "margin_gain": "late gain in the margin",
        "probe_loss_fall": "late fall in the probes' loss",
    }
    for ax, (column, label) in zip(axes, labels.items(), strict=True):
        for scale, rows, colour in mi.plot.coloured(table, SCALE):
            mi.plot.band(ax, rows, OUTPUT_SCALE, column, color=colour, label=f"σ = {scale:g}")
        ax.axhline(0, color="grey", linewidth=0.6)
        ax.set(xscale="log", xlabel="output scale α", ylabel=label)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    mi.plot.legend_below(figure, *axes, title="Means, with 95% intervals over seeds")


@titled("Through training, at each output scale, from the largest initial scale", 0.62)
def through_training(runs: mi.Runs, figure: Figure) -> None:
    """Movement and distance are from the start, and relative to the norm there."""
    table, axes = snapshots(runs), figure.subplots(2, 3).ravel()
    table = table[table[SCALE] == table[SCALE].max()]
    for ax, (column, name) in zip(axes, NAMES.items(), strict=True):
        for scale, rows, colour in mi.plot.coloured(table[table["step"] > 0], OUTPUT_SCALE):
            values = rows.pivot_table(column, "run_id", "step")
            mi.plot.quantiles(ax, values.columns, values, color=colour, label=f"α = {scale:g}")
        is_linear = column.endswith(("accuracy_1", "alignment", "margin"))
        ax.set(xscale="log", yscale="linear" if is_linear else "log", xlabel="step", ylabel=name)
    mi.plot.legend_below(figure, *axes, columns=6, title="Medians, and 10% to 90% of seeds")
