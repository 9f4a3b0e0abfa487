"""What every figure shares: a title that says which runs it shows, and a few kinds of panel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import mechinterp as mi

from ..selection import CIRCULARITY, IRRELEVANCE, SYMMETRICITY, NoDataError, finished, solved
from ..settings import RATE, WIDTH

Draw = Callable[[mi.Runs, Figure], None]

NAMES = {
    SYMMETRICITY: "gradient symmetricity",
    "distance_irrelevance": "distance irrelevance\n(correct logit)",
    IRRELEVANCE: "distance irrelevance\n(top wrong logit)",
    CIRCULARITY: "circularity",
    "test_accuracy": "test accuracy",
}
THRESHOLDS = {
    SYMMETRICITY: mi.analysis.PIZZA_SYMMETRICITY,
    IRRELEVANCE: mi.analysis.PIZZA_DISTANCE_IRRELEVANCE,
    CIRCULARITY: mi.analysis.CIRCULAR,
}
GUIDE: dict[str, Any] = {"color": "grey", "linestyle": "--", "linewidth": 0.8}
BAND = "Lines: mean, with a 95% interval over seeds"


def titled(title: str, aspect: float) -> Callable[[Draw], Draw]:
    """Size and title a figure. If there is nothing to draw, it says why."""

    def decorate(draw: Draw) -> Draw:
        @functools.wraps(draw)
        def framed(runs: mi.Runs, figure: Figure) -> None:
            figure.set_figheight(0.5 + aspect * figure.get_figwidth())
            try:
                draw(runs, figure)
                figure.suptitle(f"{title}\n{_facts(runs)}", wrap=True)
            except NoDataError as missing:
                figure.clear()
                figure.set_layout_engine("none")
                figure.set_figheight(1)
                figure.suptitle(f"{title}\n{missing}", wrap=True, parse_math=False)

        return framed

    return decorate


def legend_below(figure: Figure, *axes: Axes, columns: int = 4, title: str | None = None) -> None:
    entries = {
        name: handle
        for ax in axes
        for handle, name in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    columns = columns if figure.get_figwidth() >= 7.5 else 2
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, title=title)


def metric_panel(ax: Axes, table: pd.DataFrame, metric: str, x: str = RATE) -> None:
    """Every run, solved or not, with the paper's threshold."""
    mi.plot.phase(table, metric, x=x, legend=False, ax=ax)
    unsolved = table[table["test_accuracy"] < 1]
    ax.scatter(
        unsolved[x], unsolved[metric], s=36, facecolors="none", edgecolors=mi.plot.PALETTE[1],
        linewidths=0.7, label="below 100% test accuracy",
    )  # fmt: skip
    if metric in THRESHOLDS:
        ax.axhline(THRESHOLDS[metric], **GUIDE, label="the paper's threshold")
    ax.set(ylabel=NAMES[metric], ylim=(min(0, table[metric].min()) - 0.03, 1.05))
    if x == RATE:
        ax.set(xlim=(-0.05, 1.05), xscale="linear")


def band(
    ax: Axes, table: pd.DataFrame, x: str, y: str, *, share: bool = False, **style: Any
) -> None:
    """The mean of y at each x, or the share of runs at which it is true, with its interval."""
    estimate = mi.analysis.share_over_seeds if share else mi.analysis.over_seeds
    groups = table.dropna(subset=y).groupby(x)
    if points := {place: estimate(rows[y], rows["seed"])[:3] for place, rows in groups}:
        value, low, high = np.transpose(list(points.values()))
        places = np.array(list(points))
        (line,) = ax.plot(places, value, **{"marker": ".", **style})
        ax.fill_between(places, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def coloured(table: pd.DataFrame, key: str) -> list[tuple[Any, pd.DataFrame, str]]:
    """Each value of a key, its rows, and its colour."""
    values = sorted(set(table[key].tolist()))
    return [
        (value, table[table[key] == value], colour)
        for value, colour in zip(values, mi.plot.colours(values), strict=True)
    ]


def first_seed(table: pd.DataFrame) -> pd.Series[Any]:
    """An example that is not chosen for its looks: the lowest seed, solved if any is."""
    kept = solved(table)
    return (kept if len(kept) else table).sort_values("seed", kind="stable").iloc[0]


def spaced(values: Sequence[Any], count: int) -> list[Any]:
    places = np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)
    return [values[place] for place in places]


def bare_circle(ax: Axes, points: np.ndarray, x: str, y: str, *, annotate: bool = True) -> None:
    mi.plot.circle(np.asarray(points, float), annotate=annotate, ax=ax)
    ax.set(xticks=[], yticks=[], xlabel=x, ylabel=y)


def _facts(runs: mi.Runs) -> str:
    config, table = runs.config, finished(runs)
    names = {"task.modulus": "p =", WIDTH: "width", "train.steps": "step"}
    facts = [f"{name} {config[key]:,}" for key, name in names.items() if key in config]
    if config.get("data.path", True):
        facts = ["a table of your own", *facts["task.modulus" in config :]]
    elif (operation := config.get("task.operation", "several operations")) != "add":
        facts.insert(0, operation)
    counts = (
        f"{len(table)} of {len(runs)} runs finished, {len(solved(table))} at 100% test accuracy"
    )
    return f"{', '.join(facts)}; {counts}"
