"""Every setting of the search for grokking, and the best ones through training."""

from __future__ import annotations

from typing import TYPE_CHECKING

import mechinterp as mi
from mechinterp.evidence import having

from ..search import LEVELS, best_setting, outcomes
from ..settings import SCALE
from .overtraining import titled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = {"probe_accuracy_1": "accuracy on probes", "fisher_1": "Fisher's J"}


@titled("At saturation and at the end, in every setting", 0.5)
def every_setting(runs: mi.Runs, figure: Figure) -> None:
    """A dot is a setting's median over the seeds that saturate, for probes of overlap 1."""
    table = outcomes(runs).dropna(subset="saturation_step")
    for ax, (name, (low, high)) in zip(figure.subplots(1, 2), LEVELS.items(), strict=True):
        for scale, rows, colour in mi.plot.coloured(table, SCALE):
            medians = rows.groupby("setting")[[f"before_{name}", name]].median().to_numpy().T
            ax.scatter(*medians, s=14, lw=0, color=colour, label=f"σ = {scale:g}")
        if name == "fisher_1":
            ax.set(xscale="log", yscale="log", xlim=(1, None), ylim=(1, None))
        else:
            ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        ax.axline((1, 1), (2, 2), color="grey", lw=0.6, label="no change")
        left, top = ax.get_xlim()[0], max(ax.get_ylim()[1], high)
        ax.fill_between([left, low], high, top, color="grey", alpha=0.2, lw=0, label="grokking")
        ax.set(xlabel=f"{_LABELS[name]} at saturation", ylabel=f"{_LABELS[name]} at the end")
    mi.plot.legend_below(figure, ax, columns=6)


@titled("The best setting by each measure, in the seeds that did not choose it", 0.5)
def best_settings(runs: mi.Runs, figure: Figure) -> None:
    """A line is a seed, and its dot is where its training accuracy saturates."""
    table, colour = outcomes(runs), mi.plot.PALETTE[0]
    for ax, name in zip(figure.subplots(1, 2), LEVELS, strict=True):
        best = best_setting(table, name)
        odd = having(table, "setting", best).query("seed % 2 == 1")
        curves = runs.curves[runs.curves["run_id"].isin(odd["run_id"]) & (runs.curves["step"] > 0)]
        ax.plot(curves.pivot_table(name, "step", "run_id"), color=colour, lw=0.6, label="a seed")
        ax.scatter(
            odd["saturation_step"], odd[f"before_{name}"], 12, "k", zorder=3, label="saturation"
        )
        ax.set(xscale="log", xlabel="step", ylabel=_LABELS[name])
        ax.set_title(best.replace("nontargets, ", "nontargets,\n"))
    mi.plot.legend_below(figure, ax)
