"""Plots of one network."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ...analysis.modular.adder import Circle
from ...errors import UsageError
from ..style import GREY, PALETTE, label, literal, new_axes, style
from .panels import legend_below

_MOST_LABELS, _MOST_IRREPS = 20, 12


def circle(points: ArrayLike, *, annotate: bool = True, ax: Axes | None = None) -> Axes:
    """Draw an embedding's tokens in the plane of two principal components.

    Args:
        points: the scores, as [token, 2].
        annotate: write the tokens' numbers. Of many, only some are numbered, spread evenly round
            the centre.
    """
    xy = np.asarray(points)
    if xy.ndim != 2 or xy.shape[1] != 2:
        raise UsageError(f"circle takes points of shape [token, 2]; got {xy.shape}.")
    with style():
        ax = ax or new_axes()
        ax.scatter(xy[:, 0], xy[:, 1], s=8, color=PALETTE[0], linewidths=0)
        radius = float(np.hypot(*xy.T).max()) or 1
        if annotate:
            _number_tokens(ax, xy, radius)
        reach = radius * (1.4 if annotate else 1.15)
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
        ax.set(xlabel="first component", ylabel="second component")
    return ax


def _number_tokens(ax: Axes, xy: np.ndarray, radius: float) -> None:
    """Each number has a sector of its own in a ring around the points, so that none collide."""
    angles = np.arctan2(xy[:, 1], xy[:, 0]) * _MOST_LABELS / (2 * math.pi)
    sectors = np.round(angles).astype(int) % _MOST_LABELS
    for sector in np.unique(sectors):
        own = np.flatnonzero(sectors == sector)
        token = own[np.abs(angles - np.round(angles))[own].argmin()]
        angle = 2 * math.pi * sector / _MOST_LABELS
        place = (1.27 * radius * math.cos(angle), 1.27 * radius * math.sin(angle))
        line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.3, "shrinkA": 0, "shrinkB": 1}
        ax.annotate(
            str(token), xy[token], place, arrowprops=line, bbox={"pad": 0.5, "visible": False},
            ha="center", va="center", fontsize=6, color=GREY, in_layout=False,
        )  # fmt: skip


def heatmap(
    values: ArrayLike, *, x: str = "", y: str = "", name: str = "", ax: Axes | None = None
) -> Axes:
    """Draw a table as colours, with its origin at the lower left.

    Args:
        values: indexed [x, y], so that the first axis runs across.
        x, y: the labels of the horizontal and the vertical axis.
        name: the colour bar's label.
    """
    with style():
        ax = ax or new_axes()
        image = ax.imshow(np.asarray(values).T, origin="lower", interpolation="nearest")
        beside = ax.inset_axes((1.04, 0, 0.05, 1))
        ax.figure.colorbar(image, cax=beside, label=literal(name), ticks=MaxNLocator(3))
        ax.locator_params(nbins=4, integer=True)
        ax.set(xlabel=literal(x), ylabel=literal(y))
    return ax


def logit_map(logit: ArrayLike, frequency: int = 1, *, ax: Axes | None = None) -> Axes:
    """Draw a table of logits by a + b and k(a − b), where a Pizza shows horizontal stripes.

    At an even modulus, where a + b and a − b do not determine the pair, the horizontal axis is a.

    Args:
        logit: a p × p table [a, b], as from `correct_logits`.
        frequency: a circle's k, which puts the distances in their order round that circle. One that
            shares a factor with p counts as 1.
    """
    values = np.asarray(logit)
    modulus, (a, b) = len(values), np.indices(values.shape)
    k = frequency if math.gcd(frequency, modulus) == 1 else 1
    table = np.empty_like(values)
    table[(a + b) % modulus if modulus % 2 else a, k * (a - b) % modulus] = values
    y = "a − b" if k == 1 else f"{k}(a − b)"
    return heatmap(table, x="a + b" if modulus % 2 else "a", y=y, ax=ax)


def isolated_circles(circles: Sequence[Circle], figure: FigureBase) -> None:
    """Each circle, above the correct logit (colour) that it gives alone. This fills a figure."""
    with style():
        axes = figure.subplots(2, len(circles), squeeze=False)
        for each, (upper, lower) in zip(circles, axes.T, strict=True):
            circle(each.points, ax=upper)
            role = f", twice {each.accompanies}" if each.accompanies else ""
            upper.set_title(f"k = {each.frequency}{role}\naccuracy {each.accuracy:.1%}")
            upper.set(xlabel="embedding plane", ylabel="", xticks=[], yticks=[])
            order = each.accompanies or each.frequency
            logit_map(each.correct_logits, order, ax=lower).set_title("correct logit")


def irrep_bars(irreps: pd.DataFrame, figure: Figure) -> None:
    """From `analysis.irreps`: those with the largest logit similarity, in their own order."""
    shown = irreps.nlargest(_MOST_IRREPS, "logit_similarity").sort_index().set_index("name")
    columns = shown.drop(columns=["dimension", "is_key"]).dropna(axis=1).rename(columns=label)
    which = (
        "irrep" if len(shown) == len(irreps) else f"irrep: the top {len(shown)} of {len(irreps)}"
    )
    ax = figure.subplots()
    for index, (name, values) in enumerate(columns.items()):
        offset = 0.16 * (index - (columns.shape[1] - 1) / 2)
        ax.bar(np.arange(len(shown)) + offset, values, 0.16, label=name)
    ax.set_xticks(range(len(shown)), shown.index)
    ax.set(xlabel=which, ylabel="similarity, or share")
    legend_below(figure, ax, columns=3)
