"""Looks inside a transformer: gradients, probes, pruning, and circles through training."""

from __future__ import annotations

import numpy as np
import pandas as pd

import mechinterp as mi

from .algorithm import adder_of, plane_points

_KEPT_COMPONENTS = (2, 4, 6, 8, 12, 16, 32)
_PRUNED_SHARES = (0.0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9)
_PROBED_SITES = {"after attention": "hook_resid_mid", "MLP neurons": "mlp.hook_post"}


def gradients(run: mi.Run) -> dict[str, object]:
    """The operands' gradients in six principal components; their symmetricity in the first n."""
    if (adder := adder_of(run)) is None:
        return {}
    network, inputs, directions = adder.network, run.data.inputs, adder.components.directions
    counts = sorted({min(count, len(directions)) for count in (*_KEPT_COMPONENTS, len(directions))})
    kept = [
        float(mi.analysis.gradient_symmetricity(network, inputs, directions[:n])) for n in counts
    ]
    projected = np.asarray(mi.analysis.operand_gradients(network, inputs)) @ directions[:6].T
    return {
        "projected_gradients": projected.astype(np.float32),
        "by_components": pd.DataFrame({"components": counts, "symmetricity": kept}),
    }


def probes(run: mi.Run) -> dict[str, object]:
    """Held-out R² of each algorithm's features at the largest circle, read at the last position."""
    if (adder := adder_of(run)) is None or adder.modulus < 4:
        return {}
    k, p = adder.frequencies_by_size[0], adder.modulus
    a, b = 2 * np.pi * k / p * np.indices((p, p)).reshape(2, -1)
    total = np.stack([np.cos(a + b), np.sin(a + b)], axis=1)
    features = {
        "midpoint": np.stack([np.cos(a) + np.cos(b), np.sin(a) + np.sin(b)], axis=1),
        "Clock": total,
        "Pizza": np.abs(np.cos((a - b + adder.offset(k)) / 2))[:, None] * total,
    }
    sites = {name: f"blocks.{run.model.depth - 1}.{site}" for name, site in _PROBED_SITES.items()}
    cached = mi.interventions.cache(adder.network, adder.inputs, sites.values())
    rows = [
        (label, name, mi.analysis.linear_probe(cached[site][:, -1], values))
        for label, site in sites.items()
        for name, values in features.items()
    ]
    return {"probes": pd.DataFrame(rows, columns=["site", "feature", "r_squared"])}


def pruning(run: mi.Run) -> pd.DataFrame:
    """The metrics with the smallest entries of every weight matrix set to zero, not retrained."""
    rows = []
    for share in _PRUNED_SHARES:
        found = mi.analysis.diagnose(mi.interventions.prune(run.network, share, "*/W_*"), run.data)
        metrics = (
            found.accuracy,
            found.gradient_symmetricity,
            found.distance_irrelevance_wrong_logit,
        )
        rows.append((share, *metrics))
    names = ["pruned", "pruned_accuracy", "pruned_symmetricity", "pruned_irrelevance"]
    return pd.DataFrame(rows, columns=names)


def through_training(run: mi.Run) -> dict[str, object]:
    """The trained network's circles, followed back through its snapshots.

    The main circles are the final key frequencies, and their companions are at twice those. As a
    control for the companions, as many other frequencies are drawn from the seed.
    """
    if (final := adder_of(run)) is None:
        return {}
    p, largest, main = final.modulus, final.frequencies_by_size[0], final.key_frequencies
    companions = sorted({min(2 * k % p, -2 * k % p) for k in main} - {0, *main})
    unused = sorted(set(range(1, p // 2 + 1)) - {*main, *companions})
    others = np.random.default_rng(run.seed).permutation(unused)[: len(companions)].tolist()
    kept = {"main": main, "with_companions": main + companions, "with_others": main + others}

    rows, circles = [], []
    for step in run.steps:
        adder = mi.analysis.Adder(run.at(step).network, run.data)
        circles.append(circle := adder.circle(largest))
        accuracies = {
            name: adder.accuracy(adder.isolate_frequencies(ks)) for name, ks in kept.items()
        }
        if len(others) < len(companions):  # too few are left for a fair control
            accuracies["with_others"] = np.nan
        explained = {name: circle.variance_explained[name] for name in ("clock", "pizza")}
        rows.append({"snapshot": step, "whole": adder.accuracy(), **accuracies, **explained})
    return {
        "history": pd.DataFrame(rows).assign(followed_frequency=largest),
        "history_points": np.array([plane_points(each.points) for each in circles]),
        "history_logits": np.array([each.correct_logits for each in circles], np.float16),
    }
