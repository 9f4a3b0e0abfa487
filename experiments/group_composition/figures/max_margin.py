"""Trained quadratic networks beside the exact solution."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import finished, measured, titled

from ..claims.max_margin import PURE, with_exact_margin, with_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_EXACT: dict[str, Any] = {"color": "grey", "ls": "--", "lw": 0.8}
_FLOOR = 1e-7  # of a logarithmic axis, near float32's precision


def _counted(table: pd.DataFrame) -> str:
    counts = table.groupby("group", sort=False).size()
    each = ", ".join(f"{count:,} of {name}" for name, count in counts.items())
    return f"It has {len(table):,} runs: {each}."


def _facts(runs: mi.Runs) -> str:
    return _counted(with_names(finished(runs)))


def _margin_facts(runs: mi.Runs) -> str:
    table, note = with_exact_margin(with_names(finished(runs)))
    return f"{_counted(table)} {note}"


@titled("The normalised margin against its exact maximum", aspect=0.48, facts=_margin_facts)
def margins(runs: mi.Runs, figure: Figure) -> None:
    """Left: a line is a group's median margin, as a share of the greatest possible, in a band from
    10% to 90% of seeds. Right: a point is one run's gap to that maximum at its last step.
    """
    everything = with_names(finished(runs))
    table, styles = with_exact_margin(everything)[0], _styles(everything)
    during, after = figure.subplots(1, 2)
    curves = runs.curves[["run_id", "step", "normalised_margin"]]
    for name, rows in table.groupby("group", sort=False):
        own = curves[curves["run_id"].isin(rows["run_id"])]
        ratios = own.pivot_table("normalised_margin", "run_id", "step") / rows["max_margin"].iloc[0]
        steps = ratios.columns.to_numpy(float)
        mi.plot.quantiles(during, steps / max(steps.max(), 1), ratios, ms=3, **styles[name])
    during.axhline(1, label="exact maximum", **_EXACT)
    during.set(xlabel="share of the training steps", ylabel="margin / maximum", ylim=(0, 1.03))
    during.set_title("Through training")
    _strips(after, table, 1 - table["margin_ratio"], styles)
    after.set(ylabel="1 − margin / maximum", title="What is left at the end")
    mi.plot.legend_below(figure, during)


@titled("Each neuron's irrep, and each irrep's share of the network", aspect=0.48, facts=_facts)
def irreps(runs: mi.Runs, figure: Figure) -> None:
    """Left: a point is a run, at the largest share that any of its live neurons has outside its
    main irreducible representation (irrep). Right: a point is one irrep's share of a trained
    network's norm, against its share in the network that is built to have the maximum margin.
    """
    table, shares = with_names(finished(runs)), with_names(measured(runs, "irrep_shares"))
    styles, (mixed, used) = _styles(table), figure.subplots(1, 2)
    _strips(mixed, table, 1 - table["least_purity"], styles)
    mixed.axhline(1 - PURE, color="grey", ls=":", lw=1, label="limit of the claim")
    mixed.set(ylabel="share outside its irrep", title="The most mixed live neuron")
    for name, rows in shares.groupby("group", sort=False):
        points = rows["built_share"], rows["share"].clip(lower=_FLOOR)
        used.plot(*points, ls="", ms=5, mfc="none", mew=0.7, **styles[name])
    ends = [0.7 * shares["built_share"].min(), 1]
    used.plot(ends, ends, label="equal shares", **_EXACT)
    used.set(xscale="log", yscale="log", title="Shares of the norm")
    used.set(xlabel="in the hand-built network", ylabel="in the trained network")
    mi.plot.legend_below(figure, used, mixed)


def _styles(table: pd.DataFrame) -> dict[Any, dict[str, Any]]:
    looks = zip(itertools.cycle(mi.plot.PALETTE), itertools.cycle("os^vDP<>"))
    return {
        name: {"color": colour, "marker": marker, "label": mi.plot.literal(name)}
        for name, (colour, marker) in zip(table["group"].unique(), looks, strict=False)
    }


def _strips(
    ax: Axes, table: pd.DataFrame, values: pd.Series[float], styles: dict[Any, dict[str, Any]]
) -> None:
    groups = list(values.clip(lower=_FLOOR).groupby(table["group"], sort=False))
    for place, (name, own) in enumerate(groups):
        spread = np.linspace(-0.35, 0.35, len(own) + 2)[1:-1]
        ax.plot(place + spread, own, ls="", ms=3, mew=0, **styles[name])
    ax.set_xticks(range(len(groups)), [mi.plot.literal(name) for name, _ in groups])
    ax.set(xlabel="group", yscale="log", xlim=(-0.6, len(groups) - 0.4))
