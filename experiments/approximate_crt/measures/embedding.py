"""What the embedding table holds. A one-hot network has none, and gives no values."""

from __future__ import annotations

import itertools

import numpy as np
import pandas as pd
from jaxtyping import Complex, Float

import mechinterp as mi

from .census import clusters_of

NEAR_ZERO = 0.025  # the paper leaves smaller entries out of its histograms
VALUE_EDGES = np.linspace(-3, 3, 61)
_COMPONENTS = 8


def embedding_values(run: mi.Run) -> dict[str, object]:
    """The range of the entries, and their histogram. The end bins take in what lies beyond."""
    if run.model.one_hot:
        return {}
    entries = np.ravel(run.params["embed"]["W_E"])
    kept = entries[np.abs(entries) > NEAR_ZERO]
    return {
        "largest_entry": np.abs(entries).max(),
        "share_beyond_one": np.mean(np.abs(kept) > 1) if len(kept) else np.nan,
        "entry_counts": np.histogram(np.clip(kept, *VALUE_EDGES[[0, -1]]), VALUE_EDGES)[0],
    }


def rotations(run: mi.Run) -> dict[str, object]:
    """Does adding 1 to a token rotate its embedding, by the angles of the clusters' frequencies?

    The test is on as many principal components as those frequencies need: two each, or one at n/2.
    `phase_alignment` is the mean of cos 4φ over the live neurons' phases. It is 1 if they are bare
    entries of rotation matrices (±cos and ±sin), and 0 for projections at any angle.
    """
    clusters = clusters_of(run)
    if run.model.one_hot or not clusters.frequencies:
        return {}
    n, table = clusters.modulus, np.asarray(run.params["embed"]["W_E"])
    count = sum(1 if 2 * f == n else 2 for f in clusters.frequencies)
    scores = mi.analysis.embedding_components(table, n, count).scores
    r_squared, eigenvalues = fit_step(scores)
    turned = set(np.rint(np.abs(np.angle(eigenvalues)) * n / (2 * np.pi)).astype(int))
    phases = clusters.fits.phase[:, clusters.live]
    leading = mi.analysis.embedding_components(table, n, min(count, _COMPONENTS))
    return {
        "rotation_variance": scores.var(axis=0).sum() / table.var(axis=0).sum(),
        "rotation_r_squared": r_squared,
        "rotations_match_clusters": turned == set(clusters.frequencies),
        "phase_alignment": np.cos(4 * phases).mean(),
        "phase_counts": np.histogram(phases, 24, (-np.pi, np.pi))[0],
        "components": leading.scores.astype(np.float32),
        "component_pairs": _pairs(leading.scores, leading.frequency),
    }


def fit_step(
    scores: Float[np.ndarray, "token component"],
) -> tuple[float, Complex[np.ndarray, "component"]]:
    """R² and the eigenvalues of the least-squares T in scores[k + 1 mod n] = scores[k] · T.

    For projections of the rotations by 2πfk/n, R² is 1 and the eigenvalues are exp(±2πif/n).
    """
    following = np.roll(scores, -1, axis=0)
    step = np.linalg.lstsq(scores, following)[0]
    left = np.sum((following - scores @ step) ** 2)
    return float(1 - left / np.sum(scores**2)), np.linalg.eigvals(step)


def _pairs(scores: Float[np.ndarray, "token component"], frequency: np.ndarray) -> pd.DataFrame:
    """How far each pair of components, at equal variance, is from a circle: its radius's CV."""
    rows = []
    for i, j in itertools.combinations(range(scores.shape[1]), 2):
        radius = np.hypot(*(scores[:, k] / scores[:, k].std() for k in (i, j)))
        rows.append((frequency[i] == frequency[j], radius.std() / radius.mean()))
    return pd.DataFrame(rows, columns=["same_frequency", "radius_spread"])
