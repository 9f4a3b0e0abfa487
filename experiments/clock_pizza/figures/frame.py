"""What every figure shares: a title that says which runs it shows, and a few kinds of panel."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished

from ..answers import rate_ranges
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


def metric_panel(ax: Axes, table: pd.DataFrame, metric: str, x: str = ATTENTION_RATE) -> None:
    """Every run, solved or not, with the medians and the paper's threshold."""
    if x == ATTENTION_RATE:
        places = table[x].to_numpy(float)
        medians = table.groupby(rate_ranges(table))[[x, metric]].median()
        ax.plot(medians[x], medians[metric], "_-", color="black", lw=1, label="median")
    else:
        codes, names = table[x].factorize()
        places = codes + np.random.default_rng(0).uniform(-0.2, 0.2, len(table))
        ax.plot(table[metric].groupby(codes).median(), "_", color="black", ms=16, label="median")
        ax.set_xticks(range(len(names)), map(in_words, names))
    blue, red = mi.plot.PALETTE[:2]
    ax.scatter(places, table[metric], s=16, color=blue, alpha=0.5, lw=0, label="one run")
    if (unsolved := table["test_accuracy"].to_numpy(float) < 1).any():
        ax.scatter(
            places[unsolved], table[metric][unsolved], s=36, facecolors="none", edgecolors=red,
            linewidths=0.7, label="below 100% test accuracy",
        )  # fmt: skip
    if metric in THRESHOLDS:
        ax.axhline(THRESHOLDS[metric], **GUIDE, label="the paper's threshold")
    ax.set(ylabel=NAMES[metric], ylim=(min(0, table[metric].min()) - 0.03, 1.05))
    if x == ATTENTION_RATE:
        ax.set(xlim=(-0.05, 1.05), xlabel="attention rate")


def spread(ax: Axes, table: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """For several lines from few seeds, whose intervals would be so wide as to hide each other."""
    by_seed = table.dropna(subset=y).pivot_table(y, "seed", x)
    if not by_seed.empty:
        mi.plot.quantiles(ax, by_seed.columns, by_seed, marker=".", **style)


def in_words(name: object) -> str:
    return mi.plot.literal(name).replace("_", " ")


def first_seed(table: pd.DataFrame) -> pd.Series[Any]:
    """An example that is not chosen for its looks: the lowest seed, solved if any is."""
    kept = solved(table)
    return (kept if len(kept) else table).sort_values("seed", kind="stable").iloc[0]


def first_seed_rule(run: pd.Series[Any]) -> str:
    """How `first_seed` chose this run."""
    rule = (
        "the lowest that is solved"
        if run["test_accuracy"] == 1
        else "the lowest, as none is solved"
    )
    return f"seed {run['seed']}, {rule}"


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


def counted(runs: mi.Runs, rows: pd.DataFrame, which: str = "solved runs") -> str:
    """For the caption of a figure that uses only these rows."""
    return f"It has the {which}, {rows['run_id'].nunique():,} of {len(runs):,}. {setting(runs)}"


def setting(runs: mi.Runs) -> str:
    """What all the runs share, in a sentence."""
    config = runs.config
    forms = {"task.modulus": "at p = {:,}", WIDTH: "at width {:,}", "train.steps": "for {:,} steps"}
    facts = [form.format(config[key]) for key, form in forms.items() if key in config]
    if config.get("data.path", True):
        facts = ["on a table of your own", *facts["task.modulus" in config :]]
    elif "task.operation" not in config:
        facts.insert(0, "on several operations")
    elif config["task.operation"] != "add":
        facts.insert(0, f"on the operation “{in_words(config['task.operation'])}”")
    if (loss := config.get(LOSS, PAPERS_LOSS)) != PAPERS_LOSS:
        facts.append(f"with the loss “{in_words(loss)}”")
    return f"Training was {', '.join(facts)}." if facts else ""


def _facts(runs: mi.Runs) -> str:
    table = finished(runs)
    return (
        f"It has every finished run, {len(table):,} in all, with {len(solved(table)):,} at 100% "
        f"test accuracy. {setting(runs)}"
    )


titled = functools.partial(mi.evidence.titled, facts=_facts)
