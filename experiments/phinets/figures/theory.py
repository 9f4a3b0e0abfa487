"""The reduced flows, in both forms, and the matrix flow from random starts."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

import mechinterp as mi
from mechinterp.evidence import finished, measured, titled

from ..claims.theory import NOISE, PAPERS_SINKS, SETTLED, settled
from ..matrices import MODEL, MODELS
from ..reduced import FORMS, GAMMA, PSI, Flow, saddle_nodes
from ..settings import DECAY

_NAMES = {
    "exact": "E: exact",
    "printed": "P: one factor γ fewer",
    "simsiam": "SimSiam",
    "identity": "g = I",
}
_BLUE, _RED = mi.plot.PALETTE[:2]


def _noise(runs: mi.Runs) -> float:
    return float(finished(runs)[NOISE].iloc[0])


def _facts(runs: mi.Runs) -> str:
    return f"Here σ² = {_noise(runs):g}, ψ is an eigenvalue of h, and γ one of g"


def _equilibria(ax: Axes, flow: Flow) -> None:
    for each in sorted(flow.equilibria(), key=lambda each: each.is_sink):
        face, label = ("black", "sink") if each.is_sink else ("white", "saddle")
        ax.plot(
            each.psi,
            each.gamma,
            "o",
            color="black",
            markerfacecolor=face,
            ms=5,
            label=label,
            zorder=4,
        )


@titled("Phase portraits of one mode", 0.58, _facts)
def phase_portraits(runs: mi.Runs, figure: Figure) -> None:
    """A column is a weight decay ρ. The sink at the origin is collapse. E is the exact flow of the
    linear model. P is the paper's as we recall it, which we could not check.
    """
    grid = figure.subplots(2, len(PAPERS_SINKS), sharex=True, sharey="col")
    for axes, form in zip(grid, FORMS, strict=True):
        for ax, decay in zip(axes, PAPERS_SINKS, strict=True):
            flow, reach = Flow(form, decay, _noise(runs)), 6 if decay < 1e-3 else 2.5
            psi, gamma = np.meshgrid(np.linspace(-0.3, 0.6, 302), np.linspace(-reach, reach, 300))
            rates = flow.rates(psi, gamma)
            ax.streamplot(
                psi, gamma, *rates, color="0.75", density=0.55, linewidth=0.5, arrowsize=0.6
            )
            # The line ψ = 0 is factored out, since a contour loses it where another runs close by.
            ax.axvline(0, color=_BLUE, linewidth=1)
            for rate, colour, line, name in zip(
                (rates[0] / psi, rates[1]), (_BLUE, _RED), ("-", "--"), "ψγ", strict=True
            ):
                ax.contour(psi, gamma, rate, [0], colors=colour, linewidths=1, linestyles=line)
                ax.plot([], [], line, color=colour, label=f"d{name}/dt = 0")
            _equilibria(ax, flow)
            ax.set(title=f"ρ = {decay:g}", xlabel="ψ" if form == FORMS[-1] else "")
        axes[0].set_ylabel(f"{_NAMES[form]}\nγ")
    mi.plot.legend_below(figure, *grid.flat)


@titled(
    "Which starts collapse, of 1,600. SimSiam has no γ, so its rows are one phase line",
    0.75,
    _facts,
)
def basins(runs: mi.Runs, figure: Figure) -> None:
    """A column is a weight decay ρ, with its count of starts that collapse. Forms E and P are those
    of the phase portraits.
    """
    forms = (*FORMS, "simsiam")
    tables = [
        measured(runs, f"collapses_{form}").sort_values(DECAY, ascending=False) for form in forms
    ]
    grid = figure.subplots(len(forms), len(tables[0]), sharex=True, sharey=True, squeeze=False)
    for axes, form, table in zip(grid, forms, tables, strict=True):
        for ax, decay, collapses in zip(
            axes, table[DECAY], table[f"collapses_{form}"], strict=True
        ):
            ax.pcolormesh(
                PSI,
                GAMMA,
                collapses,
                cmap=ListedColormap(["#BFE3F7", "#F3C9A8"]),
                vmin=0,
                vmax=1,
                rasterized=True,
            )
            _equilibria(ax, Flow(form, decay, _noise(runs)))
            ax.set(
                title=f"ρ = {decay:g}: {collapses.sum():,}",
                xlim=(-0.5, 0.5),
                ylim=(-2, 2),
                xlabel="ψ",
                ylabel=f"{_NAMES[form]}\nγ",
            )
            ax.label_outer()
    for colour, label in (("#F3C9A8", "collapses"), ("#BFE3F7", "survives")):
        grid[0, 0].plot([], [], "s", color=colour, label=label)
    mi.plot.legend_below(figure, *grid.flat)


@titled("Equilibria against the weight decay", 0.36, _facts)
def bifurcations(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a model. A sink at a positive ψ is a mode that survives, and the saddle beside it
    bounds the starts that reach it.
    """
    axes, decays = figure.subplots(1, len(_NAMES), sharey=True), np.geomspace(1e-5, 0.4, 200)
    noise = _noise(runs)
    for ax, (form, name) in zip(axes, _NAMES.items(), strict=True):
        found = np.array(
            [
                (decay, each.psi, each.is_sink)
                for decay in decays
                for each in Flow(form, decay, noise).equilibria()
            ]
        )
        for is_sink, colour, size, label in ((False, _RED, 1, "saddle"), (True, _BLUE, 4, "sink")):
            ax.scatter(*found[found[:, 2] == is_sink, :2].T, s=size, color=colour, label=label)
        for decay in saddle_nodes(form, _noise(runs)):
            ax.axvline(decay, color="grey", linestyle=":", linewidth=0.8, label="saddle-node")
        ax.set(xscale="log", xlabel="ρ", title=name)
    axes[0].set_ylabel("ψ")
    mi.plot.legend_below(figure, *axes)


@titled(
    "Linear networks from random matrices",
    0.45,
    lambda runs: (
        f"It has the {len(settled(runs)):,} of {len(runs):,} runs that are as long as {SETTLED}/ρ"
    ),
)
def surviving_modes(runs: mi.Runs, figure: Figure) -> None:
    """A line is a model. A mode survives if its eigenvalue does not fall to 0."""
    ax = figure.subplots()
    for marker, (model, rows, colour) in zip(
        "os^", mi.plot.coloured(settled(runs), MODEL), strict=False
    ):
        mi.plot.band(
            ax,
            rows,
            DECAY,
            "modes_alive",
            bounds=(0, 1),
            color=colour,
            marker=marker,
            label=MODELS[model],
        )
    ax.set(xscale="log", xlabel="weight decay ρ", ylabel="share of modes that survive")
    mi.plot.legend_below(figure, ax, title="Means, with 95% intervals over seeds")
