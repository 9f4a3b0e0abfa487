"""The odor networks through training, on a logarithmic axis of steps."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import NoDataError, finished, required

from ..conditions import curves, select
from ..measures.hidden import SHOWN_OVERLAPS, SHOWN_PROBES
from ..settings import DROPOUT, FROZEN, LOSS, SCALE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _facts(runs: mi.Runs) -> str:
    table = finished(runs)
    counts = table.groupby(runs.swept).size() if runs.swept else [len(table)]
    seeds = " to ".join(map(str, sorted({min(counts), max(counts)})))
    return f"The sweep has {len(table):,} finished runs, with {seeds} seeds a setting"


titled = functools.partial(mi.evidence.titled, facts=_facts)


def _curve(ax: Axes, rows: pd.DataFrame, metric: str, shade: float = 0.12, **style: Any) -> None:
    values = rows[rows["step"] > 0].pivot_table(metric, "run_id", "step")
    if not values.empty:
        mi.plot.quantiles(ax, values.columns, values, shade=shade, **style)
    ax.set(xscale="log", xlabel="step")


@titled("Learning after the training set is learned, under two losses", 0.3)
def learning(runs: mi.Runs, figure: Figure) -> str:
    """Lines are medians over seeds, in bands from 10% to 90%. To the right of the dotted line,
    every run gets all of its training odors right. Probes are held-out nontargets that share one
    odorant with the target. A row is an initial scale σ.
    """
    labels = {
        "probe_accuracy_1": "accuracy on probes",
        "refit_margin": "the hidden layer's margin",
        "fisher_1": "Fisher's J on probes",
    }
    return _by_scale(runs, figure, labels)


def _by_scale(runs: mi.Runs, figure: Figure, labels: dict[str, str]) -> str:
    by_scale = list(_main(curves(runs)).groupby(SCALE))
    figure.set_figheight(figure.get_figheight() * (0.25 + 0.85 * len(by_scale)))
    grid = figure.subplots(len(by_scale), len(labels), sharex=True, squeeze=False)
    for axes, (scale, table) in zip(grid, by_scale, strict=True):
        for ax, (metric, label) in zip(axes, labels.items(), strict=True):
            for loss, rows, colour in mi.plot.coloured(table, LOSS):
                name, dashes = loss.replace("_", "-"), "--" if loss == "hinge" else "-"
                _curve(ax, rows, metric, color=colour, linestyle=dashes, label=name)
            last = table["saturation_step"].max()
            ax.axvline(last, color="grey", linestyle=":", label="all are saturated")
            ax.set(ylabel=label, xlabel="step" if ax in grid[-1] else "")
        axes[0].set_title(f"σ = {scale:g}", loc="left", weight="bold")
    mi.plot.legend_below(figure, *grid.flat)
    return _counted([table for _, table in by_scale], runs)


def _counted(tables: list[pd.DataFrame], runs: mi.Runs) -> str:
    used = sum(table["run_id"].nunique() for table in tables)
    return f"It has {used:,} of the {len(runs):,} runs"


def _main(table: pd.DataFrame) -> pd.DataFrame:
    """Without the controls: frozen features if others learn, and all but the least dropout."""
    for key in (FROZEN, DROPOUT):
        if key in table:
            table = table[table[key] == table[key].min()]
    return table


@titled("Margins on the training odors", 0.3)
def margins(runs: mi.Runs, figure: Figure) -> str:
    """Lines are medians over seeds, in bands from 10% to 90%. The readout's margin can grow without
    any change to the features. The other two are of the hidden layer. A row is an initial scale σ.
    """
    labels = {
        "readout_margin": "the readout's margin",
        "refit_margin": "a refitted SVM's margin",
        "scale_free_margin": "that over the RMS of ‖h‖",
    }
    return _by_scale(runs, figure, labels)


def _losses(runs: mi.Runs) -> list[pd.DataFrame]:
    """The main condition under each loss that was run."""
    table, found = curves(runs), []
    for loss in ("cross_entropy", "hinge"):
        try:
            found.append(select(table, loss))
        except NoDataError:
            continue
    return found or [rows for _, rows in table.groupby("condition")][:1]


@titled("Probes by the number of odorants that they share with the target", 0.68)
def by_overlap(runs: mi.Runs, figure: Figure) -> str:
    """A row is a loss, and a line is the median over seeds for one overlap. Every probe is a
    nontarget, so an accuracy of 0 means that it is taken for the target.
    """
    groups = _losses(runs)
    grid = figure.subplots(len(groups), 3, sharex=True, sharey="col", squeeze=False)
    labels = {"probe_accuracy": "accuracy", "probe_loss": "loss", "fisher": "Fisher discriminant"}
    for axes, rows in zip(grid, groups, strict=True):
        overlaps = list(range(rows.filter(like="probe_accuracy").shape[1]))
        for ax, (metric, label) in zip(axes, labels.items(), strict=True):
            for j, colour in zip(overlaps, mi.plot.colours(overlaps), strict=True):
                _curve(ax, rows, f"{metric}_{j}", shade=0, color=colour, label=f"overlap {j}")
            ax.set(ylabel=label, title=rows["condition"].iloc[0])
        _curve(axes[0], rows, "target_accuracy", color="black", linestyle="--", label="the target")
    mi.plot.legend_below(figure, *grid.flat, columns=6)
    return _counted(groups, runs)


@titled("The hidden layer before training, and after it", 0.42)
def hidden_components(runs: mi.Runs, figure: Figure) -> str:
    """Its two principal components, fitted anew at each step and drawn to one scale. An odor is a
    point. A probe's overlap is the number of odorants that it shares with the target.
    """
    first = _losses(runs)[0].sort_values("seed").iloc[0]
    stored = runs.measured("hidden_components")
    own = required(stored[stored["run_id"] == first["run_id"]], "There is no snapshot.").iloc[
        [0, -1]
    ]
    settings = finished(runs).set_index("run_id").loc[first["run_id"]]
    sizes = [1, settings["task.nontargets"], min(SHOWN_PROBES, settings["task.probes"])]
    names = ["the target", "nontargets", *(f"probes of overlap {j}" for j in SHOWN_OVERLAPS)]
    axes = figure.subplots(1, 2, sharex=True, sharey=True)
    for ax, step, scores in zip(axes, own["step"], own["hidden_components"], strict=True):
        for name, points, marker in zip(
            names, np.split(scores, np.cumsum(sizes)), "*o^s", strict=True
        ):
            ax.scatter(*points.T, s=110 if marker == "*" else 14, marker=marker, label=name)
        ax.set(title=f"step {step:,}", xlabel="component 1", ylabel="component 2")
        ax.label_outer()
    mi.plot.legend_below(figure, *axes)
    return f"It is the lowest seed under {first['condition']}"


ALL = [learning, margins, by_overlap, hidden_components]
