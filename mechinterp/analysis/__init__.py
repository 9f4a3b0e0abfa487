"""Pure functions on networks and numbers. They know nothing of sweeps, folders or plots."""

from .adder import Adder, Circle
from .boundary import Boundary, fit_boundary
from .circles import circularity, embedding_components
from .clusters import Clusters, LayerFit
from .controls import NULLS, Trend, null_draw, null_p_value, subsample, trend_test
from .cosets import approximate_coset, cayley_distance, is_approximate_coset, remap, step_size
from .cyclic import cyclic_order
from .decoding import Decoding, decode, percentile_margin, svm_distances
from .diagnosis import (
    CIRCULAR,
    PIZZA_DISTANCE_IRRELEVANCE,
    PIZZA_SYMMETRICITY,
    Diagnosis,
    classify,
    diagnose,
)
from .embeddings import effective_rank, knn_predictions, normalized_spread, stable_rank
from .formulas import formula_logits, variance_explained
from .fourier import (
    excluded_loss,
    fourier_basis,
    fourier_gini,
    gini,
    keep_frequencies,
    key_frequencies,
    restricted_loss,
    spectrum,
)
from .least_squares import Decomposition, LeastSquares
from .modular_addition import (
    correct_logits,
    distance_irrelevance,
    gradient_symmetricity,
    operand_gradients,
    top_wrong_logits,
)
from .neurons import NeuronFits, fit_neurons
from .probes import linear_probe
from .regression import Factors, Regression, Splits
from .separation import (
    Fisher,
    Similarity,
    fisher_discriminant,
    fisher_ratio,
    principal_components,
    similarity,
    zscore,
)
from .statistics import Estimate, bootstrap_over_seeds, over_seeds, share_over_seeds

__all__ = [
    "CIRCULAR",
    "NULLS",
    "PIZZA_DISTANCE_IRRELEVANCE",
    "PIZZA_SYMMETRICITY",
    "Adder",
    "Boundary",
    "Circle",
    "Clusters",
    "Decoding",
    "Decomposition",
    "Diagnosis",
    "Estimate",
    "Factors",
    "Fisher",
    "LayerFit",
    "LeastSquares",
    "NeuronFits",
    "Regression",
    "Similarity",
    "Splits",
    "Trend",
    "approximate_coset",
    "bootstrap_over_seeds",
    "cayley_distance",
    "circularity",
    "classify",
    "correct_logits",
    "cyclic_order",
    "decode",
    "diagnose",
    "distance_irrelevance",
    "effective_rank",
    "embedding_components",
    "excluded_loss",
    "fisher_discriminant",
    "fisher_ratio",
    "fit_boundary",
    "fit_neurons",
    "formula_logits",
    "fourier_basis",
    "fourier_gini",
    "gini",
    "gradient_symmetricity",
    "is_approximate_coset",
    "keep_frequencies",
    "key_frequencies",
    "knn_predictions",
    "linear_probe",
    "normalized_spread",
    "null_draw",
    "null_p_value",
    "operand_gradients",
    "over_seeds",
    "percentile_margin",
    "principal_components",
    "remap",
    "restricted_loss",
    "share_over_seeds",
    "similarity",
    "spectrum",
    "stable_rank",
    "step_size",
    "subsample",
    "svm_distances",
    "top_wrong_logits",
    "trend_test",
    "variance_explained",
    "zscore",
]
