"""What the autoencoder's few dimensions are spent on: training examples, or features."""

from __future__ import annotations

import numpy as np
from jaxtyping import Float

import mechinterp as mi

_KEPT = 200


def dimensionality(vectors: Float[np.ndarray, "vector width"]) -> Float[np.ndarray, "vector"]:
    """‖h_i‖² / Σ_j (ĥ_i·h_j)², the share of a dimension that each has (Elhage et al. 2022).

    It is 1 for a vector orthogonal to the rest, and 2/T for each corner of a regular T-gon.
    """
    vectors = np.asarray(vectors, np.float64)
    overlap = np.sum(vectors @ (vectors.T @ vectors) * vectors, axis=1)
    squared = np.sum(vectors**2, axis=1)
    return np.asarray(np.divide(squared**2, overlap, out=np.zeros_like(squared), where=overlap > 0))


def geometry(run: mi.Run) -> dict[str, object]:
    """Figures get the first 200 examples, and the 200 longest features."""
    features, train = np.asarray(run.params["W"]).T, run.split["train"]
    examples = np.einsum("es,esw->ew", train["values"], features[train["places"]])
    of_examples, of_features = dimensionality(examples), dimensionality(features)
    longest = np.argsort(-np.linalg.norm(features, axis=1))[:_KEPT]
    kept = {
        "example_dimensionalities": of_examples[:_KEPT],
        "feature_dimensionalities": of_features[longest],
    }
    if run.model.width == 2:
        kept |= {"example_vectors": examples[:_KEPT], "feature_vectors": features[longest]}
    return {name: values.astype(np.float32) for name, values in kept.items()} | {
        "median_example_dimensionality": np.median(of_examples),
        "largest_feature_dimensionality": of_features.max(),
    }
