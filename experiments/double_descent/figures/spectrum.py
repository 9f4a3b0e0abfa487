"""The geometric picture, and the Marchenko-Pastur law."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

import mechinterp as mi
from mechinterp.evidence import measured

from ..claims.spectrum import COLUMNS, ROWS, gaussian
from ..measures.spectrum import COVARIANCE, EDGES, cloud, marchenko_pastur
from ..repeats import Repeats
from . import parts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_SIZES = (1, 2, 3, 8, 100)
_REACH = 12


@parts.titled("A Gaussian cloud, and the modes ±(σ²/N)·v of its first N points", 0.7)
def cloud_modes(runs: mi.Runs, figure: Figure) -> str:
    """The first panel is the whole distribution, and each other one is a sample of N points. A
    coloured line is a singular direction, which reaches as far each way as the variance along it.
    Above each panel is the smallest variance that is not zero.
    """
    repeats = Repeats(runs, "cloud")
    points = cloud(int(repeats.seeds[0]))
    values, vectors = np.linalg.eigh(COVARIANCE)
    panels = [("the distribution", points, values[::-1], vectors.T[::-1])]
    for size in _SHOWN_SIZES:
        (size_index,) = np.flatnonzero(repeats.sizes == size)
        variances, directions = (
            repeats[name][0, size_index] for name in ("variances", "directions")
        )
        panels.append((f"N = {size}", points[:size], variances, directions))
    axes: Any = figure.subplots(2, 3, subplot_kw={"projection": "3d"}).ravel()
    for ax, (title, shown, variances, directions) in zip(axes, panels, strict=True):
        size, alpha = (16, 1) if len(shown) < 10 else (3, 0.25)
        ax.scatter(*shown.T, s=size, color="black", alpha=alpha, linewidth=0, label="points")
        for mode, (variance, direction) in enumerate(zip(variances, directions, strict=True)):
            end = min(variance, _REACH) * direction
            if variance:
                ax.plot(
                    *np.transpose([-end, end]),
                    color=mi.plot.PALETTE[mode],
                    lw=2,
                    label=f"mode {mode + 1}",
                )
        ax.set_title(f"{title}: smallest {variances[variances > 0].min():.3g}")
        for axis in "xyz":
            ax.set(**{f"{axis}lim": (-_REACH, _REACH), f"{axis}ticks": [-10, 0, 10]})
            getattr(ax, f"set_{axis}label")(axis, labelpad=-6)
        ax.tick_params(pad=-2, labelsize=7)
        ax.set_box_aspect((1, 1, 1), zoom=0.88)
        ax.view_init(elev=45, azim=-26)  # from where no mode is seen end on
    mi.plot.legend_below(figure, *axes)
    return (
        f"It is seed {repeats.seeds[0]}, the first of {len(repeats.seeds):,}. The lines are "
        f"cut off at a length of {_REACH}"
    )


@parts.titled("The smallest variance of the cloud's first N points", 0.4)
def cloud_smallest_variance(runs: mi.Runs, figure: Figure) -> str:
    """The solid line is the smallest non-zero variance along a singular direction of N points from
    a Gaussian in three dimensions. The dashed line is that of the distribution itself.
    """
    repeats, ax = Repeats(runs, "cloud"), figure.subplots()
    parts.curve(ax, repeats, repeats["smallest_singular_value"] ** 2 / repeats.sizes, marker=".")
    truth = np.linalg.eigvalsh(COVARIANCE)[0]
    ax.axhline(truth, color="black", linestyle="--", label="the distribution's smallest variance")
    parts.finish(ax, repeats, "$σ_R^2 / N$")
    mi.plot.legend_below(figure, ax)
    return parts.medians_over(len(repeats.seeds))


@mi.evidence.titled(
    "One training point in two dimensions: the model sees a test point x as Πx",
    0.36,
    lambda runs: "It is a sketch, and uses no run",
)
def bias_geometry(runs: mi.Runs, figure: Figure) -> None:
    """The grey line is the span of the training point, and Πx is the projection of x on it. Each
    panel has other ideal weights β*, and gives the bias (Πx − x)·β* that follows.
    """
    seen, point = np.array([[2.0, 1.0]]), np.array([[0.4, 1.7]])
    fit, axes = mi.analysis.LeastSquares(seen), figure.subplots(1, 3, sharey=True)
    projected = point[0] - fit.unseen(point[0])
    choices = {"along the data": (1.6, 0.8), "oblique": (1.5, -0.6), "orthogonal": (-0.7, 1.4)}
    for ax, (name, ideal) in zip(axes, choices.items(), strict=True):
        bias = fit.decompose(seen @ ideal, ideal, point).bias.item()
        ax.axline((0, 0), tuple(seen[0]), color="grey", linewidth=0.8, label="the data's span")
        ax.plot(*np.transpose([point[0], projected]), ":", color="grey")
        arrows = {"β*": ideal, "x": point[0], "Πx": projected}
        for (label, tip), colour in zip(arrows.items(), mi.plot.PALETTE, strict=False):
            ax.arrow(
                0,
                0,
                *tip,
                color=colour,
                width=0.025,
                length_includes_head=True,
                label=label,
                zorder=3,
            )
        ax.set(xlim=(-1, 2), ylim=(-0.9, 1.9), aspect="equal", xlabel="feature 1")
        ax.set_title(f"β* {name}: bias {round(bias, 2) + 0:.2f}")
    axes[0].set_ylabel("feature 2")
    mi.plot.legend_below(figure, *axes)


@mi.evidence.titled(
    "Non-zero eigenvalues of XᵀX / max(N, D), for Gaussian X of N rows and D columns",
    0.75,
    lambda runs: f"Each histogram pools {gaussian(runs)['seed'].nunique():,} seeds",
)
def eigenvalues(runs: mi.Runs, figure: Figure) -> None:
    """A panel is a shape of matrix. The filled histogram is of the eigenvalues of random matrices,
    and the black line is the Marchenko-Pastur law in the same bins.
    """
    table = measured(runs, "eigenvalue_counts")
    rows, columns = (sorted(set(table[key])) for key in (ROWS, COLUMNS))
    grid = figure.subplots(len(rows), len(columns), sharex=True, squeeze=False)
    for (n, d), draws in table.groupby([ROWS, COLUMNS]):
        shape: Any = (n, d)
        ax, width = grid[rows.index(n), columns.index(d)], np.diff(EDGES)
        counts = np.mean(draws["eigenvalue_counts"].tolist(), axis=0)
        ax.stairs(counts / min(shape) / width, EDGES, fill=True, alpha=0.5, label="drawn")
        law = np.diff(marchenko_pastur(EDGES, min(shape) / max(shape))) / width
        ax.stairs(law, EDGES, color="black", linewidth=0.9, label="Marchenko-Pastur")
        ax.set_title(f"N = {n}, D = {d}")
    for ax in grid[-1]:
        ax.set_xlabel("eigenvalue")
    for ax in grid[:, 0]:
        ax.set_ylabel("density")
    mi.plot.legend_below(figure, *grid.flat)
