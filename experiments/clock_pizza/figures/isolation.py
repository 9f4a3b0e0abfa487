"""Isolated circles of single networks: figures 4, 5, 8, 13, 15, 16, 22 and 23 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import finished, having, measured

from ..selection import CIRCULARITY, full_attention, little_attention
from ..settings import ATTENTION_RATE
from .frame import bare_circle, most_circular, spaced, titled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ALONE = "each circle alone, and the correct logit (colour) that it gives"
_THROUGH = "one circle through training"


@titled(f"With little attention: {_ALONE}", aspect=0.72)
def pizza_circles(runs: mi.Runs, figure: Figure) -> str:
    return _isolated(runs, figure, little_attention(measured(runs, "circle_points")))


@titled(f"With full attention: {_ALONE}", aspect=0.72)
def clock_circles(runs: mi.Runs, figure: Figure) -> str:
    return _isolated(runs, figure, full_attention(measured(runs, "circle_points")))


@titled(f"Model beta: {_ALONE}", aspect=0.72)
def beta_circles(runs: mi.Runs, figure: Figure) -> str:
    return _isolated(runs, figure, having(measured(runs, "circle_points"), "variant", "beta"))


@titled(f"Model delta: {_ALONE}", aspect=0.72)
def delta_circles(runs: mi.Runs, figure: Figure) -> str:
    return _isolated(runs, figure, having(measured(runs, "circle_points"), "variant", "delta"))


@titled(f"With little attention: {_THROUGH}", aspect=0.42)
def pizza_through_training(runs: mi.Runs, figure: Figure) -> str:
    """A column is a step, headed by the whole network's accuracy. Above are the tokens on the
    circle that ends up largest. Below is the logit of the right answer with that circle alone, and
    the variance that each formula explains. Horizontal stripes mark a Pizza.
    """
    return _through_training(runs, figure, little_attention(measured(runs, "history_points")))


@titled(f"With full attention: {_THROUGH}", aspect=0.42)
def clock_through_training(runs: mi.Runs, figure: Figure) -> str:
    """A column is a step, headed by the whole network's accuracy. Above are the tokens on the
    circle that ends up largest. Below is the logit of the right answer with that circle alone, and
    the variance that each formula explains. Horizontal stripes mark a Pizza.
    """
    return _through_training(runs, figure, full_attention(measured(runs, "history_points")))


@titled("Why absolute values can double an angle", aspect=0.3)
def angle_doubling(runs: mi.Runs, figure: Figure) -> str:
    """The solid curve is a difference of absolute values, which four ReLUs can compute. The dashed
    one is the cosine of the doubled angle.
    """
    ax, t = figure.subplots(), np.linspace(0, 2 * np.pi, 400)
    ax.plot(t, np.abs(np.cos(t)) - np.abs(np.sin(t)), label="|cos t| − |sin t|")
    ax.plot(t, np.cos(2 * t), "--", label="cos 2t")
    ax.set(xlabel="t (radians)", ylabel="value")
    mi.plot.legend_below(figure, ax)
    return "It is drawn from these formulas, and uses no run"


def _isolated(runs: mi.Runs, figure: Figure, candidates: pd.DataFrame) -> str:
    run = most_circular(candidates)
    only = runs.where({"run_id": run["run_id"]})
    circles, logits = measured(only, "circles"), measured(only, "circle_logits")["circle_logits"][0]
    grid = figure.add_gridspec(3, 4)
    for rank, circle in enumerate(circles.to_dict("records")):
        half, row = divmod(rank, 3)
        left, right = (figure.add_subplot(grid[row, 2 * half + side]) for side in (0, 1))
        k, main = int(circle["frequency"]), int(circle["accompanies"])
        bare_circle(left, run["circle_points"][rank], "", "")
        left.set_axis_off()
        role = ", key" if circle["is_key"] else ""
        if main:
            role += f", twice {main}"
        left.set_title(f"k = {k}{role}", fontsize=8)
        is_companion = circle["accompanying"] > max(circle["clock"], circle["pizza"], 0)
        mi.plot.logit_map(logits[rank].astype(float), main if is_companion else k, ax=right)
        fits = f"Clock {circle['clock']:.2f}, Pizza {circle['pizza']:.2f}"
        fits = f"accompanying {circle['accompanying']:.2f}" if is_companion else fits
        right.set_title(fits, fontsize=8)
    return (
        "Each pair of panels is one frequency k of the embedding: its tokens, and the logit of the "
        "right answer with that circle alone. Horizontal stripes, a dependence on a − b, mark a "
        f"Pizza. The fits are each formula's variance explained. {_which(runs, run, candidates)}"
    )


def _through_training(runs: mi.Runs, figure: Figure, candidates: pd.DataFrame) -> str:
    run = most_circular(candidates)
    only = runs.where({"run_id": run["run_id"]})
    history, logits = (
        measured(only, "history"),
        measured(only, "history_logits")["history_logits"][0],
    )
    chosen = spaced(range(len(history)), 5)
    axes = figure.subplots(2, len(chosen), squeeze=False)
    for (upper, lower), index in zip(axes.T, chosen, strict=True):
        row = history.iloc[index]
        bare_circle(upper, run["history_points"][index], "embedding plane", "", annotate=False)
        upper.set_title(f"step {row['snapshot']:,}\nwhole network {row['whole']:.0%}", fontsize=8)
        mi.plot.logit_map(logits[index].astype(float), int(row["followed_frequency"]), ax=lower)
        lower.set_title(f"Clock {row['clock']:.2f}, Pizza {row['pizza']:.2f}", fontsize=7)
        lower.set_ylabel("" if index else lower.get_ylabel())
    return _which(runs, run, candidates)


def _which(runs: mi.Runs, run: pd.Series[float], candidates: pd.DataFrame) -> str:
    rate = f" at rate {run[ATTENTION_RATE]:.2g}" if ATTENTION_RATE in finished(runs) else ""
    return (
        f"It is seed {run['seed']}{rate}, the most circular of {len(candidates)} such runs, at "
        f"{run[CIRCULARITY]:.3f}. Only solved runs count, if there are any"
    )
