"""The autoencoder against the size of its training set, after Henighan et al. (2023)."""

from __future__ import annotations

import functools

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import mechinterp as mi
from mechinterp.evidence import finished, having, measured

from ..claims.nonlinear import DECAY, SIZE, WIDTH

_SIZE_LABEL = "training examples T"
_MOST_PICTURES = 5


def _counted(runs: mi.Runs, count: int, which: str) -> str:
    first = finished(runs).iloc[0]
    return (
        f"It has {count:,} of the {len(runs):,} runs: {which}. Training was on "
        f"{first['task.features']:,} features, for {first['train.steps']:,} steps"
    )


def _facts(runs: mi.Runs) -> str:
    return _counted(runs, len(finished(runs)), "all that finished")


titled = functools.partial(mi.evidence.titled, facts=_facts)


@titled("The autoencoder's losses, against the number of training examples", 0.4)
def test_loss(runs: mi.Runs, figure: Figure) -> None:
    """A line is an autoencoder with m hidden dimensions and one weight decay: the median over
    seeds, in a band from 10% to 90% of them. The panels show its loss on fresh and on training
    examples, and the norm of its weights W.
    """
    groups, axes = finished(runs).groupby([WIDTH, DECAY]), figure.subplots(1, 3)
    labels = {"test_loss": "test loss", "train_loss": "training loss", "weight_norm": "‖W‖"}
    for ax, (metric, label) in zip(axes, labels.items(), strict=True):
        for (width, decay), rows in groups:
            values = rows.pivot_table(metric, "seed", SIZE)
            name = f"m = {width}, weight decay {decay:g}"
            mi.plot.quantiles(ax, values.columns, values, marker=".", label=name)
        ax.set(xscale="log", xlabel=_SIZE_LABEL, ylabel=label)
    axes[0].axhline(1, color="grey", linestyle=":", label="an output of zero")
    mi.plot.legend_below(figure, *axes)


@titled("The share of a dimension that each example and each feature has", 0.45)
def dimensionalities(runs: mi.Runs, figure: Figure) -> str:
    """A panel is a number m of hidden dimensions. A dot is one training example or one feature, of
    up to 200 of each in a run. The line is the share that each example would have if all T shared
    the dimensions equally.
    """
    widths = sorted(set(finished(runs)[WIDTH]))
    (axes,) = figure.subplots(1, len(widths), sharey=True, squeeze=False)
    used = 0
    for ax, width in zip(axes, widths, strict=True):
        for kind, side, colour in zip(
            ("example", "feature"), (0.93, 1.07), mi.plot.PALETTE, strict=False
        ):
            table = having(measured(runs, column := f"{kind}_dimensionalities"), WIDTH, width)
            dots = having(table, DECAY, table[DECAY].min())[[SIZE, column]].explode(column)
            ax.scatter(
                side * dots[SIZE], dots[column], s=4, color=colour, alpha=0.3, lw=0, rasterized=True
            )
            ax.plot([], [], "o", color=colour, markersize=4, label=f"{kind}s")
        used += len(having(table, DECAY, table[DECAY].min()))
        sizes = np.unique(dots[SIZE])
        ax.plot(sizes, np.minimum(width / sizes, 1), color="black", linewidth=0.8, label="m / T")
        ax.set(
            xscale="log", yscale="log", xlabel=_SIZE_LABEL, ylim=(min(1e-4, 0.1 / sizes[-1]), 1.5)
        )
        ax.set_title(f"m = {width}, weight decay {table[DECAY].min():g}")
    axes[0].set_ylabel("dimensionality")
    mi.plot.legend_below(figure, *axes)
    return _counted(runs, used, "those with the least weight decay at each m")


@titled("Examples and features in two hidden dimensions", 0.45)
def hidden_vectors(runs: mi.Runs, figure: Figure) -> str:
    """A column is an autoencoder trained on T examples. Above, a ray is one example's hidden
    vector. Below, it is one feature's column of the weights. Each panel has up to 200.
    """
    sizes = np.unique(having(finished(runs), WIDTH, 2)[SIZE])
    sizes = sizes[np.unique(np.linspace(0, len(sizes) - 1, _MOST_PICTURES).round().astype(int))]
    grid = figure.subplots(2, len(sizes), squeeze=False)
    for axes, kind, colour in zip(grid, ("example", "feature"), mi.plot.PALETTE, strict=False):
        table = measured(runs, f"{kind}_vectors").sort_values([DECAY, "seed"])
        for ax, size in zip(axes, sizes, strict=True):
            tips = having(table, SIZE, size)[f"{kind}_vectors"].iloc[0]
            rays = list(np.stack([0 * tips, tips], axis=1))
            ax.add_collection(LineCollection(rays, colors=colour, linewidths=0.4, alpha=0.6))
            ax.plot(*tips.T, ".", color=colour, markersize=2)
            reach = 1.1 * np.abs(tips).max() or 1
            ax.set(
                xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", title=f"T = {size:,}"
            )
        axes[0].set_ylabel(f"{kind}s: dimension 2")
    for ax in grid[-1]:
        ax.set_xlabel("dimension 1")
    return _counted(runs, len(sizes), "the lowest seed at each T, with the least weight decay")
