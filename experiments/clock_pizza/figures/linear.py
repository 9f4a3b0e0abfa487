"""The five MLPs: figures 14 and 24 to 26 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp.evidence import finished, having, measured

from ..selection import CIRCULARITY, IRRELEVANCE, SYMMETRICITY
from .frame import bare_circle, first_seed, first_seed_rule, metric_panel, setting, titled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@titled("The metrics of the five MLPs", aspect=0.42)
def by_model(runs: mi.Runs, figure: Figure) -> None:
    """A dot is a run, moved a little sideways, and a bar is a model's median. A Pizza has a
    gradient symmetricity above the dashed line (left) and a distance irrelevance below it (middle).
    An embedding above the line on the right counts as circular.
    """
    table, axes = finished(runs), figure.subplots(1, 3)
    for ax, metric in zip(axes, (SYMMETRICITY, IRRELEVANCE, CIRCULARITY), strict=True):
        metric_panel(ax, table, metric, x="variant")
        ax.tick_params(axis="x", labelrotation=90)
        ax.margins(x=0.1)
        ax.set_xlabel("model")
    mi.plot.legend_below(figure, *axes)


@titled("Model beta: the circles of its embedding and of its unembedding", aspect=0.6)
def matching_circles(runs: mi.Runs, figure: Figure) -> str:
    """A column is one of the embedding's largest circles, of frequency k. A dot is a token in that
    frequency's plane, in the embedding (above) or the unembedding (below).
    """
    run = _beta(runs, "circle_points", "unembedding_points")
    axes = figure.subplots(2, len(run["unembedding_points"]), squeeze=False)
    for rank, (upper, lower) in enumerate(axes.T):
        bare_circle(upper, run["circle_points"][rank], "embedding plane", "")
        bare_circle(lower, run["unembedding_points"][rank], "unembedding plane", "")
        upper.set_title(f"k = {run['frequencies'][rank]}")
    return _which(runs, run)


@titled("Model beta: the first layer's live units, in the planes of its largest circles", 0.42)
def unit_weights(runs: mi.Runs, figure: Figure) -> str:
    """A column is a unit, and a row is the cosine or the sine of one circle. The colour is the
    weight from that direction into the unit (above), or from the unit to that direction of the
    logits, as if later ReLUs were not there (below).
    """
    run = _beta(runs, "weights_in", "weights_out")
    into = run["weights_in"]
    served = np.linalg.norm(into, axis=1).argmax(axis=0)
    phase = np.arctan2(*into[served, :, np.arange(len(served))].T)
    size = np.linalg.norm(into, axis=(0, 1))
    order = np.lexsort((phase, served, size < 0.1 * size.max(initial=0)))  # other circles' last
    names = [f"{wave} k = {k}" for k in run["frequencies"][: len(into)] for wave in ("cos", "sin")]
    axes = figure.subplots(2, sharex=True)
    for ax, (column, name) in zip(
        axes, (("weights_in", "weight in"), ("weights_out", "weight out")), strict=True
    ):
        weights = run[column].reshape(len(names), -1)[:, order]
        reach = np.abs(weights).max(initial=1e-9)
        image = ax.imshow(
            weights, aspect="auto", cmap="RdBu_r", vmin=-reach, vmax=reach, interpolation="nearest"
        )
        ax.set_yticks(range(len(names)), names)
        figure.colorbar(image, label=name)
    axes[1].set_xlabel("unit, sorted by its strongest circle and by its phase there")
    return _which(runs, run)


@titled("Model beta: its response to the angle of its operands", 0.34)
def response(runs: mi.Runs, figure: Figure) -> str:
    """A panel is a circle of frequency k. A dot puts both operands at angle t of that circle, and
    gives the logits' coefficient on cos wc, for the class c and w = 2πk/p. The line is the best fit
    by a cosine of twice the angle.
    """
    run = _beta(runs, "response")
    axes = figure.subplots(1, len(run["response"]), squeeze=False)[0]
    for ax, values, k in zip(axes, run["response"], run["frequencies"], strict=False):
        t, fine = (
            2 * np.pi * (k * np.arange(len(values)) % len(values)) / len(values),
            np.linspace(0, 2 * np.pi, 200),
        )
        fit = 2 * np.mean(values * np.exp(-2j * t))
        ax.plot(
            fine,
            np.real(fit * np.exp(2j * fine)),
            color=mi.plot.PALETTE[1],
            label="fitted A cos(2t + φ)",
        )
        ax.scatter(t, values, s=8, zorder=3, label="the network")
        ax.set(
            xlabel="t (radians)",
            title=f"k = {k}: A = {abs(fit):.1f}, φ = {np.angle(fit):.2f}",
        )
    axes[0].set_ylabel("logits' coefficient\non cos wc")
    mi.plot.legend_below(figure, axes[0])
    return _which(runs, run)


def _which(runs: mi.Runs, run: pd.Series[Any]) -> str:
    return f"It is one run of model beta: {first_seed_rule(run)}. {setting(runs)}"


def _beta(runs: mi.Runs, *arrays: str) -> pd.Series[Any]:
    """These arrays of beta's lowest seed, and the frequencies of its circles."""
    run = first_seed(having(finished(runs), "variant", "beta")).to_dict()
    only = runs.where({"run_id": run["run_id"]})
    run |= {name: measured(only, name)[name][0] for name in arrays}
    return pd.Series(run | {"frequencies": measured(only, "circles")["frequency"].tolist()})
