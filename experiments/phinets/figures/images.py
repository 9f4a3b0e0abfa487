"""Methods on images. Every accuracy has the untrained encoder's beside it."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import finished, measured

from ..settings import BATCH, DECAY
from ..shrinkage import LOW, shrinkage
from ..variants import bounds_of, by_variant, images

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ACCURACIES = {"knn_accuracy": "kNN accuracy", "probe_accuracy": "linear probe's accuracy"}
_STYLES = ("-", "--", "-.", ":")


def _facts(runs: mi.Runs) -> str:
    table = finished(runs)
    backbone = "/".join(table["model.backbone"].unique())
    counts = f"{table['step'].max():,} steps; {len(table)} of {len(runs)} runs finished"
    return f"On {mi.plot.literal(images(runs))}\n{backbone}, {counts}"


titled = functools.partial(mi.evidence.titled, facts=_facts)


def _untrained(ax: Axes, table: pd.DataFrame, metric: str, *, upright: bool = False) -> None:
    if (column := f"{metric}_untrained") in table:
        line, span = (ax.axvline, ax.axvspan) if upright else (ax.axhline, ax.axhspan)
        line(table[column].mean(), color="grey", linestyle=":", label="untrained: mean and range")
        span(table[column].min(), table[column].max(), color="grey", alpha=0.15, linewidth=0)


def _by_method(figure: Figure, table: pd.DataFrame, labels: dict[str, str]) -> None:
    labels = {metric: label for metric, label in labels.items() if metric in table}
    (axes,), names = (
        figure.subplots(1, len(labels), sharey=True, squeeze=False),
        sorted(set(table["variant"])),
    )
    for ax, (metric, label) in zip(axes, labels.items(), strict=True):
        for y, name in enumerate(names):
            rows = table[table["variant"] == name].dropna(subset=metric)
            value, low, high, _ = mi.analysis.over_seeds(
                rows[metric], rows["seed"], bounds=bounds_of(metric)
            )
            ax.plot(
                rows[metric],
                [y] * len(rows),
                "o",
                color=mi.plot.PALETTE[0],
                alpha=0.5,
                ms=4,
                label="one run",
            )
            ax.errorbar(
                value,
                y,
                xerr=[[value - low], [high - value]],
                fmt="k|",
                ecolor="#999999",
                elinewidth=0.8,
                capsize=3,
                label="mean, 95% interval over seeds (cut at the edges)",
            )
        _untrained(ax, table, metric, upright=True)
        ax.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
        # From a few seeds, an accuracy's interval is so wide that it would crowd the runs together.
        shown = table.filter([metric, f"{metric}_untrained"]).stack().dropna()
        if len(shown):
            margin = 0.25 * (np.ptp(shown) or 1)
            ax.set_xlim(shown.min() - margin, shown.max() + margin)
    axes[0].set_yticks(range(len(names)), names)
    mi.plot.legend_below(figure, *axes)


@titled("Accuracy of the frozen backbone", 0.45)
def accuracy(runs: mi.Runs, figure: Figure) -> None:
    _by_method(figure, by_variant(runs), _ACCURACIES)


@titled("Through training", 0.75)
def training(runs: mi.Runs, figure: Figure) -> None:
    table, axes = by_variant(runs), figure.subplots(2, 2, sharex=True).ravel()
    labels = {
        "knn_accuracy": "kNN accuracy",
        "objective": "each method's own loss",
        "effective_rank": "effective rank of z",
        "spread": "spread of z/‖z‖ (0 is collapsed)",
    }
    for ax, (metric, label) in zip(axes, labels.items(), strict=True):
        values = runs.curves.pivot_table(metric, "run_id", "step")
        for index, (name, rows, colour) in enumerate(mi.plot.coloured(table, "variant")):
            own = values.loc[rows["run_id"]].dropna(axis=1)
            mi.plot.quantiles(
                ax,
                own.columns,
                own,
                color=colour,
                linestyle=_STYLES[index % 4],
                label=name,
                shade=0.12,
            )
        ax.set(ylabel=label, xlabel="step" if ax in axes[2:] else "")
    _untrained(axes[0], table, "knn_accuracy")
    axes[1].set_yscale("symlog" if table["objective"].max() > 3 else "linear")
    mi.plot.legend_below(figure, *axes, title="Medians, and 10% to 90% of seeds")


@titled("Accuracy against weight decay", 0.55)
def by_weight_decay(runs: mi.Runs, figure: Figure) -> None:
    table = by_variant(runs)
    labels = {
        k: v
        for k, v in (_ACCURACIES | {"effective_rank": "effective rank of z"}).items()
        if k in table
    }
    sizes = sorted(set(table[BATCH]))
    low = LOW / shrinkage(table.assign(**{DECAY: 1.0})).mean()
    figure.set_figheight(figure.get_figheight() * (1 + len(sizes)) / 2)
    grid = figure.subplots(len(sizes), len(labels), sharex=True, squeeze=False)
    for axes, size in zip(grid, sizes, strict=True):
        for ax, (metric, label) in zip(axes, labels.items(), strict=True):
            for index, (name, rows, colour) in enumerate(mi.plot.coloured(table, "variant")):
                own = rows[rows[BATCH] == size].pivot_table(metric, "seed", DECAY)
                if not own.empty:
                    marker = "os^Dv<>"[index % 7]
                    mi.plot.quantiles(
                        ax, own.columns, own, color=colour, marker=marker, ms=4, label=name
                    )
            _untrained(ax, table, metric if "accuracy" in metric else "")
            ax.axvline(low, color="black", linewidth=0.5, label="the paper's low decays end")
            if table[DECAY].min() > 0:
                ax.set_xscale("log", base=2)
            else:
                ax.set_xscale("symlog", base=2, linthresh=2.0**-20)
            ax.set(xlabel="weight decay", ylabel=label, title=f"batch {size}")
    mi.plot.legend_below(figure, *grid.flat, title="Medians, and 10% to 90% of seeds")


@titled("After the last task", 0.35)
def average_and_forgetting(runs: mi.Runs, figure: Figure) -> None:
    labels = {"average_accuracy": "kNN accuracy within tasks", "forgetting": "forgetting"}
    _by_method(figure, by_variant(runs), labels)


@titled("kNN accuracy within each task, in per cent: means over seeds", 0.42)
def accuracy_matrices(runs: mi.Runs, figure: Figure) -> None:
    table = measured(runs, "accuracy_matrix").merge(by_variant(runs)[["run_id", "variant"]])
    means = {
        name: 100 * np.mean(rows["accuracy_matrix"].tolist(), axis=0)
        for name, rows in table.groupby("variant")
    }
    low, high = min(map(np.min, means.values())), max(map(np.max, means.values()))
    (axes,) = figure.subplots(1, len(means), sharey=True, squeeze=False)
    for ax, (name, matrix) in zip(axes, means.items(), strict=True):
        cells, tasks = ax.imshow(matrix, vmin=low, vmax=high), matrix.shape[1]
        if tasks * len(means) <= 20:  # beyond that, the cells are too small for numbers
            for (row, column), value in np.ndenumerate(matrix):
                shade = "white" if value < (low + high) / 2 else "black"
                ax.text(
                    column, row, f"{value:.0f}", ha="center", va="center", color=shade, fontsize=8
                )
        ax.set(title=name, xlabel="task tested")
        ax.set_xticks(range(tasks), map(str, range(1, tasks + 1)))
    axes[0].set_yticks(
        range(tasks + 1), ["untrained", *(f"after task {t}" for t in range(1, tasks + 1))]
    )
    figure.colorbar(cells, ax=axes, label="accuracy", shrink=0.7)


@mi.evidence.titled(
    "One training step",
    0.3,
    lambda runs: "{} at a batch of {}, on {}".format(
        *finished(runs)[["model.backbone", BATCH, "device"]].iloc[0]
    ),
)
def step_costs(runs: mi.Runs, figure: Figure) -> None:
    table = by_variant(runs)
    labels = {"step_seconds": "seconds", "gigabytes": "memory in GB"}
    _by_method(figure, table.assign(gigabytes=table["step_bytes"] / 1e9), labels)
    for ax in figure.axes:
        ax.set_xlim(0, 1.1 * ax.dataLim.x1)
