"""The panels that the linear studies share: medians against the size of the training set."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

import mechinterp as mi
from mechinterp.evidence import finished

from ..repeats import Repeats

Panel = Callable[[Axes, Repeats], None]

SIZE_LABEL = "training examples N"
FACTOR_LABELS = {
    "inverse_singular_value": "1: $1/σ_R$",
    "test_projection": "2: rms of $x·v_R$",
    "residual_projection": "3: $|u_R·E|$",
}
_SYMBOLS = {"cutoff": "σ ≥ {:.2g}", "projection": "k = {:g}", "ridge": "λ = {:g}"}
_BLUE, _RED, _GREEN = mi.plot.PALETTE[:3]
_LOWEST_SHOWN = 1e-2  # of the lowest median test error


def _facts(runs: mi.Runs) -> str:
    return medians_over(finished(runs)["seed"].nunique())


def medians_over(seeds: int) -> str:
    return f"Lines are medians over {seeds:,} seeds, in bands from the 10th to the 90th percentile"


titled = functools.partial(mi.evidence.titled, facts=_facts)


def curve(ax: Axes, repeats: Repeats, values: np.ndarray, **style: Any) -> None:
    mi.plot.quantiles(ax, repeats.sizes, values, **style)


def median(ax: Axes, repeats: Repeats, values: np.ndarray, **style: Any) -> None:
    """Without a band, for a line among several whose bands would hide each other."""
    ax.plot(repeats.sizes, np.nanmedian(values, axis=0), **style)


def finish(ax: Axes, repeats: Repeats, label: str, *, x: str = SIZE_LABEL) -> None:
    """Log axes with the threshold marked. Zeros, which are rounding error, fall off the bottom."""
    medians = np.concatenate([line.get_ydata() for line in ax.lines])
    ax.axvline(repeats.threshold, color="grey", linestyle=":", label="interpolation threshold")
    ax.set(xlabel=x, ylabel=label, xscale="log" if repeats.sizes[-1] > 60 else "linear")
    if (medians > 0).any():
        floor = 0.0
        if "error" in label:
            floor = _LOWEST_SHOWN * np.median(repeats["test_mse"], axis=0).min()
        top = 3 * ax.dataLim.y1
        bottom = medians.min(where=medians > floor, initial=top) / 4
        ax.set(yscale="log", ylim=(min(bottom, top / 50), top))
        ax.yaxis.set_minor_formatter(ticker.NullFormatter())


def errors(ax: Axes, repeats: Repeats, x: str = SIZE_LABEL) -> None:
    curve(ax, repeats, repeats["test_mse"], color="black", label="test")
    curve(
        ax,
        repeats,
        repeats["train_mse"],
        color=_BLUE,
        linestyle="--",
        label="train (0 is off the axis)",
    )
    finish(ax, repeats, "mean squared error", x=x)


def levels(ax: Axes, repeats: Repeats, kind: str) -> None:
    """The test error at each level of an ablation or attack, and the training error if stored."""
    values, tests = repeats[f"{kind}_levels"][0].tolist(), repeats[f"{kind}_test_mse"]
    trains = repeats[f"{kind}_train_mse"] if kind in ("cutoff", "poisoned") else None
    for index, colour in enumerate(mi.plot.colours(values)):
        label = _SYMBOLS.get(kind, "α = {:g}").format(values[index])
        median(ax, repeats, tests[:, index], color=colour, label=label)
        if trains is not None:
            median(ax, repeats, trains[:, index], color=colour, linestyle="--", linewidth=0.8)
    curve(ax, repeats, repeats["test_mse"], color="black", label="unchanged", shade=0.1)
    if trains is not None:
        ax.plot([], [], "--", color="grey", linewidth=0.8, label="train (0 is off the axis)")
    finish(ax, repeats, "test error" if trains is None else "test and train error")


def no_residuals(ax: Axes, repeats: Repeats) -> None:
    curve(ax, repeats, repeats["test_mse"], color="black", label="unchanged")
    curve(
        ax,
        repeats,
        repeats["no_residuals_test_mse"],
        color=_RED,
        label="no residuals (0 is off the axis)",
    )
    finish(ax, repeats, "test error")


def terms(ax: Axes, repeats: Repeats) -> None:
    curve(ax, repeats, repeats["test_mse"], color="black", label="test error")
    variance = repeats["squared_variance_term"]
    median(ax, repeats, variance, color=_BLUE, linestyle="--", label="three-factor term, squared")
    median(
        ax,
        repeats,
        repeats["squared_bias"],
        color=_RED,
        linestyle="-.",
        label="bias, squared (0 is off the axis)",
    )
    finish(ax, repeats, "mean squared error")


def factor(ax: Axes, repeats: Repeats, name: str) -> None:
    curve(ax, repeats, repeats[name], color=_GREEN)
    finish(ax, repeats, f"factor {FACTOR_LABELS[name]}")
    if ax.get_yscale() == "log":  # the third factor's band reaches far below its median
        ax.set_ylim(bottom=min(ax.get_ylim()[0], ax.dataLim.minposy / 1.5))


def say(ax: Axes, text: str) -> None:
    """In place of a panel that has no data."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, text, ha="center", va="center", color="grey", transform=ax.transAxes)
