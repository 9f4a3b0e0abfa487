"""The transition in other models: figures 11 and 18 to 21 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import finished, measured

from .. import answers
from ..selection import CIRCULARITY, IRRELEVANCE, SYMMETRICITY
from ..settings import ATTENTION_RATE, DEPTH
from .frame import bare_circle, counted, metric_panel, setting, spaced, spread, titled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@titled("The metrics against the attention rate, by depth", aspect=0.7)
def by_depth(runs: mi.Runs, figure: Figure) -> None:
    """A column is a number of layers. A dot is a run, and the line joins the medians in up to five
    ranges of the rate. A Pizza has a gradient symmetricity above the dashed line, and a distance
    irrelevance below it. In the last row, an embedding above the dashed line counts as circular.
    """
    groups = {f"depth {depth}": rows for depth, rows in finished(runs).groupby(DEPTH)}
    _side_by_side(figure, groups, (SYMMETRICITY, IRRELEVANCE, CIRCULARITY))


@titled("Non-circular embeddings, by depth and attention rate", aspect=0.4)
def non_circular_by_depth(runs: mi.Runs, figure: Figure) -> str:
    """Left: the share of runs below the paper's threshold of circularity, with a 95% interval over
    seeds. Right: the median circularity at each depth, in up to five ranges of the attention rate.
    """
    table, (left, right) = finished(runs).dropna(subset=CIRCULARITY), figure.subplots(1, 2)
    table = table.assign(
        rate=answers.rate_ranges(table), flag=table[CIRCULARITY] < mi.analysis.CIRCULAR
    )
    mi.plot.band(left, table, DEPTH, "flag", share=True, color="black")
    left.set(
        xlabel="depth",
        ylabel="share that is non-circular",
        xticks=table[DEPTH].unique(),
        ylim=(0, 1.02),
    )
    for depth, rows, colour in mi.plot.coloured(table, DEPTH):
        spread(right, rows, "rate", CIRCULARITY, color=colour, label=f"depth {depth}", shade=0)
    right.set(xlabel="attention rate", ylabel="circularity", ylim=(0, 1.02))
    mi.plot.legend_below(figure, right)
    return counted(runs, table, "runs with a circularity, solved or not")


@titled("The metrics against the attention rate, in variants whose embedding is learned", 0.5)
def by_variant(runs: mi.Runs, figure: Figure) -> str:
    """A column is a variant of the transformer. A dot is a run, and the line joins the medians in
    up to five ranges of the rate. A Pizza has a gradient symmetricity above the dashed line, and a
    distance irrelevance below it.
    """
    groups = _variants(runs)
    learned = {name: rows for name, rows in groups.items() if not name.startswith("fixed")}
    _side_by_side(figure, learned or groups, (SYMMETRICITY, IRRELEVANCE))
    return counted(runs, pd.concat(learned or groups), "finished runs of these variants")


@titled("Embeddings that are fixed: four circles, or the sinusoids of a positional code", 0.7)
def fixed_embeddings(runs: mi.Runs, figure: Figure) -> str:
    """A column is a kind of embedding, which only the baseline learns. A dot is a run, and the line
    joins the medians in up to five ranges of the rate. A Pizza has a gradient symmetricity above
    the dashed line, and a distance irrelevance below it.
    """
    groups = _variants(runs)
    fixed = {name: rows for name, rows in groups.items() if name.startswith(("base", "fixed"))}
    _side_by_side(figure, fixed or groups, ("test_accuracy", SYMMETRICITY, IRRELEVANCE))
    return counted(runs, pd.concat(fixed or groups), "finished runs of these variants")


@titled("Separate embeddings: both operands' largest circle, in the plane of a's", aspect=0.52)
def aligned_embeddings(runs: mi.Runs, figure: Figure) -> str:
    """A column is a network with one embedding for a and another for b. A grey line joins a
    residue's two points. Below, b's circle is turned by the fitted offset.
    """
    table = measured(runs, "aligned_points").sort_values(ATTENTION_RATE)
    chosen = spaced([run for _, run in table.iterrows()], 4)
    axes = figure.subplots(2, len(chosen), squeeze=False)
    for (upper, lower), run in zip(axes.T, chosen, strict=True):
        a, b = run["aligned_points"]
        k, z = int(run["aligned_frequency"]), b @ [1, 1j]
        waves = np.fft.fft(a @ [1, 1j])
        turned = z * np.exp(
            1j * run["aligned_offset"] * (1 if abs(waves[k]) > abs(waves[-k]) else -1)
        )
        for ax, second in ((upper, z), (lower, turned)):
            bare_circle(ax, a, "embedding plane", "", annotate=False)
            ax.collections[0].set_label("tokens of a")
            ax.plot([a[:, 0], second.real], [a[:, 1], second.imag], color="grey", lw=0.4, zorder=0)
            ax.scatter(
                second.real,
                second.imag,
                s=10,
                marker="x",
                lw=0.8,
                color=mi.plot.PALETTE[1],
                label="tokens of b",
            )
        upper.lines[0].set_label("the same residue")
        upper.set_title(
            f"rate {run[ATTENTION_RATE]:.2g}, seed {run['seed']}, k = {k}\n"
            f"{run['aligned_share']:.0%} of b's circle in plane",
            fontsize=8,
        )
        lower.set_title(f"b turned by {np.degrees(run['aligned_offset']):.0f}°", fontsize=8)
    mi.plot.legend_below(figure, axes[0, 0])
    return (
        f"It has {len(chosen)} of the {len(table):,} such runs, solved or not, evenly spaced "
        f"in the order of their attention rates. {setting(runs)}"
    )


def _variants(runs: mi.Runs) -> dict[str, pd.DataFrame]:
    groups = finished(runs).groupby("variant", sort=False)
    return {str(name).replace("_", " "): rows for name, rows in groups}


def _side_by_side(
    figure: Figure, groups: dict[str, pd.DataFrame], metrics: tuple[str, ...]
) -> None:
    axes = figure.subplots(len(metrics), len(groups), sharex=True, squeeze=False)
    for column, (name, rows) in zip(axes.T, groups.items(), strict=True):
        column[0].set_title(name, parse_math=False)
        for ax, metric in zip(column, metrics, strict=True):
            metric_panel(ax, rows, metric)
    for row in axes:
        lowest = min(ax.get_ylim()[0] for ax in row)
        for ax in row:
            ax.set_ylim(bottom=lowest)
            ax.label_outer()
    mi.plot.legend_below(figure, *axes.flat)
