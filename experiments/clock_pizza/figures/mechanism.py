"""Inside Model A and Model B: figure 2 of the paper, and answers to its readers' questions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import measured, required

from ..selection import IRRELEVANCE, SYMMETRICITY, solved
from ..settings import ATTENTION_RATE
from .frame import (
    GUIDE,
    NAMES,
    THRESHOLDS,
    counted,
    first_seed,
    setting,
    spaced,
    spread,
    titled,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@titled("A logit's gradients on the two operands, along the embedding's principal components", 0.36)
def gradients(runs: mi.Runs, figure: Figure) -> str:
    """A row is a network, and a column is a principal component (PC). A dot is the gradient of the
    logit of one class c on the embedding of a, against that on b. On the dashed line the two are
    equal, as in a Pizza.
    """
    groups = spaced(
        [rows for _, rows in measured(runs, "projected_gradients").groupby(ATTENTION_RATE)], 2
    )
    examples = [first_seed(rows) for rows in groups]
    count = examples[0]["projected_gradients"].shape[-1]
    for row, run in zip(
        figure.subplots(len(examples), count, squeeze=False), examples, strict=True
    ):
        reach = 1.1 * np.abs(run["projected_gradients"]).max()
        for index, (ax, (on_a, on_b)) in enumerate(
            zip(row, run["projected_gradients"].T, strict=False)
        ):
            ax.axline((0, 0), slope=1, **GUIDE, label="equal gradients")
            ax.scatter(on_a, on_b, s=4, lw=0, label="one triple (a, b, c)")
            ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xlabel="on a")
            ax.set_title(f"PC {index + 1}")
            ax.tick_params(labelleft=index == 0)
            ax.locator_params(nbins=2)
        row[0].set_ylabel(f"rate {run[ATTENTION_RATE]:.2g}, seed {run['seed']}\non b")
    mi.plot.legend_below(figure, figure.axes[0])
    return (
        f"It has {len(examples)} of the {len(runs):,} runs: at each end of the attention rates, "
        f"the lowest seed that is solved, or else the lowest. {setting(runs)}"
    )


@titled("Does gradient symmetricity depend on how many principal components are kept?", 0.4)
def symmetricity_by_components(runs: mi.Runs, figure: Figure) -> str:
    """The gradients are projected on the embedding's leading principal components. A line is the
    median at one attention rate, in a band from 10% to 90% of seeds. A Pizza lies above the dashed
    line.
    """
    ax, table = figure.subplots(), _solved(runs, "by_components")
    _by_rate(ax, table, "components", "symmetricity")
    ax.axhline(THRESHOLDS[SYMMETRICITY], **GUIDE, label="the paper's threshold")
    ax.set(xscale="log", xlabel="principal components kept", ylabel=NAMES[SYMMETRICITY])
    counts = sorted(set(table["components"]))
    ax.set_xticks(counts, map(str, counts))
    ax.minorticks_off()
    mi.plot.legend_below(figure, ax)
    return counted(runs, table)


@titled("Which formula explains an isolated key circle?", 0.45)
def variance_explained(runs: mi.Runs, figure: Figure) -> str:
    """A dot is one key circle, placed by how well each formula fits the logits that it gives alone.
    The paper's measure of fit can be negative. A thin line joins the circles of one network. Above
    the dashed line the Pizza fits better.
    """
    table, ax = _solved(runs, "circles"), figure.subplots()
    for rate, rows, colour in mi.plot.coloured(table[table["is_key"].astype(bool)], ATTENTION_RATE):
        ax.scatter(rows["clock"], rows["pizza"], s=14, color=colour, label=f"rate {rate:.2g}")
        for _, one in rows.sort_values("clock").groupby("run_id"):
            ax.plot(one["clock"], one["pizza"], color=colour, lw=0.5, alpha=0.5)
    ax.axline((0, 0), slope=1, **GUIDE, label="equally well")
    ax.set(xlabel="variance explained by the Clock", ylabel="variance explained by the Pizza")
    mi.plot.legend_below(figure, ax)
    return counted(runs, table)


@titled("Through training: do accompanying circles matter, and does an early Pizza fade?", 0.65)
def through_training(runs: mi.Runs, figure: Figure) -> str:
    """Above is the accuracy with parts of the embedding: the final key circles alone, with their
    companions at twice the frequency, or with as many other circles as a control. Below is how well
    each formula fits the largest circle alone. Lines are medians, and a band holds 10% to 90% of
    seeds.
    """
    table = _solved(runs, "history")
    groups = spaced(list(table[table["snapshot"] > 0].groupby(ATTENTION_RATE)), 2)
    axes = figure.subplots(2, len(groups), sharex=True, sharey="row", squeeze=False)
    kept = {
        "whole": "whole embedding",
        "main": "key circles alone",
        "with_companions": "with their companions",
        "with_others": "with as many others",
    }
    fits = {"pizza": "Pizza", "clock": "Clock"}
    for (upper, lower), (rate, rows) in zip(axes.T, groups, strict=True):
        for (column, name), colour in zip((kept | fits).items(), mi.plot.PALETTE, strict=False):
            ax, line = upper if column in kept else lower, ":" if column == "with_others" else "-"
            shade = 0 if column in ("whole", "with_others") else 0.18
            spread(ax, rows, "snapshot", column, color=colour, label=name, ls=line, shade=shade)
        upper.set(title=f"rate {rate:.2g}", xscale="log")
        lower.set_xlabel("step")
    axes[0, 0].set(ylabel="accuracy on all pairs")
    axes[1, 0].set(ylabel="variance explained\n(largest circle, isolated)")
    for ax, least in zip(axes[:, 0], (0, -1), strict=True):
        ax.set_ylim(max(ax.get_ylim()[0], least), 1.01)
    mi.plot.legend_below(figure, *axes[:, 0], columns=3)
    shown = table[table[ATTENTION_RATE].isin([rate for rate, _ in groups])]
    return counted(runs, shown, "solved runs at these attention rates")


@titled("Linear probes at the largest circle's frequency: whose features are there?", aspect=0.4)
def probes(runs: mi.Runs, figure: Figure) -> str:
    """A panel is a place in the network, and a dot is a run: how well a linear map reads a feature
    from there. The midpoint is that of the operands on the circle. The Clock's feature is the point
    at the angle of a + b, and the Pizza's is that point scaled by how close a is to b.
    """
    probed = _solved(runs, "probes")
    sites = list(probed.groupby("site", sort=False))
    axes = figure.subplots(1, len(sites), sharey=True)
    for ax, (site, table) in zip(axes, sites, strict=True):
        position, features = pd.factorize(table["feature"])
        groups = mi.plot.coloured(table.assign(position=position), ATTENTION_RATE)
        for index, (rate, rows, colour) in enumerate(groups):
            shifted = rows["position"] + 0.4 * (index + 0.5) / len(groups) - 0.2
            ax.scatter(
                shifted,
                rows["r_squared"],
                s=14,
                color=colour,
                alpha=0.6,
                lw=0,
                label=f"rate {rate:.2g}",
            )
        ax.set_xticks(range(len(features)), features)
        ax.set(title=str(site), xlabel="feature", xlim=(-0.5, len(features) - 0.5))
    axes[0].set_ylabel("held-out R²")
    mi.plot.legend_below(figure, axes[0])
    return counted(runs, probed)


@titled("Magnitude pruning of every weight matrix, without retraining", aspect=0.38)
def pruning(runs: mi.Runs, figure: Figure) -> str:
    """The smallest entries of each matrix are set to zero. The panels show the accuracy and the
    paper's two metrics afterwards. A line is the median at one attention rate, in a band from 10%
    to 90% of seeds.
    """
    table, axes = _solved(runs, "pruning"), figure.subplots(1, 3)
    names = {
        "pruned_accuracy": "accuracy on all pairs",
        "pruned_symmetricity": NAMES[SYMMETRICITY],
        "pruned_irrelevance": NAMES[IRRELEVANCE],
    }
    for ax, (column, name) in zip(axes, names.items(), strict=True):
        _by_rate(ax, table, "pruned", column)
        ax.set(xlabel="share of weights set to zero", ylabel=name, ylim=(0, 1.03))
    mi.plot.legend_below(figure, axes[0])
    return counted(runs, table)


def _solved(runs: mi.Runs, name: str) -> pd.DataFrame:
    return required(solved(measured(runs, name)), "No run solved the task.")


def _by_rate(ax: Axes, table: pd.DataFrame, x: str, y: str) -> None:
    for rate, rows, colour in mi.plot.coloured(table, ATTENTION_RATE):
        spread(ax, rows, x, y, color=colour, label=f"rate {rate:.2g}")
