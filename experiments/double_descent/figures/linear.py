"""The paper's figures on its four data sets, a panel each."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import mechinterp as mi
from mechinterp.evidence import NoDataError

from ..datasets import TITLES
from ..repeats import Repeats
from . import parts
from .parts import Panel, titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _by_data_set(runs: mi.Runs, figure: Figure, panel: Panel, *, own_legends: bool = False) -> None:
    axes = figure.subplots(2, 2).ravel()
    for ax, (name, title) in zip(axes, TITLES.items(), strict=True):
        try:
            repeats = Repeats(runs, name)
        except NoDataError:
            parts.say(ax, f"{title}\nwas not run")
            continue
        panel(ax, repeats)
        ax.set_title(f"{title}, D = {repeats.threshold}")
        if own_legends:
            ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=7, handlelength=1.2)
    if not own_legends:
        mi.plot.legend_below(figure, *axes, columns=5)


@titled("The error of linear regression, against the number of training examples", 0.7)
def double_descent(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a data set with D features. The lines are the errors of least squares on test and
    on training points. At the dotted line N = D, the most examples that a linear model can always
    fit exactly.
    """
    _by_data_set(runs, figure, parts.errors)


@titled("Ablation 1: no small singular values", 0.75)
def no_small_singular_values(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a data set with D features. Each colour is a fit that drops the training inputs'
    singular values below one cut-off, with its test error solid and its training error dashed.
    Black is the ordinary fit.
    """
    _by_data_set(runs, figure, partial(parts.levels, kind="cutoff"))


@titled("Ablation 2: test points projected on the k leading training modes", 0.7)
def projected_test_points(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a data set with D features. Each colour is the test error when the test inputs
    keep only their parts along the k leading singular vectors of the training inputs. Black is with
    the inputs unchanged.
    """
    _by_data_set(runs, figure, partial(parts.levels, kind="projection"), own_legends=True)


@titled("Ablation 3: targets that the ideal model fits exactly", 0.7)
def no_residuals(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a data set with D features. Black is the test error on the true targets. Orange is
    that on targets without residuals: the predictions of the ideal linear model.
    """
    _by_data_set(runs, figure, parts.no_residuals)


@titled("The test error, beside its bias and its three-factor term", 0.7)
def bias_and_variance(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a data set with D features. A prediction differs from the ideal linear model's by
    two terms. The bias comes from directions that the training inputs do not span. The three-factor
    term comes from fitting the residuals. Black is the whole test error.
    """
    _by_data_set(runs, figure, parts.terms)


@titled("Ridge regression", 0.7)
def ridge(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a data set with D features. Each colour is the test error with a penalty of λ
    times the squared norm of the weights. Black is without a penalty.
    """
    _by_data_set(runs, figure, partial(parts.levels, kind="ridge"))


@titled("The test error beside the three factors of the last mode R", 0.9)
def three_factors(runs: mi.Runs, figure: Figure) -> None:
    """A column is a data set. Under the test error are the inverse of the smallest non-zero
    singular value, the test inputs' size along that mode, and the training residuals' size along
    it. The dotted line is where N equals the number of features.
    """
    grid = figure.subplots(4, len(TITLES), sharex=True)
    for column, (name, title) in zip(grid.T, TITLES.items(), strict=True):
        column[0].set_title(title)
        try:
            repeats = Repeats(runs, name)
        except NoDataError:
            for ax in column:
                parts.say(ax, "not run")
            continue
        parts.curve(column[0], repeats, repeats["test_mse"], color="black")
        parts.finish(column[0], repeats, "test error")
        for ax, factor in zip(column[1:], parts.FACTOR_LABELS, strict=True):
            parts.factor(ax, repeats, factor)
        for ax in column[:-1]:
            ax.set_xlabel("")
    for row in grid:
        for ax in [ax for ax in row if ax.axison][1:]:
            ax.set_ylabel("")
    mi.plot.legend_below(figure, *grid.flat)


@titled("Test points moved by α along the last mode", 0.75)
def adversarial_test_points(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a data set with D features. Each colour is the test error when every test input is
    moved by α along the training inputs' weakest singular direction. Black is with the inputs
    unchanged.
    """
    _by_data_set(runs, figure, partial(parts.levels, kind="shifted"))


@titled("Training targets moved by α along the last mode", 0.75)
def poisoned_targets(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a data set with D features. Each colour is a fit to targets that were moved by α
    along the training inputs' weakest left singular vector, with its test error solid and its
    training error dashed. Black is the ordinary fit.
    """
    _by_data_set(runs, figure, partial(parts.levels, kind="poisoned"))


@titled("The smallest non-zero singular value of the training inputs", 0.7)
def smallest_singular_value(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a data set with D features. The line is that singular value for N training
    examples, and the dotted line is at N = D.
    """

    def panel(ax: Axes, repeats: Repeats) -> None:
        parts.curve(ax, repeats, repeats["smallest_singular_value"])
        parts.finish(ax, repeats, "$σ_R$")

    _by_data_set(runs, figure, panel)
