"""The embedding's entries and its principal components: figure 9 of the paper, and part of 5."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished, having, measured

from ..claims.embedding import with_batch_sizes
from ..measures.embedding import NEAR_ZERO, VALUE_EDGES, fit_step
from ..selection import setting, solved, titled
from ..task import BATCH, MODULUS
from .parts import counted, first_run, runs_and_mean, stored, strips

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@titled(f"The embedding's entries, without those within ±{NEAR_ZERO}", aspect=0.4)
def entries(runs: mi.Runs, figure: Figure) -> str:
    """A line is a histogram of the entries, averaged over the runs of one batch size. Its end bins
    take in what lies beyond them.
    """
    table, ax = with_batch_sizes(solved(runs, "entry_counts")[0]), figure.subplots()
    for size, rows, colour in mi.plot.coloured(table, BATCH):
        counts = np.stack(rows["entry_counts"].tolist())
        shares = counts / counts.sum(axis=1, keepdims=True)
        ax.stairs(shares.mean(axis=0), VALUE_EDGES, color=colour, label=f"batch of {size:,}")
    ax.set(xlabel="value", ylabel="share of entries", yscale="log")
    mi.plot.legend_below(figure, ax)
    return counted(runs, table)


@titled("The batch size, at an equal number of steps", aspect=0.36)
def by_batch_size(runs: mi.Runs, figure: Figure) -> str:
    """A dot or a cross is a run, moved a little sideways. The line is the mean over solved runs, in
    a 95% interval over seeds. The panels show the number of frequency clusters, and two measures of
    how large the embedding's entries grow.
    """
    table = with_batch_sizes(measured(runs, "entry_counts"))
    names = {
        "n_clusters": "clusters K",
        "largest_entry": "largest |entry| of the embedding",
        "share_beyond_one": "share of entries beyond ±1",
    }
    for ax, (metric, name) in zip(figure.subplots(1, 3), names.items(), strict=True):
        runs_and_mean(ax, table, BATCH, metric, log=True)
        ax.set(xlabel="batch size", ylabel=name)
    mi.plot.legend_below(figure, ax)
    return counted(runs, table, "finished runs with an embedding")


@titled("One embedding's principal components, in pairs", 0.52)
def component_pairs(runs: mi.Runs, figure: Figure) -> str:
    """A column is a pair of the embedding's components. Above, a dot is a token. Below are the two
    components' spectra. Sinusoids of one frequency f trace a circle, and those of two a Lissajous
    curve.
    """
    table, _ = solved(runs, "components")
    chosen = first_run(having(table, MODULUS, table[MODULUS].min()))
    scores = stored(runs, chosen, "components")
    norms = np.transpose([mi.analysis.spectrum(column)[1:] for column in scores.T])
    pairs = [pair for pair in ((0, 1), (2, 3), (0, 2), (1, 3)) if pair[1] < scores.shape[1]]
    axes = figure.subplots(2, max(len(pairs), 1), squeeze=False)
    for (upper, lower), (i, j) in zip(axes.T, pairs, strict=False):
        mi.plot.circle(scores[:, [i, j]], annotate=False, ax=upper)
        f, g = 1 + norms[:, [i, j]].argmax(axis=0)
        upper.set(
            xlabel=f"component {i + 1}", ylabel=f"component {j + 1}", title=f"f = {f} and {g}"
        )
        for k, offset, name in ((i, 0.8, "horizontal"), (j, 1.2, "vertical")):
            lower.bar(np.arange(len(norms)) + offset, norms[:, k], 0.4, label=f"{name} component")
        lower.set(xlabel="frequency", ylabel="norm")
    mi.plot.legend_below(figure, axes[1, 0])
    return (
        f"It is seed {chosen['seed'].iloc[0]}, the lowest that is solved at the smallest modulus, "
        f"{len(scores)}. {setting(runs)}"
    )


@titled("Are embeddings and neurons projections of rotations?", aspect=0.38)
def rotations(runs: mi.Runs, figure: Figure) -> str:
    """A linear map is fitted to take each token's embedding to the next one's. Left: its
    eigenvalues, which for a rotation lie on the circle. Middle: its R², with a dot for each run.
    Right: a histogram of the live neurons' phases, as a mean in a band from 10% to 90% of runs.
    """
    left, middle, right = figure.subplots(1, 3)
    table, _ = solved(runs, "components")
    eigenvalues = np.concatenate([fit_step(scores)[1] for scores in table["components"]])
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    left.plot(circle.real, circle.imag, color="grey", lw=0.6, label="pure rotations")
    left.scatter(eigenvalues.real, eigenvalues.imag, s=6, alpha=0.4, lw=0, zorder=2)
    left.set(xlabel="real", ylabel="imaginary", aspect="equal", title="eigenvalues of “add 1”")

    every = finished(runs).dropna(subset="rotation_r_squared")
    strips(middle, every, MODULUS, "rotation_r_squared")
    middle.set(xlabel="modulus n", ylabel="R² of that linear map", title="fit of “add 1”")

    counts = np.stack(solved(runs, "phase_counts")[0]["phase_counts"].tolist())
    shares = counts / counts.sum(axis=1, keepdims=True)
    middles = np.linspace(-np.pi, np.pi, 2 * shares.shape[1] + 1)[1::2]
    low, high = np.quantile(shares, [0.1, 0.9], axis=0)
    right.plot(middles, shares.mean(axis=0), color=mi.plot.PALETTE[2], label="mean, 10–90% of runs")
    right.fill_between(middles, low, high, color=mi.plot.PALETTE[2], alpha=0.15, lw=0)
    right.set(xlabel="phase", ylabel="share of live neurons", ylim=0, title="neurons' phases")
    mi.plot.legend_below(figure, left, middle, right)
    return (
        f"The middle panel has {len(every):,} of the {len(runs):,} runs, and the others have "
        f"the solved ones, {len(table):,} in all. {setting(runs)}"
    )
