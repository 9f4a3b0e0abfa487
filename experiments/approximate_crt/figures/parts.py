"""Panels and look-ups that several figures use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

import mechinterp as mi
from mechinterp.evidence import having, measured

from ..selection import setting


def counted(runs: mi.Runs, rows: pd.DataFrame, which: str = "solved runs") -> str:
    """For the caption of a figure that uses only these rows."""
    return f"It has the {which}, {rows['run_id'].nunique():,} of {len(runs):,}. {setting(runs)}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def first_run(table: pd.DataFrame) -> pd.DataFrame:
    return having(table, "run_id", table.nsmallest(1, "seed")["run_id"].iloc[0])


def stored(runs: mi.Runs, rows: pd.DataFrame, name: str) -> np.ndarray:
    """An array measured on the run that these rows belong to."""
    return np.asarray(measured(runs.where({"run_id": rows["run_id"].iloc[0]}), name)[name][0])


def neuron_row(axes: Sequence[Axes], values: np.ndarray, neuron: Mapping[Any, Any]) -> None:
    """A neuron's preactivation over a: as it is, remapped, and as a spectrum."""
    (raw, remapped, spectrum), f = axes, neuron["frequency"]
    raw.plot(values, ".-", lw=0.5)
    title = f"{neuron['kind']}, f = {f}, R² {neuron['r_squared']:.2f}"
    raw.set(xlabel="a", ylabel="preactivation", title=title)
    remapped.plot(mi.analysis.remap(values, f), ".-", lw=0.5)
    remapped.set(xlabel="place on the cycle of f", ylabel="preactivation", title="remapped")
    norms = mi.analysis.spectrum(values)[1:]
    spectrum.bar(range(1, len(norms) + 1), norms)
    spectrum.set(xlabel="frequency", ylabel="norm", title="spectrum")


def runs_and_mean(ax: Axes, table: pd.DataFrame, x: str, y: str, *, log: bool = False) -> None:
    """Every run, spread a little sideways so that equal values can be told apart."""
    spread = np.random.default_rng(0).uniform(-0.08, 0.08, len(table))
    jittered = table[x] * 2**spread if log else table[x] + spread
    is_solved = table["accuracy"] == 1
    ax.scatter(jittered[is_solved], table[y][is_solved], s=8, alpha=0.4, lw=0, label="solved run")
    if not is_solved.all():
        style: dict[str, Any] = {"s": 12, "marker": "x", "lw": 0.6, "color": mi.plot.PALETTE[1]}
        ax.scatter(jittered[~is_solved], table[y][~is_solved], label="short of 100%", **style)
    mi.plot.band(ax, table[is_solved], x, y, color="black", lw=1)
    if log:
        ax.set_xscale("log")
    label_values(ax, table[x])


def strips(ax: Axes, table: pd.DataFrame, x: str, y: str) -> None:
    """A strip of runs for each value of x, with their median and their 10% to 90%."""
    groups, rng = table.groupby(x)[y], np.random.default_rng(0)
    for place, (_, values) in enumerate(groups):
        places = place + rng.uniform(-0.2, 0.2, len(values))
        ax.scatter(places, values, s=12, color=mi.plot.PALETTE[0], alpha=0.5, lw=0, label="one run")
    low, median, high = (groups.quantile(share).to_numpy(float) for share in (0.1, 0.5, 0.9))
    ax.errorbar(
        range(len(groups)), median, np.abs([median - low, high - median]), fmt="_", ms=14,
        color="black", elinewidth=0.8, label="median, 10% to 90% of runs",
    )  # fmt: skip
    ax.set_xticks(range(len(groups)), [str(name) for name, _ in groups])
    ax.set_xlim(-0.5, max(len(groups), 1) - 0.5)
    if table[y].min() == table[y].max() == 1:  # else a share's axis would run far beyond 1
        ax.set_ylim(0, 1.05)
    ax.ticklabel_format(axis="y", useOffset=False)


def label_values(ax: Axes, values: pd.Series[Any]) -> None:
    """Ticks at the swept values, or at up to seven of them."""
    ticks = sorted(set(values))
    ticks = ticks[:: -(-len(ticks) // 7) or 1]
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
