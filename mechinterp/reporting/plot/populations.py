"""Plots of populations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ...analysis.statistics import known_bounds, over_seeds
from ...errors import UsageError, unknown_name
from ...evidence.lost_runs import with_a_result
from ...sweeps.read.runs import Runs, plain
from ..style import PALETTE, colours, label, literal, new_axes, style
from .lost import held_after_stopping, note_on_axes

_MAX_GROUPS = 12


def curves(
    runs: Runs | pd.DataFrame,
    metric: str,
    by: str | None = None,
    *,
    log_x: bool = False,
    log_y: bool | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a metric over training: the median run, in a band from 10% to 90% of runs.

    Runs that diverged, failed or are unfinished are counted under the axes. A run that met `stop`
    keeps its last value, so that the later steps are not those of the slow runs alone.

    Args:
        runs: `Runs`, or a table of their curves.
        metric: a column of the curves, such as "test_loss".
        by: a key or column with a line for each value, or for each of five ranges if it has over 12
            numbers. By default all runs make one line.
        log_x: put the steps on a log axis, without step 0.
        log_y: put the metric on a log axis. By default a positive loss gets one.
        legend: name the lines, and say what the band is.
    """
    frame = _columns(runs, "curves", ["step", metric, by])
    frame = frame[frame["step"] > 0] if log_x else frame
    with style():
        ax = ax or new_axes()
        groups = _groups(frame, by)
        lines = []
        for (_, rows), colour in zip(groups, colours([name for name, _ in groups]), strict=True):
            at_step = rows.groupby("step")[metric]
            low, median, high = (at_step.quantile(share) for share in (0.1, 0.5, 0.9))
            ax.fill_between(median.index, low, high, color=colour, alpha=0.2, linewidth=0)
            lines += ax.plot(
                median.index, median, color=colour, marker="o" if len(median) < 8 else ""
            )
        if log_y is None:
            log_y = metric.endswith("loss") and len(frame) > 0 and bool(frame[metric].min() > 0)
        ax.set(xlabel="step", ylabel=label(metric))
        ax.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
        if legend and lines:
            title = f"{label(by)}\n" if by else ""
            names = [literal(name) for name, _ in groups]
            ax.legend(lines, names, title=f"{title}median, 10–90% of runs")
        note_on_axes(ax, runs, metric)
    return ax


def phase(
    runs: Runs | pd.DataFrame,
    metric: str,
    x: str | None = None,
    y: str | None = None,
    *,
    legend: bool = True,
    ax: Axes | None = None,
    bounds: tuple[float, float] | None = None,
) -> Axes:
    """Draw the final value of a metric against one swept key, or two.

    Each run is a dot, with the mean and its 95% interval over seeds (in up to ten ranges of `x`, if
    that has many values). Runs that diverged, failed or are unfinished are counted under the axes.

    Args:
        runs: `Runs`, or their table.
        metric: a column of the table, such as "test_accuracy".
        x: the key along the horizontal axis. By default the only swept key besides `y`.
        y: a second key, for a phase diagram over both that is coloured by the mean.
        legend: say what the dots and the bars are.
        bounds: the metric's least and greatest possible value, as in `over_seeds`. A column like
            `test_accuracy` has (0, 1) by default.
    """
    if x is None:
        swept = [key for key in runs.swept if key != y] if isinstance(runs, Runs) else []
        if len(swept) != 1:
            raise UsageError(f"Name the key for the horizontal axis with x=. Swept keys: {swept}.")
        x = swept[0]
    frame = _columns(runs, "table", ["seed", metric, x, y])
    frame = _with_text_axes(frame, [key for key in (x, y) if key])
    with style():
        ax = ax or new_axes()
        if y:
            means = frame.groupby([x, y])[metric].mean().reset_index()
            size = float(np.clip(6000 / max(len(means), 1), 8, 250))
            cells = ax.scatter(means[x], means[y], c=means[metric], s=size, marker="s")
            ax.figure.colorbar(cells, ax=ax, label=f"{label(metric)}, mean over seeds")
            ax.margins(0.1)
        else:
            bounds = known_bounds(metric, frame[metric]) if bounds is None else bounds
            _dots_and_means(ax, frame, x, metric, bounds)
            if legend:
                ax.legend()
        ax.set(xlabel=label(x), ylabel=label(y or metric))
        for key, set_scale in ((x, ax.set_xscale), (y, ax.set_yscale)):
            if key and _spans_decades(frame[key]):
                set_scale("log")
        note_on_axes(ax, runs, metric)
    return ax


