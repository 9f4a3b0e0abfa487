"""Histograms of learned frequencies: figure 7 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import mechinterp as mi

from ..claims.frequencies import CONTROLS, pair_ratio
from ..co_occurrence import presence
from ..selection import setting, solved, titled
from ..task import MODULUS
from .parts import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@titled("How often each frequency is learned, and by how many neurons", aspect=0.55)
def marginals(runs: mi.Runs, figure: Figure) -> str:
    """A column is a modulus. Above, a bar is the share of runs that have a cluster at that
    frequency. Below, it is the mean size of those clusters. Whiskers are 95% intervals over seeds.
    """
    groups = _by_modulus(runs)
    axes = figure.subplots(2, len(groups), sharex="col", sharey="row", squeeze=False)
    for (upper, lower), (n, table) in zip(axes.T, groups.items(), strict=True):
        present = presence(table, n)
        exact = [f for f in range(1, n) if np.gcd(f, n) > 1]
        _bars(upper, _rates(present), exact, "shares a factor with n")
        sizes = {
            f: mi.analysis.over_seeds(rows["neurons"], rows["seed"])
            for f, rows in table.groupby("frequency")
        }
        _bars(lower, sizes, exact, "shares a factor with n")
        upper.set_title(f"n = {n}")
        lower.set(xlabel="frequency", ylim=(0, 1.1 * table["neurons"].max()))
    axes[0, 0].set_ylabel("share of runs")
    axes[1, 0].set_ylabel("neurons in its cluster")
    mi.plot.legend_below(figure, *axes[0])
    return _counted(runs, groups)


@titled("Given that one frequency is learned, how often is each other one?", aspect=0.55)
def conditionals(runs: mi.Runs, figure: Figure) -> str:
    """A panel takes the runs that have a cluster at the given frequency. A bar is the share of them
    that also have one at another, with a 95% interval over seeds.
    """
    groups = _by_modulus(runs)
    axes = figure.subplots(2, len(groups), sharex="col", sharey=True, squeeze=False)
    counts = []
    for column, (n, table) in zip(axes.T, groups.items(), strict=True):
        present = presence(table, n)
        for ax, given in zip(column, (min(7, n // 2), min(2, n // 2)), strict=True):
            rows = present[present[given] == 1].drop(columns=given)
            related = [
                f for f in range(1, n) if (2 * f - given) % n == 0 or (2 * f + given) % n == 0
            ]
            _bars(ax, _rates(rows), [*related, 2 * given % n, -2 * given % n], "its double or half")
            ax.set_title(f"n = {n}, given {given}")
            counts.append(f"{len(rows):,} with frequency {given} at n = {n}")
        column[1].set_xlabel("frequency")
    for ax in axes[:, 0]:
        ax.set_ylabel("share of those runs")
    mi.plot.legend_below(figure, *axes.ravel())
    return f"Of the solved runs, it has {listed(counts)}. {setting(runs)}"


@titled("Are a frequency and its multiple learned together?", aspect=0.36)
def multiples(runs: mi.Runs, figure: Figure) -> str:
    """A point is how often a network has both a frequency f and its multiple kf, over how often it
    would by chance, with a 95% interval over seeds. Below the dashed line, such pairs are avoided.
    """
    ax, groups = figure.subplots(), _by_modulus(runs)
    for index, (n, table) in enumerate(groups.items()):
        present, multiples = presence(table, n), np.array([2, *CONTROLS])
        value, low, _, _ = np.transpose([pair_ratio(present, n, k) for k in multiples])
        ax.errorbar(
            multiples + 0.1 * index, value, value - low, fmt="o", capsize=2, label=f"n = {n}"
        )
    ax.axhline(1, color="grey", ls="--", lw=0.8, label="chance")
    ax.set(xlabel="multiple k", ylabel="pairs {f, kf}, found over expected", xticks=[2, *CONTROLS])
    mi.plot.legend_below(figure, ax)
    return _counted(runs, groups)


def _by_modulus(runs: mi.Runs) -> dict[int, pd.DataFrame]:
    table, _ = solved(runs, "cluster_sizes")
    return {n: rows for n, rows, _ in mi.plot.coloured(table, MODULUS)[:3]}


def _counted(runs: mi.Runs, groups: dict[int, pd.DataFrame]) -> str:
    counts = [f"{rows['run_id'].nunique():,} at n = {n}" for n, rows in groups.items()]
    return f"Of {len(runs):,} runs, it has those that are solved: {listed(counts)}. {setting(runs)}"


def _rates(present: pd.DataFrame) -> dict[Any, mi.analysis.Estimate]:
    seeds = present.index.get_level_values("seed")
    return {f: mi.analysis.share_over_seeds(present[f], seeds) for f in present}


def _bars(
    ax: Axes, estimates: dict[Any, mi.analysis.Estimate], marked: list[Any], name: str
) -> None:
    for is_marked, colour in zip((False, True), mi.plot.PALETTE, strict=False):
        if chosen := {f: each for f, each in estimates.items() if (f in marked) == is_marked}:
            value, low, high, _ = np.transpose(list(chosen.values()))
            errors = np.clip([value - low, high - value], 0, None)
            label = name if is_marked else "other frequencies"
            ax.bar(
                list(chosen), value, yerr=errors, color=colour, label=label, error_kw={"lw": 0.6}
            )
