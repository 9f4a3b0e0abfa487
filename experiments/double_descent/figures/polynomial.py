"""Polynomial regression: the error against the degree, and what the fits look like."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi

from ..measures.polynomial import TEST_POINTS, predict, truth
from ..repeats import Repeats
from . import parts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SEEDS_SHOWN = 3


@parts.titled("Polynomial regression of 2x + cos 25x, without noise", 0.5)
def double_descent(runs: mi.Runs, figure: Figure) -> None:
    """The lines are the errors of least squares on test and on training points. At the dotted line
    there are as many parameters as training points. Beyond it, the fit is the one of least norm.
    """
    ax = figure.subplots()
    parts.errors(ax, Repeats(runs), x="parameters P, the highest degree")
    mi.plot.legend_below(figure, ax)


@parts.titled("Fits below, at and above the threshold", 0.6)
def example_fits(runs: mi.Runs, figure: Figure) -> str:
    """A panel is a number of parameters P. Black is the true function. Each colour is one seed's
    fit, and its dots are the points that it was fitted to.
    """
    repeats, axes = Repeats(runs), figure.subplots(2, 2, sharex=True, sharey=True).ravel()
    degrees = repeats["example_degrees"][0]
    weights = np.split(repeats["example_weights"], np.cumsum(degrees)[:-1], axis=1)
    for index, (ax, degree) in enumerate(zip(axes, degrees, strict=False)):
        ax.plot(TEST_POINTS, truth(TEST_POINTS), color="black", linewidth=0.8, label="2x + cos 25x")
        for row, seed in enumerate(repeats.seeds[:_SEEDS_SHOWN]):
            points, colour = repeats["example_points"][row, index], mi.plot.PALETTE[row]
            fitted = predict(TEST_POINTS, weights[index][row])
            ax.plot(TEST_POINTS, fitted, color=colour, linewidth=1, label=f"seed {seed}")
            ax.plot(points, truth(points), ".", color=colour)
        ax.set(title=f"P = {degree}", xlabel="x", ylabel="y", ylim=(-5, 5))
        ax.label_outer()
    mi.plot.legend_below(figure, *axes)
    count = len(repeats.seeds)
    return f"It has the first seeds, {min(_SEEDS_SHOWN, count)} of {count:,}"