def _columns(runs: Runs | pd.DataFrame, table: str, names: Sequence[str | None]) -> pd.DataFrame:
    """These columns, in the rows that have a finite value of the metric (the second name)."""
    if table == "curves":
        frame = held_after_stopping(runs.curves if isinstance(runs, Runs) else runs)
    else:
        frame = with_a_result(plain(runs).table if isinstance(runs, Runs) else runs, str(names[1]))
    wanted = list(dict.fromkeys(name for name in names if name))
    for name in wanted:
        if name not in frame and isinstance(runs, Runs) and name in runs.config:
            frame = frame.assign(**{name: [runs.config[name]] * len(frame)})
        elif name not in frame:
            raise unknown_name("column", name, frame.columns)
    return frame.loc[np.isfinite(frame[str(names[1])].astype(float)), wanted]


def _with_text_axes(frame: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    return frame.assign(**{k: frame[k].map(literal) for k in keys if not _is_number(frame[k])})


def _is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _spans_decades(column: pd.Series) -> bool:
    if not _is_number(column) or column.nunique() < 2 or column.min() <= 0:
        return False
    # Uniform samples from near zero also span decades, but their median is in the linear middle.
    values = column.drop_duplicates()
    return bool(values.max() >= 10 * values.min() and values.median() < 0.3 * values.max())


def _groups(frame: pd.DataFrame, by: str | None) -> list[tuple[Any, pd.DataFrame]]:
    if by is None:
        return [("all runs", frame)]
    if _is_number(frame[by]) and frame[by].nunique() > _MAX_GROUPS:
        parts = [rows for _, rows in frame.groupby(pd.qcut(frame[by], 5, duplicates="drop"))]
        return [(f"{rows[by].min():.2g} to {rows[by].max():.2g}", rows) for rows in parts]
    groups: Any = frame.groupby(by, dropna=False)
    return [(name.item() if isinstance(name, np.generic) else name, rows) for name, rows in groups]


def _dots_and_means(
    ax: Axes, frame: pd.DataFrame, x: str, metric: str, bounds: tuple[float, float] | None
) -> None:
    numeric = _is_number(frame[x])
    size = 16 if len(frame) < 300 else 5
    ax.scatter(frame[x], frame[metric], s=size, color=PALETTE[0], alpha=0.5, lw=0, label="one run")
    many = numeric and frame[x].nunique() > _MAX_GROUPS
    ranges = int(np.clip(len(frame.drop_duplicates(["seed", x])) // 5, 1, 10))
    bins = pd.qcut(frame[x], ranges, duplicates="drop") if many else frame[x]
    groups = [rows for _, rows in frame.groupby(bins, observed=True)]
    means = [over_seeds(rows[metric], rows["seed"], bounds=bounds) for rows in groups]
    ax.errorbar(
        [rows[x].mean() if numeric else rows[x].iloc[0] for rows in groups],
        [mean.value for mean in means],
        [[mean.value - mean.low for mean in means], [mean.high - mean.value for mean in means]],
        color="black", marker="_", linestyle="-" if numeric else "", linewidth=1,
        ecolor="#999999", elinewidth=0.8, capsize=2, label="mean, 95% interval over seeds",
    )  # fmt: skip
