"""From Pizza to Clock, beside the authors' own runs: figure 7 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished, having, required

from .. import answers, boundaries
from ..selection import IRRELEVANCE, SYMMETRICITY, circular, pizza_labels, solved
from ..settings import ATTENTION_RATE, WIDTH
from .frame import GUIDE, THRESHOLDS, titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_NAMES = {SYMMETRICITY: "gradient symmetricity", IRRELEVANCE: "distance irrelevance"}
_AUTHORS = "#8a8a8a"


@titled("From Pizza to Clock: the two metrics against the attention rate", 0.45)
def transition(runs: mi.Runs, figure: Figure) -> str:
    """Each dot is a network. A Pizza has a gradient symmetricity above the dashed line (a), and a
    distance irrelevance below it (b). Above each panel is the boundary: the attention rate at which
    a solved network is as likely as not to be a Pizza by that metric. Grey is the authors' solved
    runs, at p = 59 and width 128.
    """
    table = finished(runs)
    counts = table[WIDTH].value_counts().sort_index(ascending=False)
    table = having(table, WIDTH, width := counts.idxmax())
    kept = solved(table)
    round_ones, (blue, red) = circular(kept), mi.plot.PALETTE[:2]
    groups = [
        ("circular", round_ones, {"color": blue}),
        ("non-circular", kept.drop(round_ones.index), {"facecolors": "none", "edgecolors": blue}),
        ("not solved", table.drop(kept.index), {"color": red, "marker": "x"}),
    ]
    axes = figure.subplots(1, 2)
    for ax, letter, (metric, name) in zip(axes, "ab", _NAMES.items(), strict=True):
        low, median, high = boundaries.AUTHORS_BY_TENTH[metric]
        rates = np.linspace(0.05, 0.95, 10)
        ax.fill_between(rates, low, high, color=_AUTHORS, alpha=0.22, lw=0)
        ax.plot(rates, median, color=_AUTHORS, label="authors' runs: median, 10% to 90%")
        for label, rows, style in groups:
            if len(rows):
                points = rows[ATTENTION_RATE], rows[metric]
                ax.scatter(*points, s=16, lw=0.8, zorder=3, label=f"ours, {label}", **style)
        ax.axhline(THRESHOLDS[metric], **GUIDE, label="the paper's threshold")
        ax.plot(
            boundaries.AUTHORS_SOLVED_AT_128[metric],
            1.13,
            "v",
            color=_AUTHORS,
            label="the authors' boundary",
        )
        if kept[ATTENTION_RATE].nunique() > 1:
            _estimate(ax, boundaries.position(kept, metric), 1.07, upright=False)
        bottom = min(0, table[metric].min())
        ax.set(xlabel="attention rate", ylabel=name, xlim=(-0.03, 1.03), ylim=(bottom, 1.17))
        ax.spines["left"].set_bounds(bottom, 1)
        ax.set_title(letter, loc="left", weight="bold")
    mi.plot.legend_below(figure, *axes)
    return (
        f"Ours are the {len(table):,} runs at p = {table['task.modulus'].max()} and width {width}, "
        f"of which {len(kept):,} are solved and {len(round_ones):,} of those circular"
    )


@titled("The boundary between Pizza and Clock, against the width", 0.45)
def phase_diagram(runs: mi.Runs, figure: Figure) -> str:
    """Each dot is a solved network, labelled by gradient symmetricity (a) or by distance
    irrelevance (b), and moved a little sideways. An arrow marks an interval that leaves the range
    of rates. The authors' line is fitted to their circular runs.
    """
    table = required(solved(finished(runs)), "No run solved the task.")
    jittered = table[WIDTH] * 2 ** np.random.default_rng(0).uniform(-0.2, 0.2, len(table))
    room = 1.25 if table[WIDTH].nunique() > 1 else 2  # or the jitter would pass for widths
    ends = np.array([table[WIDTH].min() / room, table[WIDTH].max() * room])
    ticks = [2**n for n in range(2, 13) if ends[0] <= 2**n <= ends[1]] or [table[WIDTH].min()]
    axes = figure.subplots(1, 2, sharey=True)
    for ax, letter, (metric, name) in zip(axes, "ab", _NAMES.items(), strict=True):
        is_pizza = pizza_labels(table)[metric]
        for label, rows, colour, marker in (
            ("Pizza", is_pizza, mi.plot.PALETTE[4], "o"),
            ("Clock", ~is_pizza, mi.plot.PALETTE[5], "^"),
        ):
            points = jittered[rows], table.loc[rows, ATTENTION_RATE]
            ax.scatter(*points, s=12, lw=0, color=colour, marker=marker, label=label)
        start, slope = boundaries.AUTHORS_LINE[metric]
        line = start + slope * np.log2(ends / boundaries.BASE_WIDTH)
        ax.plot(ends, line, color=_AUTHORS, label="the authors' boundary")
        for width in answers.main_widths(table):
            _estimate(ax, boundaries.position(having(table, WIDTH, width), metric), width)
        ax.set(xscale="log", xlabel="width", ylim=(-0.04, 1.04))
        ax.set_xticks(ticks, map(str, ticks))
        ax.set_xticks([], minor=True)
        ax.set_title(letter, loc="left", weight="bold")
        ax.set_title(f"by {name}")
    axes[0].set_ylabel("attention rate")
    mi.plot.legend_below(figure, *axes)
    modulus = table["task.modulus"].max()
    return f"It has the {len(table):,} solved runs, of {len(runs):,} at p = {modulus}"


def _estimate(ax: Axes, found: mi.analysis.Estimate, at: float, *, upright: bool = True) -> None:
    """A boundary with its interval, which ends in an arrow where it leaves the range of rates."""

    def draw(rates: list[float], style: str, **more: object) -> None:
        xy = ([at] * len(rates), np.clip(rates, 0, 1))
        ax.plot(*xy[:: 1 if upright else -1], style, color="black", ms=4.5, zorder=4, **more)  # type: ignore[arg-type]

    draw([found.low, found.high], "-", lw=1.2)
    for is_beyond, end, arrows in ((found.low < 0, 0, "<v"), (found.high > 1, 1, ">^")):
        if is_beyond:
            draw([end], arrows[upright])
    if 0 <= found.value <= 1:
        draw([found.value], "D", label="our boundary, 95% interval")
