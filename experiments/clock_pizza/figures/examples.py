"""Single networks of the attention-rate study: figures 3, 9 and 17 of the paper."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

import mechinterp as mi
from mechinterp.evidence import measured, required

from .. import answers
from ..selection import CIRCULARITY, HIGH, IRRELEVANCE, SYMMETRICITY, full_attention, solved
from ..settings import ATTENTION_RATE, WIDTH
from .frame import bare_circle, setting, titled

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = 5


@titled("Token embeddings, by attention rate", 0.42)
def embedding_circles(runs: mi.Runs, figure: Figure) -> str:
    """A column is a network, and a dot is a token. Above are the first two principal components
    (PC), which can mix circles of similar radius. Below is the plane, within the first six, of the
    first one's frequency k.
    """
    examples = list(_examples(_embeddings(runs), figure, seeds=1, views=2))
    for (upper, lower), run in examples:
        _two_views(upper, lower, run)
    return _lowest_seeds(runs, len(examples), "seed")


@titled("The correct logit, by attention rate", 0.42)
def correct_logits(runs: mi.Runs, figure: Figure) -> str:
    """A panel is a network, and a cell is a pair of operands, coloured by the logit of the right
    answer. Horizontal stripes, a dependence on a − b, mark a Pizza.
    """
    examples = list(_examples(measured(runs, "correct_logits"), figure, seeds=2, views=1))
    for (ax,), run in examples:
        mi.plot.logit_map(run["correct_logits"].astype(float), ax=ax)
        if (spec := ax.get_subplotspec()) and not spec.is_first_col():
            ax.set_ylabel("")
    return _lowest_seeds(runs, len(examples), "two seeds")


@titled("The least circular embeddings", 0.6)
def non_circular_embeddings(runs: mi.Runs, figure: Figure) -> str:
    """A column is a network, and a dot is a token. The first two rows show principal components
    (PC) in pairs. The last shows the plane, within the first six, of the first one's frequency k.
    """
    table = solved(_embeddings(runs))
    table = required(
        table[table[CIRCULARITY] < mi.analysis.CIRCULAR], "No solved run is non-circular."
    )
    least = table.nsmallest(_COLUMNS, CIRCULARITY)
    axes = figure.subplots(3, len(least), squeeze=False)
    for column, (_, run) in zip(axes.T, least.iterrows(), strict=True):
        _two_views(column[0], column[2], run)
        bare_circle(column[1], run["component_scores"][:, 2:4], "PC 3", "PC 4", annotate=False)
        column[0].set_title(f"{_name(run)}\ncircularity {run[CIRCULARITY]:.2f}")
    return (
        f"Of the solved runs that are non-circular, it has the least circular, {len(least)} of "
        f"{len(table):,}. {setting(runs)}"
    )


@titled("With full attention, the runs that are most like a Pizza", 0.26)
def pizzas_with_attention(runs: mi.Runs, figure: Figure) -> str:
    """A panel is a network, and a cell is a pair of operands, coloured by the logit of the right
    answer. Horizontal stripes, a dependence on a − b, mark a Pizza.
    """
    table = required(solved(full_attention(measured(runs, "correct_logits"))), "None is solved.")
    lowest = table.nsmallest(4, IRRELEVANCE)
    axes = figure.subplots(1, len(lowest), squeeze=False)[0]
    for ax, (_, run) in zip(axes, lowest.iterrows(), strict=True):
        mi.plot.logit_map(run["correct_logits"].astype(float), ax=ax)
        metrics = f"irrelevance {run[IRRELEVANCE]:.2f}\nsymmetricity {run[SYMMETRICITY]:.2f}"
        ax.set_title(f"{_name(run)}\n{metrics}", fontsize=8)
    return (
        f"Of the solved runs at attention rates from {HIGH}, it has those of lowest distance "
        f"irrelevance, {len(lowest)} of {len(table):,}. {setting(runs)}"
    )


def _embeddings(runs: mi.Runs) -> pd.DataFrame:
    frequencies = measured(runs, "component_frequencies")[["run_id", "component_frequencies"]]
    table = measured(runs, "component_scores").merge(frequencies)
    enough = table["component_frequencies"].map(len) >= 4
    return required(table[enough], "The embeddings have fewer than four components.")


def _two_views(components: Axes, turned: Axes, run: pd.Series[Any]) -> None:
    scores, k = run["component_scores"].astype(float), run["component_frequencies"][0]
    angle = 2 * np.pi * k * np.arange(len(scores)) / len(scores)
    plane, _ = np.linalg.qr(scores.T @ np.stack([np.cos(angle), np.sin(angle)], axis=1))
    bare_circle(components, scores[:, :2], "PC 1", "PC 2", annotate=False)
    bare_circle(
        turned, scores @ plane, f"cosine, k = {k}", "sine", annotate=run[CIRCULARITY] > 0.75
    )


def _examples(
    table: pd.DataFrame, figure: Figure, *, seeds: int, views: int
) -> Iterator[tuple[list[Axes], pd.Series[Any]]]:
    """`views` panels for each of the lowest seeds in each range of rates, whatever they show."""
    table = table.sort_values(["seed", WIDTH], ascending=[True, False]).drop_duplicates(
        ["seed", ATTENTION_RATE]
    )
    columns = [each.head(seeds) for _, each in table.groupby(answers.rate_ranges(table))]
    rows = views * max(map(len, columns))
    figure.set_figheight(0.7 + 1.1 * rows / max(len(columns), 3) * figure.get_figwidth())
    grid = figure.add_gridspec(rows, len(columns))
    for column, examples in enumerate(columns):
        for row, (_, run) in enumerate(examples.iterrows()):
            axes = [figure.add_subplot(grid[views * row + view, column]) for view in range(views)]
            axes[0].set_title(_name(run), fontsize=8)
            yield axes, run


def _lowest_seeds(runs: mi.Runs, count: int, seeds: str) -> str:
    return (
        f"It has {count} of the {len(runs):,} runs: the lowest {seeds} in each range of attention "
        f"rates, solved or not, at the greatest width. {setting(runs)}"
    )


def _name(run: pd.Series[Any]) -> str:
    return f"rate {run[ATTENTION_RATE]:.2g}, seed {run['seed']}\nwidth {run[WIDTH]}"
