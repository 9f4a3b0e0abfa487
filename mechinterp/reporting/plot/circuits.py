"""Attention patterns, and maps of what patching does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ...errors import UsageError, require_columns
from ..style import label, literal, new_axes, style

_MOST_LABELS = 32
_EDGE = 0.18  # of a cell's height, for each end of its interval


def attention(
    pattern: ArrayLike, tokens: Sequence[Any] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw one head's attention pattern on one example.

    Colour goes with the square root, so that spread-out attention shows.

    Args:
        pattern: the weights, as [query, key].
        tokens: a label for each position. By default positions are only numbered.
    """
    values = np.asarray(pattern, float)
    if values.ndim != 2:
        raise UsageError(
            f"attention takes a pattern [query, key]; got shape {values.shape}. Choose an example "
            "and a head, as in pattern[0, 2]."
        )
    if tokens is not None and {len(tokens)} != set(values.shape):
        raise UsageError(f"There are {len(tokens)} tokens for a pattern of shape {values.shape}.")
    with style():
        ax = ax or new_axes()
        image = ax.imshow(values, "Blues", norm=PowerNorm(0.5, 0, 1), interpolation="nearest")
        beside = ax.inset_axes((1.04, 0, 0.05, 1))
        ax.figure.colorbar(image, cax=beside, label="attention", ticks=[0, 0.1, 0.5, 1])
        ax.locator_params(nbins=5, integer=True)
        if tokens is not None:
            places, names = _thinned(
                [f"{i}: {literal(x)}" for i, x in enumerate(np.asarray(tokens).tolist())]
            )
            ax.set_xticks(places, names, rotation=90, fontsize=6)
            ax.set_yticks(places, names, fontsize=6)
        named = "" if tokens is None else " (position: token)"
        ax.set(xlabel=f"key{named}", ylabel=f"query{named}")
    return ax


def patching_map(
    table: pd.DataFrame,
    x: str | Sequence[str] = "position",
    y: str | Sequence[str] | None = None,
    column: str | None = None,
    *,
    name: str = "effect",
    ax: Axes | None = None,
) -> Axes:
    """Draw a table of `mechinterp.circuits` as a map, with a cell for each row.

    Args:
        table: one network's, or a population's from `by_role`. Then the lower and upper edges of a
            cell have the colours of its 95% interval, and each role says how many seeds have it.
            They are grey where one seed gives no interval.
        x: the column along the horizontal axis, or several.
        y: the column down the vertical axis, or several. By default the layer, with the role or
            head; or else the site.
        column: what the colour shows. By default `effect` if the table has it, else `value`.
        name: the colour bar's label.
    """
    across = [x] if isinstance(x, str) else list(x)
    usual = [key for key in ("layer", "role", "head") if key in table and key not in across]
    down = (usual[:2] or ["site"]) if y is None else [y] if isinstance(y, str) else list(y)
    column = column or ("effect" if "effect" in table else "value")
    require_columns(table, *across, *down, column)
    table = table.dropna(subset=[*across, *down])
    if table.empty or table.duplicated([*across, *down]).any():
        raise UsageError(
            f"A map needs one row for each {', '.join([*down, *across])}. Choose one site and "
            "step, and one run; or sum up the runs with mechinterp.circuits.by_role."
        )
    has_interval = column == "value" and {"low", "high"} <= set(table)
    bands = ["high", column, "low"] if has_interval else [column]
    cells = [table.pivot(index=down, columns=across, values=band) for band in bands]
    values = np.stack([each.to_numpy(float) for each in cells], axis=1)
    rows, _, columns = values.shape
    tops = np.arange(rows)[:, None] + ([0, _EDGE, 1 - _EDGE] if has_interval else [0])
    reach = float(np.abs(values).max(where=np.isfinite(values), initial=0)) or 1.0
    with style():
        ax = ax or new_axes()
        image = ax.pcolormesh(
            np.arange(columns + 1) - 0.5,
            np.append(tops, rows) - 0.5,
            values.reshape(-1, columns).clip(-reach, reach),  # an unbounded interval
            cmap=colormaps["RdBu_r"].with_extremes(bad="lightgrey"),
            vmin=-reach,
            vmax=reach,
        )
        ax.hlines(np.arange(1, rows) - 0.5, -0.5, columns - 0.5, color="white", lw=2)
        edges = "\nat a cell's edges, its 95% interval" if has_interval else ""
        ax.figure.colorbar(image, ax=ax, label=literal(name) + edges, ticks=MaxNLocator(5))
        names = _names(cells[0].index)
        if "prevalence" in table and "role" in down:
            shares = table.groupby(down)["prevalence"].max()[cells[0].index]
            names = [f"{a}\n({b:.0%} of seeds)" for a, b in zip(names, shares, strict=True)]
        ax.set_yticks(*_thinned(names))
        places, names = _thinned(_names(cells[0].columns), _MOST_LABELS // 2)
        ax.set_xticks(places, names, rotation=90 if max(map(len, names)) > 4 else 0)
        ax.set(ylim=(rows - 0.5, -0.5), xlabel=_title(across), ylabel=_title(down))
    return ax


def _names(index: pd.Index) -> list[str]:
    rows = index.to_frame().itertuples(index=False)
    return [", ".join(literal(value) for value in row) for row in rows]


def _title(keys: Sequence[str]) -> str:
    return ", ".join(map(label, keys))


def _thinned(names: list[str], most: int = _MOST_LABELS) -> tuple[range, list[str]]:
    every = -(-len(names) // most)
    return range(0, len(names), every), names[::every]
