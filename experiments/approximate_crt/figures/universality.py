"""One analysis on MLPs, Pizzas and Clocks: figure 1 of the paper, and the released networks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished, measured

from ..claims.universality import NAMES, released_networks
from ..measures.mechanism import EXAMPLE_B
from ..selection import setting, solved, titled
from ..task import ARCHITECTURE
from .parts import first_run, neuron_row, stored, strips

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METRICS = {
    "n_clusters": "clusters K",
    "median_r_squared": "median R² of live neurons",
    "substituted_accuracy": "accuracy with fitted neurons",
    "cosine_r_squared": "R² of a cosine for a cluster",
}


@titled(f"A typical neuron of each kind of network, at b = {EXAMPLE_B}", 0.7)
def neurons(runs: mi.Runs, figure: Figure) -> str:
    """A row is one network's live neuron of median R². The panels show its preactivation against a,
    the same in the order of the cycle that its frequency f generates, and its spectrum.
    """
    table, _ = solved(runs, "example_neurons")
    kinds = [kind for kind in NAMES if kind in set(table[ARCHITECTURE])]
    for axes, kind in zip(figure.subplots(len(kinds), 3, squeeze=False), kinds, strict=True):
        chosen = first_run(table[table[ARCHITECTURE] == kind])
        neuron_row(axes, stored(runs, chosen, "example_slices")[1], chosen.to_dict("records")[1])
        axes[0].set_ylabel(f"{NAMES[kind]}, seed {chosen['seed'].iloc[0]}\npreactivation")
    return (
        f"It has {len(kinds)} of the {len(runs):,} runs: the lowest seed of each kind that is "
        f"solved. {setting(runs)}"
    )


@titled("One analysis of MLPs, Pizzas and Clocks", aspect=0.6)
def comparison(runs: mi.Runs, figure: Figure) -> None:
    """A dot is a run, moved a little sideways. Above: its number of frequency clusters, how well
    sinusoids fit its neurons, and its accuracy with those fits in their place. Below: how well a
    cosine fits a cluster's logits, how often a neuron is active on one approximate coset or on
    none, and the metric that tells a Pizza from a Clock.
    """
    votes = measured(runs, "votes").groupby("run_id")["cosine_r_squared"].mean()
    table = finished(runs).join(votes, on="run_id")
    table = table.assign(network=table[ARCHITECTURE].map(NAMES))
    names = _METRICS | {"coset_share": "share active on a coset"}
    names |= {"gradient_symmetricity": "gradient symmetricity"}
    for ax, (metric, name) in zip(figure.subplots(2, 3).flat, names.items(), strict=True):
        strips(ax, table, "network", metric)
        ax.set_ylabel(name)
    mi.plot.legend_below(figure, ax)


def _saved(runs: mi.Runs) -> str:
    return (
        f"It has the saved networks, {len(released_networks(runs)):,} in all, and none of the runs"
    )


@mi.evidence.titled("The same analysis of saved networks", 0.38, _saved)
def released(runs: mi.Runs, figure: Figure) -> None:
    """A row is one network, with its accuracy. The bars are its number of frequency clusters, how
    well sinusoids fit its neurons, its accuracy with those fits in their place, and how well a
    cosine fits a cluster's logits. A deeper network has no such cosine to fit.
    """
    table, axes = released_networks(runs), figure.subplots(1, 4, sharey=True)
    for ax, (metric, name) in zip(axes, _METRICS.items(), strict=True):
        ax.bar_label(ax.barh(np.arange(len(table)), table[metric]), fmt="%.3g", padding=2, size=7)
        ax.set(xlabel=name.replace(" of ", " of\n", 1).replace(" with ", " with\n"), xmargin=0.3)
    names = [
        f"{name.replace('_', ' ')}, {right:.1%}"
        for name, right in table[["network", "accuracy"]].to_numpy()
    ]
    axes[0].set_yticks(range(len(table)), names, parse_math=False)
    axes[0].invert_yaxis()
