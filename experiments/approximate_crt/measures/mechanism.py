"""What clusters compute, and what damage to one does. These need a single hidden layer."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

import mechinterp as mi

from .census import clusters_of

_ABLATED_SHARES = (0.0, 0.25, 0.5, 0.75, 0.9, 1.0)
_NOISE = (0.0, 0.1, 0.225, 0.35, 0.5, 0.75, 1.0)
EXAMPLE_B, EXAMPLE_PAIR, SHIFT = 5, (3, 7), 2


def mechanism(run: mi.Run) -> dict[str, object]:
    """Is a neuron active on a coset, and does each cluster vote for a coset of the answer?"""
    clusters = clusters_of(run)
    found: dict[str, object] = {"coset_share": clusters.coset_share()}
    if run.model.depth > 1 or not clusters.frequencies:
        return found
    rows = [
        (
            f,
            clusters.cosine_r_squared(f),
            clusters.equivariance(f, SHIFT),
            _scores(clusters.contribution(f), clusters)[1],
        )
        for f in clusters.frequencies
    ]
    names = ["frequency", "cosine_r_squared", "equivariance", "accuracy_alone"]
    agreement = clusters.phase_agreement()[clusters.live].mean()
    return {**found, "phase_agreement": agreement, "votes": pd.DataFrame(rows, columns=names)}


def damage(run: mi.Run) -> dict[str, object]:
    """Loss and accuracy with part of one cluster removed, or with noise on its weights.

    Noise multiplies each weight into and out of the cluster's neurons by its own exp(N(0, σ²)).
    """
    clusters, rows = clusters_of(run), []
    if run.model.depth > 1 or not clusters.frequencies:
        return {}
    rng, whole, active = (
        np.random.default_rng(run.seed),
        np.asarray(run.network(clusters.pairs)),
        clusters.activations(),
    )
    W, W_U = run.params["layers_0"]["W"], run.params["unembed"]["W_U"]
    embedded = np.eye(clusters.modulus) if run.model.one_hot else run.params["embed"]["W_E"]
    inputs = embedded[clusters.pairs].reshape(len(active), -1)
    for f in clusters.frequencies:
        inside = rng.permutation(np.flatnonzero(clusters.members(f)))
        for share in _ABLATED_SHARES:
            gone = inside[: round(share * len(inside))]
            rows.append(
                (f, "ablation", share, *_scores(whole - active[:, gone] @ W_U[gone], clusters))
            )
        without = whole - active[:, inside] @ W_U[inside]
        for sigma in _NOISE:
            into, out_of = (
                w * rng.lognormal(0, sigma, w.shape) for w in (W[:, inside], W_U[inside])
            )
            noisy = clusters.activation(inputs @ into + clusters.bias[inside]) @ out_of
            rows.append((f, "noise", sigma, *_scores(without + noisy, clusters)))
    names = ["frequency", "kind", "amount", "damaged_loss", "damaged_accuracy"]
    return {"damage": pd.DataFrame(rows, columns=names)}


def pictures(run: mi.Run) -> dict[str, object]:
    """For figures: the best, median and worst fitted neurons, one cluster's phases, the votes."""
    clusters = clusters_of(run)
    if run.model.depth > 1 or not clusters.frequencies:
        return {}
    n, fits, live = clusters.modulus, clusters.fits, np.flatnonzero(clusters.live)
    chosen = live[np.argsort(fits.r_squared[live])[[-1, len(live) // 2, 0]]]
    slices = clusters.preactivations(np.array([(a, EXAMPLE_B % n) for a in range(n)]))[:, chosen]
    pairs = np.array([EXAMPLE_PAIR, np.add(EXAMPLE_PAIR, SHIFT)]) % n
    neurons = {"frequency": fits.frequency, "r_squared": fits.r_squared, "kind": fits.kind}
    return {
        "example_neurons": pd.DataFrame(neurons).iloc[chosen],
        "example_slices": slices.T,
        "phases": fits.phase[:, clusters.members(clusters.frequencies[0])].astype(np.float32),
        "contributions": np.array([clusters.contribution(f, pairs) for f in clusters.frequencies]),
    }


def gradient_symmetricity(run: mi.Run) -> float:
    """Tells whether a transformer is the Pizza or the Clock that its attention rate suggests."""
    return float(mi.analysis.gradient_symmetricity(run.network, run.data.inputs))


def _scores(logits: np.ndarray, clusters: mi.analysis.Clusters) -> tuple[float, float]:
    """Loss and accuracy on the clusters' pairs."""
    answers = clusters.pairs.sum(axis=1) % clusters.modulus
    losses = -special.log_softmax(logits, axis=1)[np.arange(len(answers)), answers]
    is_right = (logits.argmax(axis=1) == answers) & ~np.isnan(losses)
    return float(losses.mean()), float(is_right.mean())
