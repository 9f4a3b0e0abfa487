"""A cohort by day: the paper's figures 1 to 4, the baselines, and the counts that confound them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import mechinterp as mi
from mechinterp.evidence import NoDataError

from ..by_day import MEASURES, ByDay
from ..measures.days import SHARES

_MOST_PICTURED = 6
_MOST_NAMED = 12
_EQUAL = "at equal counts"
_SPREAD = "Medians, and 10% to 90% of draws"

Draw = Callable[[mi.Runs, "Figure"], str | None]


def _facts(runs: mi.Runs) -> str:
    by_day = ByDay(runs)
    used = by_day.sessions[by_day.sessions["problem"] == ""]
    return (
        f"It has {len(used)} of {len(by_day.sessions)} sessions, from {used['subject'].nunique()} "
        f"subjects, and {by_day.seeds} draws of each"
    )


def titled(title: str, aspect: float) -> Callable[[Draw], Draw]:
    """A simulation says so in the picture itself, which may be seen without its caption."""

    def heading(runs: mi.Runs) -> str:
        return title if runs.config.get("data.path") else f"SIMULATED cohort. {title}"

    return mi.evidence.titled(heading, aspect, _facts)


def _by_subject(ax: Axes, by_day: ByDay, table: pd.DataFrame, metric: str, label: str) -> None:
    """A line for each subject, in the same colour in every panel."""
    subjects = sorted(set(by_day.sessions["subject"]))
    for subject, colour in zip(subjects, mi.plot.colours(subjects), strict=True):
        rows = table[table["subject"] == subject].assign(draw=lambda own: own.get("seed", 0))
        if not (values := rows.pivot_table(metric, "draw", "day")).empty:
            name = (
                mi.plot.literal(subject[:30]).lstrip("_") if len(subjects) <= _MOST_NAMED else None
            )
            mi.plot.quantiles(
                ax, values.columns, values, color=colour, marker=".", shade=0.1, label=name
            )
    if not ax.lines:
        ax.text(0.5, 0.5, "not in these data", ha="center", color="grey", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
    else:
        ax.set_xlim(by_day.sessions["day"].min() - 0.5, by_day.sessions["day"].max() + 0.5)
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
        if pd.notna(start := by_day.settings["analysis.from_day"]):
            ax.axvline(start, color="grey", linestyle=":", label="trends begin")
    ax.set(xlabel="day", ylabel=label)


def _panels(figure: Figure, by_day: ByDay, panels: list[tuple[pd.DataFrame, str, str]]) -> Any:
    axes = figure.subplots(2, 3).ravel()
    for ax, panel in zip(axes, panels, strict=False):
        _by_subject(ax, by_day, *panel)
    mi.plot.legend_below(figure, *axes, title=_SPREAD)
    return axes


@titled("Behaviour and decoding", 0.62)
def behavior_and_decoding(runs: mi.Runs, figure: Figure) -> None:
    """A line is a subject. On the left is its behaviour, and to the right how well a linear decoder
    reads the class from its neurons. The second row has the probes, and the first class alone.
    """
    by_day = ByDay(runs)
    observed, matched = by_day.draws("observed"), by_day.draws("matched")
    panels = [
        (by_day.sessions, "behavior", "behaviour: share correct"),
        (observed, "decoding", "LDA accuracy, all neurons"),
        (matched, "decoding", f"LDA accuracy\n{_EQUAL}"),
        (by_day.sessions, "probe_behavior", "behaviour on probes"),
        (matched, "first_accuracy", f"LDA on the first class\n{_EQUAL}"),
        (matched, "probe_accuracy", f"LDA on probes\n{_EQUAL}"),
    ]
    for ax in _panels(figure, by_day, panels):
        ax.set_ylim(min(0.45, ax.dataLim.y0 - 0.03), 1.02)


@titled("Similarity of trials, and the Fisher discriminant", 0.62)
def similarity(runs: mi.Runs, figure: Figure) -> None:
    """A line is a subject. A lower similarity across classes, and a higher Fisher discriminant,
    mean a better separation. The top row depends on the number of neurons, which the second holds
    equal.
    """
    by_day = ByDay(runs)
    observed, matched, means = (
        by_day.draws("observed"),
        by_day.draws("matched"),
        by_day.means("matched"),
    )
    panels = [
        (observed, "similarity", "across classes, all neurons"),
        (observed, "cosine", "mean cosine, all neurons"),
        (observed, "neurons", "neurons"),
        (matched, "similarity", f"across classes\n{_EQUAL}"),
        (matched, "fisher", f"Fisher discriminant\n{_EQUAL}"),
    ]
    ax, subjects = _panels(figure, by_day, panels)[-1], sorted(set(by_day.sessions["subject"]))
    for subject, colour in zip(subjects, mi.plot.colours(subjects), strict=True):
        values = by_day.late(means[means["subject"] == subject])["similarity"].to_numpy()
        if (third := -(-len(values) // 3)) and len(values) > 1:
            ax.plot([values[:third].mean(), values[-third:].mean()], "o-", color=colour)
    ax.set(xlim=(-0.3, 1.3), xlabel="days", ylabel=f"mean across classes\n{_EQUAL}")
    ax.set_xticks([0, 1], ["first third", "last third"])


@titled("Trials on each day's own principal components, whose axes differ from day to day", 0.6)
def principal_components(runs: mi.Runs, figure: Figure) -> None:
    """A column is a subject, on its first day and its last. A point is a trial."""
    by_day = ByDay(runs)
    if "components" not in runs.outputs:
        raise NoDataError("The components are stored with seed 0.")
    counts = by_day.means("observed")[["session", "subject", "day", "neurons"]]
    table = counts.merge(runs.measured("components"), on="session")
    subjects = sorted(set(table["subject"]))
    grid = figure.subplots(
        2, min(len(subjects), _MOST_PICTURED), sharex="col", sharey="col", squeeze=False
    )
    for column, subject in zip(grid.T, subjects, strict=False):
        sessions = [rows for _, rows in table[table["subject"] == subject].groupby("session")]
        column[1].set_visible(len(sessions) > 1)
        for ax, rows in zip(column, sessions, strict=False):
            for index, (name, marker) in enumerate(zip(by_day.classes, "o^", strict=True)):
                points, colour = (
                    rows.loc[rows["first"] == (index == 0), ["x", "y"]],
                    mi.plot.PALETTE[index],
                )
                ax.scatter(
                    "x",
                    "y",
                    7,
                    colour,
                    marker=marker,
                    data=points,
                    alpha=0.5,
                    lw=0,
                    label=f" {mi.plot.literal(name)}",
                )
                ax.scatter(*points.mean(), 70, colour, marker=marker, edgecolor="black", zorder=3)
            day, neurons = rows[["day", "neurons"]].iloc[0]
            ax.set_title(f"{mi.plot.literal(subject[:20])}\nday {day:g}: {neurons:g} neurons")
            ax.set(xlabel="component 1", ylabel="component 2" if subject == subjects[0] else "")
            ax.tick_params(labelbottom=True)
    shown = f" The first {_MOST_PICTURED} subjects." if len(subjects) > _MOST_PICTURED else ""
    mi.plot.legend_below(figure, *grid.flat, title=f"Large marks are the classes' centres.{shown}")


@titled("SVM margins: the mean signed distance of the closest trials", 0.62)
def margins(runs: mi.Runs, figure: Figure) -> None:
    """A line is a subject. A negative margin means that the classes overlap."""
    by_day = ByDay(runs)
    observed, matched, means = (
        by_day.draws("observed"),
        by_day.draws("matched"),
        by_day.means("matched"),
    )
    own = means.groupby("subject")["margin_5"]
    means["normalised"] = (means["margin_5"] - own.transform("mean")) / own.transform("std")
    panels = [
        *((matched, f"margin_{q}", f"closest {q}%\n{_EQUAL}") for q in SHARES),
        (means, "normalised", f"closest 5% {_EQUAL},\nz-scored over a subject's days"),
        (observed, "margin_5", "closest 5%, all neurons"),
        (observed, "held_out_margin_5", "closest 5% when held out,\nall neurons"),
    ]
    _panels(figure, by_day, panels)


@titled("Each session beside three baselines with its own numbers of neurons and trials", 0.62)
def baselines(runs: mi.Runs, figure: Figure) -> None:
    """A baseline has no link between activity and class, so it shows what chance alone gives."""
    by_day, axes = ByDay(runs), figure.subplots(2, 2, sharex=True).ravel()
    observed = by_day.means("observed")
    for ax, (metric, (label, _)) in zip(axes, MEASURES.items(), strict=True):
        for index, null in enumerate(mi.analysis.NULLS):
            if not (values := by_day.draws(null).pivot_table(metric, "seed", "session")).empty:
                low, median, high = values.quantile([0.1, 0.5, 0.9]).to_numpy()
                x = np.asarray(values.columns) + 1 + 0.25 * (index - 1)
                ax.errorbar(
                    x, median, [median - low, high - median], fmt="_", lw=0.8, ms=3, label=null
                )
        ax.plot(observed["session"] + 1, observed[metric], "k.", label="observed")
        ax.set_ylabel(label)
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    for ax in axes[2:]:
        ax.set_xlabel("session, in order of subject and day")
    mi.plot.legend_below(figure, *axes, title=_SPREAD)


ALL = [behavior_and_decoding, similarity, principal_components, margins, baselines]
