"""Parts for figures of your own, drawn from tidy tables."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ...analysis.statistics import known_bounds, over_seeds
from ...evidence.lost_runs import with_a_result
from ..style import colours


def legend_below(figure: Figure, *axes: Axes, columns: int = 4, title: str | None = None) -> None:
    """Put one legend under a figure, with each label once.

    Args:
        figure: one with a constrained layout, as a study's figures have.
        *axes: those whose labelled lines are listed.
        columns: how many the legend has. A figure narrower than 7.5 inches gets two.
        title: a heading for the legend.
    """
    entries = {
        name: handle
        for ax in axes
        for handle, name in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    columns = columns if figure.get_figwidth() >= 7.5 else 2
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, title=title)


def band(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    *,
    share: bool = False,
    bounds: tuple[float, float] | None = None,
    **style: Any,
) -> None:
    """Draw the mean of one column against another, in its 95% interval over seeds.

    Args:
        ax: the matplotlib axes to draw on.
        table: rows of runs, with their `seed`.
        x: the column along the horizontal axis. Each of its values gets a point.
        y: the column to average.
        share: y is true or false, so draw the share of runs at which it is true.
        bounds: y's least and greatest possible value, as in `over_seeds`. A column like
            `test_accuracy` has (0, 1) by default.
        **style: passed on to `ax.plot`, such as `color` and `label`.
    """
    table = with_a_result(table, y).dropna(subset=y)
    if bounds is None:
        bounds = (0, 1) if share else known_bounds(y, table[y])
    points = {
        at: over_seeds(rows[y], rows["seed"], bounds=bounds)[:3] for at, rows in table.groupby(x)
    }
    if points:
        value, low, high = np.transpose(list(points.values()))
        xs = np.array(list(points))
        (line,) = ax.plot(xs, value, **{"marker": ".", **style})
        ax.fill_between(xs, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def quantiles(
    ax: Axes,
    x: Float[ArrayLike, "point"],
    values: Float[ArrayLike, "run point"],
    *,
    shade: float = 0.18,
    **style: Any,
) -> None:
    """Draw the median over runs, in a band from the 10th to the 90th percentile.

    Args:
        ax: the matplotlib axes to draw on.
        x: each point's position on the horizontal axis.
        values: [run, point]. NaN is skipped.
        shade: the band's opacity, from 0 to 1.
        **style: passed on to `ax.plot`, such as `color` and `label`.
    """
    low, median, high = np.nanquantile(np.asarray(values, float), [0.1, 0.5, 0.9], axis=0)
    (line,) = ax.plot(x, median, **style)
    ax.fill_between(x, low, high, color=line.get_color(), alpha=shade, linewidth=0)


def coloured(table: pd.DataFrame, key: str) -> list[tuple[Any, pd.DataFrame, str]]:
    """Split a table by a column, with a colour for each part.

    Args:
        table: any DataFrame.
        key: the column to split by.

    Returns:
        A list of (value, its rows, its colour), in order of value.
    """
    values = sorted(set(table[key].tolist()))
    return [
        (value, table[table[key] == value], colour)
        for value, colour in zip(values, colours(values), strict=True)
    ]
