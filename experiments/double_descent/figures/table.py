"""A user's table: where the threshold is, what drives the error there, and what ridge does."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi

from ..claims.table import best_ridge
from ..repeats import Repeats
from . import parts

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _facts(runs: mi.Runs) -> str:
    repeats = Repeats(runs)
    facts = repeats.table.iloc[0]
    return (
        f"The target is “{mi.plot.literal(facts['target'][:40])}”, in {facts['rows_used']:,} rows "
        f"of rank {facts['rank']}. {parts.medians_over(len(repeats.seeds))}"
    )


titled = functools.partial(mi.evidence.titled, facts=_facts)


@titled("The error against the number of rows trained on", 0.5)
def double_descent(runs: mi.Runs, figure: Figure) -> None:
    """The black and the dashed line are the errors of least squares on test and on training rows.
    The horizontal line is that of a fit to the whole table. At the dotted line, N equals the
    table's rank.
    """
    repeats, ax = Repeats(runs), figure.subplots()
    ideal = repeats.table["ideal_mse"].iloc[0]
    ax.axhline(ideal, color=mi.plot.PALETTE[2], linestyle="-.", label="a fit to all rows")
    parts.errors(ax, repeats)
    mi.plot.legend_below(figure, ax)


@titled("The error's two terms, and the three factors of the last mode R", 0.7)
def three_factors(runs: mi.Runs, figure: Figure) -> None:
    """Top left is the test error, with its bias, from directions that the training rows do not
    span, and its term from fitting the residuals. The other panels are that term's factors: the
    inverse of the smallest non-zero singular value, the test inputs' size along that mode, and the
    training residuals' size along it.
    """
    repeats, axes = Repeats(runs), figure.subplots(2, 2).ravel()
    parts.terms(axes[0], repeats)
    for ax, name in zip(axes[1:], parts.FACTOR_LABELS, strict=True):
        parts.factor(ax, repeats, name)
    mi.plot.legend_below(figure, *axes)


@titled("Each factor removed in turn", 0.5)
def ablations(runs: mi.Runs, figure: Figure) -> None:
    """Black is the test error of the ordinary fit. The colours drop the singular values below a
    cut-off (left), keep only the test inputs' parts along the k leading modes (middle), or use
    targets that a linear model fits exactly (right).
    """
    repeats, axes = Repeats(runs), figure.subplots(1, 3)
    parts.levels(axes[0], repeats, "cutoff")
    parts.levels(axes[1], repeats, "projection")
    parts.no_residuals(axes[2], repeats)
    titles = ("1: no small singular values", "2: test points in k leading modes", "3: no residuals")
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title)
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.25), fontsize=7)


@titled("Ridge regression", 0.45)
def ridge(runs: mi.Runs, figure: Figure) -> None:
    """Left: the test error without a penalty, and with the λ whose median test error is lowest at
    each N. Right: the test error against λ, at the interpolation threshold and at the largest N.
    """
    repeats, (by_size, by_ridge) = Repeats(runs), figure.subplots(1, 2)
    errors, blue, red = repeats["ridge_test_mse"], *mi.plot.PALETTE[:2]
    best = errors[:, best_ridge(repeats), np.arange(len(repeats.sizes))]
    parts.curve(by_size, repeats, repeats["test_mse"], color="black", label="no ridge")
    parts.curve(by_size, repeats, best, color=mi.plot.PALETTE[2], label="the best λ at each N")
    parts.finish(by_size, repeats, "test error")
    for size, colour in ((repeats.threshold, red), (repeats.sizes[-1], blue)):
        values = repeats.at("ridge_test_mse", size)
        mi.plot.quantiles(
            by_ridge, repeats["ridge_levels"][0], values, color=colour, label=f"N = {size}"
        )
    by_ridge.set(xscale="log", yscale="log", xlabel="λ in ‖Xβ − Y‖² + λ‖β‖²", ylabel="test error")
    mi.plot.legend_below(figure, by_size, by_ridge, columns=5)
