"""Methods on images. Every accuracy has the untrained encoder's beside it."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import finished, having, measured

from ..claims.comparing import accuracy_column
from ..settings import BATCH, DECAY
from ..shrinkage import LOW, shrinkage
from ..variants import by_variant, images

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ACCURACIES = {"knn_accuracy": "kNN accuracy", "probe_accuracy": "linear probe's accuracy"}
_LABELS = _ACCURACIES | {"rescaled_probe_accuracy": "rescaled probe's accuracy"}
_STYLES = ("-", "--", "-.", ":")


def _facts(runs: mi.Runs) -> str:
    table = finished(runs)
    backbone = "/".join(table["model.backbone"].unique())
    steps = table["step"].max()
    return f"It has {len(table)} runs of a {backbone}, for {steps:,} steps on {images(runs)}"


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
            value, low, high, _ = mi.analysis.median_over_seeds(rows[metric], rows["seed"])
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
                label="median, with its 95% interval from six seeds on",
            )
        _untrained(ax, table, metric, upright=True)
        ax.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
        ax.locator_params(axis="x", nbins=5)
    axes[0].set_yticks(range(len(names)), names)
    mi.plot.legend_below(figure, *axes)


@titled("Accuracy of the frozen backbone", 0.45)
def accuracy(runs: mi.Runs, figure: Figure) -> None:
    """A row is a method, and a dot a seed. The encoder is frozen, and only the vote or the probe
    sees labels.
    """
    _by_method(figure, by_variant(runs), _ACCURACIES)


@titled("Through training", 0.4)
def training(runs: mi.Runs, figure: Figure) -> None:
    """Lines are medians over seeds, and bars run from 10% to 90%, moved a little sideways. On the
    left is what has been learned. On the right, a low rank means that the embedding has collapsed.
    """
    table, axes = by_variant(runs), figure.subplots(1, 2, sharex=True)
    labels = {"knn_accuracy": "kNN accuracy", "effective_rank": "effective rank of the embedding"}
    groups = mi.plot.coloured(table, "variant")
    for ax, (metric, label) in zip(axes, labels.items(), strict=True):
        values = runs.curves.pivot_table(metric, "run_id", "step")
        for index, (name, rows, colour) in enumerate(groups):
            own = values.loc[rows["run_id"]].dropna(axis=1)
            steps = own.columns.to_numpy(float)
            shift = 0.006 * (index - len(groups) / 2) * steps.max()
            _spread(ax, steps + shift, own, index, color=colour, label=name)
        ax.set(ylabel=label, xlabel="step")
    _untrained(axes[0], table, "knn_accuracy")
    mi.plot.legend_below(figure, *axes)


@titled("Accuracy against weight decay", 0.42)
def by_weight_decay(runs: mi.Runs, figure: Figure) -> None:
    """Left: medians over seeds, with bars from 10% to 90%. Right: PhiNet's lead over SimSiam in
    each seed, and its median with a 95% interval, at the decays where both medians are above the
    untrained encoder's. The paper has a lead in the shaded range, where a run's total shrinkage is
    that of its low decays, and none beyond.
    """
    table = by_variant(runs)
    metric, sizes = accuracy_column(table), sorted(set(table[BATCH]))
    figure.set_figheight(figure.get_figheight() * (0.2 + 0.8 * len(sizes)))
    grid = figure.subplots(len(sizes), 2, sharex=True, squeeze=False)
    for (left, right), size in zip(grid, sizes, strict=True):
        own = having(table, BATCH, size)
        groups = mi.plot.coloured(own, "variant")
        for index, (name, rows, colour) in enumerate(groups):
            values = rows.pivot_table(metric, "seed", DECAY)
            decays = values.columns.to_numpy(float) * 1.04 ** (index - len(groups) / 2)
            label = f"{name}, one seed" if len(values) == 1 else name
            _spread(left, decays, values, index, color=colour, label=label)
        _untrained(left, own, metric)
        _lead(right, own, metric)
        left.set_ylabel(_LABELS[metric])
        for ax in (left, right):
            if own[DECAY].min() > 0:
                ax.set_xscale("log", base=2)
            else:
                ax.set_xscale("symlog", base=2, linthresh=2.0**-20)
            ax.set(xlabel="weight decay", title=f"batch {size}" if len(sizes) > 1 else "")
        low, ends = LOW / shrinkage(own.assign(**{DECAY: 1.0})).mean(), left.get_xlim()
        for ax in (left, right):
            ax.axvspan(ends[0], max(low, ends[0]), color="#F5E9C8", zorder=0, label="low decays")
        left.set_xlim(ends)
    mi.plot.legend_below(figure, *grid.flat)


def _spread(ax: Axes, x: Any, values: pd.DataFrame, index: int, **style: Any) -> None:
    low, median, high = np.nanquantile(values.to_numpy(float), [0.1, 0.5, 0.9], axis=0)
    marker, dashes = "os^Dv<>"[index % 7], _STYLES[index // 4 % 4]
    errors = [median - low, high - median]
    ax.errorbar(x, median, errors, marker=marker, ms=3.5, lw=1, elinewidth=0.7, ls=dashes, **style)


def _lead(ax: Axes, table: pd.DataFrame, metric: str) -> None:
    wide = table.pivot_table(metric, [DECAY, "seed"], "variant").reindex(
        columns=["PhiNet", "SimSiam"]
    )
    if (untrained := f"{metric}_untrained") in table:
        medians = wide.groupby(DECAY).transform("median")
        wide = wide[(medians > table[untrained].median()).all(axis=1)]
    leads = (100 * (wide["PhiNet"] - wide["SimSiam"])).dropna().rename("lead").reset_index()
    ax.scatter(leads[DECAY], leads["lead"], s=8, color="0.6", lw=0, label="a seed's lead")
    for decay, rows in leads.groupby(DECAY):
        value, low, high, _ = mi.analysis.median_over_seeds(rows["lead"], rows["seed"])
        errors = [[value - low], [high - value]]
        ax.errorbar(
            1.2 * np.array([decay]), value, errors, fmt="kD", ms=3.5, lw=1, label="its median"
        )
    ax.axhline(0, color="grey", lw=0.6)
    ax.set_ylabel("PhiNet minus SimSiam, points")


@titled("After the last task", 0.35)
def average_and_forgetting(runs: mi.Runs, figure: Figure) -> None:
    """A row is a method, and a dot a seed. Forgetting is how far a task's accuracy has fallen from
    its best, averaged over all tasks but the last.
    """
    labels = {"average_accuracy": "kNN accuracy within tasks", "forgetting": "forgetting"}
    _by_method(figure, by_variant(runs), labels)


@titled("kNN accuracy within each task, in per cent: means over seeds", 0.42)
def accuracy_matrices(runs: mi.Runs, figure: Figure) -> None:
    """A row is a stage of training, and a column the task that is tested. Chance is 50% for two
    classes.
    """
    table = measured(runs, "accuracy_matrix").merge(by_variant(runs)[["run_id", "variant"]])
    means = {
        name: 100 * np.mean(rows["accuracy_matrix"].tolist(), axis=0)
        for name, rows in table.groupby("variant")
    }
    low, high = min(map(np.min, means.values())), max(map(np.max, means.values()))
    across = min(len(means), 3)
    down = -(-len(means) // across)
    figure.set_figheight(figure.get_figheight() * (0.2 + 0.8 * down))
    axes = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for ax in axes[len(means) :]:
        ax.set_axis_off()
    for ax, (name, matrix) in zip(axes, means.items(), strict=False):
        cells, tasks = ax.imshow(matrix, vmin=low, vmax=high), matrix.shape[1]
        if tasks * across <= 20:  # beyond that, the cells are too small for numbers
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
    lambda runs: "It is of {} at a batch of {}, on {}".format(
        *finished(runs)[["model.backbone", BATCH, "device"]].iloc[0]
    ),
)
def step_costs(runs: mi.Runs, figure: Figure) -> None:
    """A dot is one timing. Memory is the compiler's count."""
    table = by_variant(runs)
    labels = {"step_seconds": "seconds", "gigabytes": "memory in GB"}
    _by_method(figure, table.assign(gigabytes=table["step_bytes"] / 1e9), labels)
    for ax in figure.axes:
        ax.set_xlim(0, 1.1 * ax.dataLim.x1)
