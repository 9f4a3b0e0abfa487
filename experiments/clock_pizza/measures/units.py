"""How an MLP's hidden units serve its circles (appendix L of the paper)."""

from __future__ import annotations

import numpy as np

import mechinterp as mi

from .algorithm import adder_of, plane_points

_CIRCLES = 3
_ALIVE = 0.01  # of the largest unit's variance


def unit_weights(run: mi.Run) -> dict[str, object]:
    """The first layer's weights in the planes of the largest circles, on the way in and out.

    The way out is the product of the later matrices, as if their ReLUs were not there.
    """
    if (adder := adder_of(run)) is None:
        return {}
    p, frequencies = adder.modulus, adder.frequencies_by_size[:_CIRCLES]
    later = [run.params[f"layers_{index}"]["W"] for index in range(1, run.model.depth)]
    into = adder.embeddings[0] @ run.params["layers_0"]["W"][: adder.embeddings.shape[-1]]
    out_of = adder.readout
    for matrix in reversed(later):
        out_of = matrix @ out_of

    power = np.array([mi.analysis.spectrum(unit)[1:] ** 2 for unit in into.T])
    alive = power.sum(axis=1) > _ALIVE * power.sum(axis=1).max()
    angle = 2 * np.pi * np.outer(frequencies, np.arange(p)) / p
    waves = np.stack([np.cos(angle), np.sin(angle)], axis=1) * np.sqrt(2 / p)  # [circle, 2, p]
    unembedding = (adder.readout - adder.readout.mean(axis=1, keepdims=True)).T
    return {
        "unit_purity": np.sum(power[alive].max(axis=1)) / (np.sum(power[alive]) or np.nan),
        "weights_in": (waves @ into)[..., alive].astype(np.float32),
        "weights_out": (waves @ out_of.T)[..., alive].astype(np.float32),
        "unembedding_points": np.array([_in_plane(unembedding, k) for k in frequencies]),
        "response": np.array([_response(adder, k) for k in frequencies], np.float32),
    }


def without_second_relu(run: mi.Run) -> dict[str, object]:
    """Accuracy and loss on all pairs when the second layer is linear."""
    if run.model.depth < 2:
        return {}
    inputs, labels = run.data
    before = mi.interventions.cache(run.network, inputs, "layers.1.hook_pre")["layers.1.hook_pre"]
    logits, _ = run.network.with_sites(inputs, [], {"layers.1.hook_post": lambda _: before})
    return {
        "accuracy_without_second_relu": mi.accuracy(logits, labels),
        "loss_without_second_relu": mi.cross_entropy(logits, labels).mean(),
    }


def _in_plane(table: np.ndarray, frequency: int) -> np.ndarray:
    circle = mi.analysis.keep_frequencies(table, [frequency])
    return plane_points(
        table @ mi.analysis.embedding_components(circle, len(table), 2).directions.T
    )


def _response(adder: mi.analysis.Adder, frequency: int) -> np.ndarray:
    """With both operands at angle t = wa of one circle, the logits' coefficient on cos wc."""
    p = adder.modulus
    diagonal = adder.logits(adder.isolate_frequencies([frequency]))[:: p + 1, :p]
    return np.asarray(diagonal @ np.cos(2 * np.pi * frequency * np.arange(p) / p) * 2 / p)
