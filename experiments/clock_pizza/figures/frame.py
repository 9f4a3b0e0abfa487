"""What every figure shares: a title that says which runs it shows, and a few kinds of panel."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished

from ..ranges import BOUNDS
from ..selection import CIRCULARITY, IRRELEVANCE, SYMMETRICITY, solved
from ..settings import ATTENTION_RATE, LOSS, PAPERS_LOSS, WIDTH

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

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
SPREAD = "Lines: median, in a band from 10% to 90% of seeds"


def metric_panel(ax: Axes, table: pd.DataFrame, metric: str, x: str = ATTENTION_RATE) -> None:
    """Every run, solved or not, with the paper's threshold."""
    mi.plot.phase(table, metric, x=x, legend=False, ax=ax, bounds=BOUNDS[metric])
    unsolved = table[table["test_accuracy"] < 1]
    ax.scatter(
        unsolved[x], unsolved[metric], s=36, facecolors="none", edgecolors=mi.plot.PALETTE[1],
        linewidths=0.7, label="below 100% test accuracy",
    )  # fmt: skip
    if metric in THRESHOLDS:
        ax.axhline(THRESHOLDS[metric], **GUIDE, label="the paper's threshold")
    ax.set(ylabel=NAMES[metric], ylim=(min(0, table[metric].min()) - 0.03, 1.05))
    if x == ATTENTION_RATE:
        ax.set(xlim=(-0.05, 1.05), xscale="linear")


def spread(ax: Axes, table: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """For several lines from few seeds, whose intervals would be so wide as to hide each other."""
    by_seed = table.dropna(subset=y).pivot_table(y, "seed", x)
    if not by_seed.empty:
        mi.plot.quantiles(ax, by_seed.columns, by_seed, marker=".", **style)


def first_seed(table: pd.DataFrame) -> pd.Series[Any]:
    """An example that is not chosen for its looks: the lowest seed, solved if any is."""
    kept = solved(table)
    return (kept if len(kept) else table).sort_values("seed", kind="stable").iloc[0]


def most_circular(table: pd.DataFrame) -> pd.Series[Any]:
    """The paper's examples are circular. This is the most circular run, solved if any is."""
    kept = solved(table)
    return (kept if len(kept) else table).sort_values(CIRCULARITY, ascending=False).iloc[0]


def spaced(values: Sequence[Any], count: int) -> list[Any]:
    indices = np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)
    return [values[index] for index in indices]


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
    if (loss := config.get(LOSS, PAPERS_LOSS)) != PAPERS_LOSS:
        facts.append(f"loss {loss}")
    counts = (
        f"{len(table)} of {len(runs)} runs finished, {len(solved(table))} at 100% test accuracy"
    )
    return f"{', '.join(facts)}; {counts}"


titled = functools.partial(mi.evidence.titled, facts=_facts)
