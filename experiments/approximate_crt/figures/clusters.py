"""Neurons, cosets and clusters: figures 1 to 3, 8 and part of 9 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished, having

from ..measures.mechanism import EXAMPLE_B, EXAMPLE_PAIR, SHIFT
from ..selection import setting, solved, titled
from ..task import MODULUS
from .parts import counted, first_run, neuron_row, stored, strips

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@titled(f"The best and the worst fitted live neuron of one network, at b = {EXAMPLE_B}", 0.5)
def neurons(runs: mi.Runs, figure: Figure) -> str:
    """A row is a neuron, with the R² of its fit by sinusoids. The panels show its preactivation
    against a, the same in the order of the cycle that its frequency f generates, and its spectrum.
    """
    table, _ = solved(runs, "example_neurons")
    table = having(table, MODULUS, table[MODULUS].min())
    worst = table.sort_values("r_squared").drop_duplicates("run_id")
    tuning = worst[worst["kind"] == "fine-tuning"]
    middle = tuning.iloc[len(tuning) // 2] if len(tuning) else worst.iloc[0]
    chosen = having(table, "run_id", middle["run_id"])
    slices, records = stored(runs, chosen, "example_slices"), chosen.to_dict("records")
    for axes, index in zip(figure.subplots(2, 3), (0, -1), strict=True):
        neuron_row(axes, slices[index], records[index])
    rule = (
        f"Of the solved runs there whose worst neuron is fine-tuning, {len(tuning):,} in all, "
        "it has the median fit of that neuron"
        if len(tuning)
        else f"Of the solved runs there, {len(worst):,} in all, it has the worst fitted neuron"
    )
    return f"It is seed {records[0]['seed']} at the smallest modulus, {records[0][MODULUS]}. {rule}"


@titled(
    "Frequency 11: cosets of 11 elements modulo 66, and of one modulo 67",
    0.55,
)
def cayley_graphs(runs: mi.Runs, figure: Figure) -> str:
    """A row is a modulus. Left: the Cayley graph, a cycle with a dot for each coset. Middle: a
    cosine of frequency 11 at each operand a. Right: the same in the order of the cycle. The colour
    is the number of steps from 0 on the cycle.
    """
    for (graph, raw, remapped), n in zip(figure.subplots(2, 3), (66, 67), strict=True):
        distance, wave = (
            mi.analysis.cayley_distance(n, 11),
            np.cos(2 * np.pi * 11 * np.arange(n) / n),
        )
        around = mi.analysis.remap(distance, 11)
        points = np.exp(2j * np.pi * np.arange(len(around) + 1) / len(around))
        graph.plot(points.real, points.imag, color="grey", lw=0.6, zorder=0)
        graph.scatter(points.real[:-1], points.imag[:-1], c=around, s=16)
        graph.set(
            aspect="equal",
            title=f"n = {n}: {len(around)} cosets, step {mi.analysis.step_size(n, 11)}",
        )
        graph.set_axis_off()
        raw.scatter(range(n), wave, c=distance, s=10)
        raw.set(xlabel="a", ylabel=f"cos(2π · 11a / {n})")
        dots = remapped.scatter(range(len(around)), mi.analysis.remap(wave, 11), c=around, s=10)
        remapped.set(xlabel="place on the cycle", ylabel="remapped")
        figure.colorbar(dots, label="steps from 0")
    return "It is drawn from the formula, and uses no run"


@titled("The classes that each cluster raises, and those that all of them raise", 0.55)
def contributions(runs: mi.Runs, figure: Figure) -> str:
    """A row is one cluster's logits for one sum. Its filled dots, the third of the classes that it
    raises most, are an approximate coset. Circled in the last row are the classes that are filled
    in every row above. Adding 2 to both operands (right) moves the whole picture by 4.
    """
    table = solved(runs, "votes")[0]
    chosen = first_run(table[table[MODULUS] == table[MODULUS].min()])
    votes, n = stored(runs, chosen, "contributions"), chosen[MODULUS].iloc[0]
    names, classes = [*(f"f = {f}" for f in chosen["frequency"][:8]), "sum"], np.arange(n)
    axes = figure.subplots(len(names), 2, sharex=True, sharey="row")
    blue, red = mi.plot.PALETTE[:2]
    for side, column in enumerate(axes.T):
        (a, b), own = np.add(EXAMPLE_PAIR, side * SHIFT) % n, votes[:, side]
        raised = own >= np.quantile(own, 2 / 3, axis=1, keepdims=True)
        for ax, values, is_raised in zip(column[:-1], own, raised, strict=False):
            ax.vlines(classes[is_raised], 0, values[is_raised], color=blue, lw=0.6)
            ax.plot(classes[is_raised], values[is_raised], "o", color=blue, ms=2.5, label="raised")
            rest = classes[~is_raised], values[~is_raised]
            ax.plot(*rest, "o", color="0.72", ms=1.5, label="other classes")
        total, in_all = own.sum(axis=0), raised[: len(names) - 1].all(axis=0)
        column[-1].plot(classes, total, "o", color="0.45", ms=1.5)
        circled = classes[in_all], total[in_all]
        column[-1].plot(*circled, "o", color="black", mfc="none", ms=6, label="raised by every one")
        for ax in column:
            ax.axvline((a + b) % n, color=red, lw=0.8, zorder=0, label="the answer")
            ax.margins(y=0.2)
        column[0].set_title(f"{a} + {b} mod {n}")
        column[-1].set_xlabel("class c")
    for ax, name in zip(axes[:, 0], names, strict=True):
        ax.set_ylabel(f"{name}\nlogit")
    mi.plot.legend_below(figure, axes[0, 0], axes[-1, 0])
    return f"It is seed {chosen['seed'].iloc[0]}, the lowest that is solved at the smallest modulus"


@titled("Damage to one cluster at a time", aspect=0.6)
def ablation_and_noise(runs: mi.Runs, figure: Figure) -> str:
    """Left, some of a cluster's neurons are removed. Right, each of its weights is multiplied by
    log-normal noise. A line is the median over all the clusters of the networks that have the same
    number of clusters.
    """
    table, axes = solved(runs, "damage")[0], figure.subplots(2, 2, sharex="col", sharey="row")
    names = {"ablation": "share of the cluster's neurons removed", "noise": "σ of the noise"}
    for column, (kind, name) in zip(axes.T, names.items(), strict=True):
        for count, rows, colour in mi.plot.coloured(table[table["kind"] == kind], "n_clusters"):
            for ax, metric in zip(column, ("damaged_loss", "damaged_accuracy"), strict=True):
                ax.plot(
                    rows.groupby("amount")[metric].median(), ".-", color=colour, label=f"{count:g}"
                )
        column[1].set_xlabel(name)
    axes[0, 0].set(ylabel="loss on all pairs", yscale="log")
    axes[1, 0].set(ylabel="accuracy on all pairs")
    mi.plot.legend_below(figure, axes[0, 0], columns=8, title="clusters in the network")
    return counted(runs, table)


@titled("The input phases of the neurons in one network's largest cluster", aspect=0.36)
def phases(runs: mi.Runs, figure: Figure) -> str:
    """A panel is a network, and a dot is a neuron of its cluster of frequency f: the phase of its
    sinusoid in a, against that in b, in radians.
    """
    groups = list(solved(runs, "votes")[0].groupby(MODULUS))[:4]
    for ax, (n, rows) in zip(
        figure.subplots(1, len(groups), squeeze=False)[0], groups, strict=True
    ):
        chosen = first_run(rows)
        ax.scatter(*stored(runs, chosen, "phases"), s=10)
        ax.set(
            xlabel="phase in a",
            ylabel="phase in b",
            xlim=(-3.3, 3.3),
            ylim=(-3.3, 3.3),
            aspect="equal",
        )
        ax.set_title(f"n = {n}, seed {chosen['seed'].iloc[0]}, f = {chosen['frequency'].iloc[0]}")
    return (
        f"It has {len(groups)} of the {len(runs):,} runs: the lowest seed that is solved at "
        f"each of these moduli. {setting(runs)}"
    )


@titled("Clusters and fitted sinusoids, by modulus", aspect=0.36)
def census(runs: mi.Runs, figure: Figure) -> None:
    """A dot is a run, moved a little sideways. The panels show its number of frequency clusters,
    how well sinusoids fit its neurons, and its accuracy with those fits in their place.
    """
    table = finished(runs)
    names = {
        "n_clusters": "clusters",
        "median_r_squared": "median R² of live neurons",
        "substituted_accuracy": "accuracy with fitted neurons",
    }
    for ax, (metric, name) in zip(figure.subplots(1, 3), names.items(), strict=True):
        strips(ax, table, MODULUS, metric)
        ax.set(xlabel="modulus n", ylabel=name)
    mi.plot.legend_below(figure, ax)
