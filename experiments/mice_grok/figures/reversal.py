"""Reversal under each protocol: the linear theory over its simulation, and the odor MLP."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished, having, measured

from .. import theory
from ..claims.reversal import of_kind
from ..measures.reversal import MLP_CRITERION
from ..protocols import AFTER, ARCHITECTURE, PROTOCOL, PROTOCOLS, RICHNESS
from ..settings import LOSS, SCALE
from .overtraining import titled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_TIME = 1.0


@titled("The first training of the linear network, against the closed form", 0.45)
def linear_learning(runs: mi.Runs, figure: Figure) -> None:
    """The output along the labels rises from 0 to 1. A richer network, with a larger γ, learns
    faster.
    """
    ax, table = figure.subplots(), measured(runs, "phi_before")
    table = having(table, AFTER, table[AFTER].max()).drop_duplicates([RICHNESS, "seed"])
    for richness, rows, colour in mi.plot.coloured(table, RICHNESS):
        values, phi = np.stack(rows["phi_before"].tolist()), 1 - np.geomspace(1, 1e-9, 400)
        times = rows["trace_spacing"].iloc[0] * np.arange(values.shape[1])
        mi.plot.quantiles(ax, times, values, color=colour, linewidth=2.5, label=f"γ = {richness:g}")
        ax.plot(theory.learning_time(phi, richness), phi, "k--", linewidth=0.9, label="closed form")
        ax.set(xlim=(0, times[-1] or 1), xlabel="time", ylabel="φ, the output along the labels")
    mi.plot.legend_below(figure, ax, title="Simulated medians, and 10% to 90% of seeds")


@titled("Reversal in the richest linear network, after short and after long training", 0.68)
def linear_reversal(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a protocol. The labels are swapped at time 0, and reversal is complete at the
    dotted line.
    """
    table = measured(runs, "phi_after")
    table = table[table["run_id"].isin(of_kind(runs, "linear")["run_id"])]
    axes = figure.subplots(2, 3, sharex=True, sharey=True).ravel()
    for ax, (name, protocol) in zip(axes, PROTOCOLS.items(), strict=True):
        own, means = table[table[PROTOCOL] == name], []
        for after, rows, colour in mi.plot.coloured(own, AFTER):
            first, values = rows.iloc[0], np.stack(rows["phi_after"].tolist())
            times, trained = (
                first["trace_spacing"] * np.arange(values.shape[1]),
                after * first["linear.time_step"],
            )
            label = f"γ = {first[RICHNESS]:g}, trained for a time of {trained:g}"
            mi.plot.quantiles(ax, times, values, color=colour, linewidth=2.5, label=label)
            fine = np.linspace(0, _SHOWN_TIME, 200)
            expected = theory.after_reversal(
                fine, trained, first[RICHNESS], protocol, first["linear.inputs"]
            )
            ax.plot(fine, expected, "k--", linewidth=0.9, label="theory")
            means.append(f"{rows['reversal_time'].mean():.3f}")
        ax.axhline(theory.CRITERION, color="grey", linestyle=":", label="criterion")
        ax.set_title(f"{protocol.title}\nmean times: {', then '.join(means) or 'not run'}")
        ax.set(xlim=(0, _SHOWN_TIME), xlabel="time since the reversal")
        ax.set_ylabel("φ, the output along the old labels")
        ax.label_outer()
    mi.plot.legend_below(figure, *axes, title="Simulated medians, and 10% to 90% of seeds")


@titled(f"The odor MLP: steps until the reversed loss is below {MLP_CRITERION}", 0.62)
def mlp_reversal(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a protocol. A falling line means that longer training speeds up reversal."""
    table = having(finished(runs), ARCHITECTURE, "mlp")
    axes = figure.subplots(2, 3, sharex=True, sharey=True).ravel()
    for ax, (name, protocol) in zip(axes, PROTOCOLS.items(), strict=True):
        own = table[table[PROTOCOL] == name]
        for scale, rows, colour in mi.plot.coloured(own, SCALE):
            for loss, each in rows.groupby(LOSS):
                times = each.pivot_table("reversal_time", "seed", AFTER)
                label = f"σ = {scale:g}, first trained under {str(loss).replace('_', '-')}"
                dashes, marker = ("--", "x") if loss == "hinge" else ("-", ".")
                mi.plot.quantiles(
                    ax,
                    times.columns,
                    times,
                    color=colour,
                    marker=marker,
                    linestyle=dashes,
                    label=label,
                )
        never = own["reversal_time"].isna().sum()
        ax.set_title(f"{protocol.title}\n{never} never reversed" if never else protocol.title)
        ax.set(xscale="log", xlabel="steps of first training", ylabel="steps to reverse")
        ax.label_outer()
    axes[0].set_ylim(bottom=0)
    mi.plot.legend_below(figure, *axes, columns=2, title="Medians, and 10% to 90% of seeds")
