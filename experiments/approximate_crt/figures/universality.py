"""One analysis on MLPs, Pizzas and Clocks: figure 1 of the paper, and the released networks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import mechinterp as mi
from mechinterp.evidence import finished, measured

from ..claims.universality import NAMES, released_networks
from ..measures.mechanism import EXAMPLE_B
from ..ranges import BOUNDS
from ..selection import solved, titled
from ..task import ARCHITECTURE
from .parts import first_run, neuron_row, stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METRICS = {
    "n_clusters": "clusters K",
    "median_r_squared": "median R² of live neurons",
    "substituted_accuracy": "accuracy with fitted neurons",
    "cosine_r_squared": "R² of a cosine for a cluster",
}


@titled(f"The live neuron of median R² in each kind's first solved run, at b = {EXAMPLE_B}", 0.7)
def neurons(runs: mi.Runs, figure: Figure) -> None:
    table, _ = solved(runs, "example_neurons")
    kinds = [kind for kind in NAMES if kind in set(table[ARCHITECTURE])]
    for axes, kind in zip(figure.subplots(len(kinds), 3, squeeze=False), kinds, strict=True):
        chosen = first_run(table[table[ARCHITECTURE] == kind])
        neuron_row(axes, stored(runs, chosen, "example_slices")[1], chosen.to_dict("records")[1])
        axes[0].set_ylabel(f"{NAMES[kind]}, seed {chosen['seed'].iloc[0]}\npreactivation")


@titled("Every finished run, solved or not", aspect=0.6)
def comparison(runs: mi.Runs, figure: Figure) -> None:
    votes = measured(runs, "votes").groupby("run_id")["cosine_r_squared"].mean()
    table = finished(runs).join(votes, on="run_id")
    table = table.assign(network=table[ARCHITECTURE].map(NAMES)).sort_values("network")
    names = _METRICS | {"coset_share": "share active on a coset"}
    names |= {"gradient_symmetricity": "gradient symmetricity"}
    for ax, (metric, name) in zip(figure.subplots(2, 3).flat, names.items(), strict=True):
        mi.plot.phase(table, metric, x="network", legend=False, ax=ax, bounds=BOUNDS.get(metric))
        ax.set(ylabel=name, xmargin=0.2)
        ax.ticklabel_format(axis="y", useOffset=False)
    mi.plot.legend_below(figure, ax)


def _each_is_one_network(runs: mi.Runs) -> str:
    return "Each row is one network, with its accuracy. A deeper one has no cosine to fit"


@mi.evidence.titled("The saved networks that were given", 0.38, _each_is_one_network)
def released(runs: mi.Runs, figure: Figure) -> None:
    table, axes = released_networks(runs), figure.subplots(1, 4, sharey=True)
    for ax, (metric, name) in zip(axes, _METRICS.items(), strict=True):
        ax.bar_label(ax.barh(np.arange(len(table)), table[metric]), fmt="%.3g", padding=2, size=7)
        ax.set(xlabel=name.replace(" of ", " of\n", 1).replace(" with ", " with\n"), xmargin=0.3)
    names = [f"{name}, {right:.1%}" for name, right in table[["network", "accuracy"]].to_numpy()]
    axes[0].set_yticks(range(len(table)), names, parse_math=False)
    axes[0].invert_yaxis()
