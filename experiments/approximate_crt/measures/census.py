"""What every study measures: accuracy, the number of clusters, and how well sinusoids fit."""

from __future__ import annotations

import numpy as np
import pandas as pd

import mechinterp as mi

_MOST_PAIRS_SCORED = 2**20  # all of them up to n = 1,024
_PAIRS_AT_ONCE = 2**13


def clusters_of(run: mi.Run) -> mi.analysis.Clusters:
    return mi.analysis.Clusters(run.network, max_pairs=20_000)  # all of them up to n = 141


def census(run: mi.Run) -> dict[str, object]:
    clusters = clusters_of(run)
    frequencies = clusters.frequencies
    sizes = {"frequency": frequencies, "neurons": [clusters.members(f).sum() for f in frequencies]}
    return scores(run.network, run.data) | counts(clusters) | {"cluster_sizes": pd.DataFrame(sizes)}


def scores(network: mi.Network, data: mi.Dataset) -> dict[str, object]:
    """Accuracy, and the mean margin: the correct logit minus the largest wrong one."""
    count = min(len(data.labels), _MOST_PAIRS_SCORED)
    rows, margins = np.random.default_rng(0).choice(len(data.labels), count, replace=False), []
    for start in range(0, count, _PAIRS_AT_ONCE):
        chunk = rows[start : start + _PAIRS_AT_ONCE]
        logits, answers = np.array(network(data.inputs[chunk])), data.labels[chunk]
        correct = logits[np.arange(len(chunk)), answers]
        logits[np.arange(len(chunk)), answers] = -np.inf
        margins.append(correct - logits.max(axis=1))
    margin = np.concatenate(margins)
    return {"accuracy": np.mean(margin > 0), "margin": margin.mean()}


def counts(clusters: mi.analysis.Clusters) -> dict[str, object]:
    """`n_frequencies` is the plain count among neurons that are not dead, stragglers and all."""
    live, fits = clusters.live, clusters.fits
    one, two = (
        np.median(r_squared[live]) if live.any() else np.nan
        for r_squared in (fits.r_squared, fits.two_sine_r_squared)
    )
    return {
        "n_clusters": len(clusters.frequencies),
        "n_frequencies": len(set(fits.frequency[~clusters.dead])),
        "live_neurons": live.sum(),
        "median_r_squared": one,
        "two_sine_r_squared": two,
        "fine_tuning_neurons": np.sum(fits.kind[live] == "fine-tuning"),
        "mixed_neurons": np.sum(fits.kind[live] == "mixed"),
    }


def substitution(run: mi.Run) -> dict[str, object]:
    """Accuracy with fits for the first layer, and with sums of sinusoids for each layer in turn."""
    clusters = clusters_of(run)
    rows = [
        (layer + 1, sums, *clusters.fit_layer(layer, sums=sums))
        for layer in range(run.model.depth)
        for sums in (False, True)
    ]
    names = ["layer", "with_sums", "layer_r_squared", "layer_accuracy"]
    return {
        "substituted_accuracy": clusters.substituted_accuracy(),
        "layer_fits": pd.DataFrame(rows, columns=names),
    }
