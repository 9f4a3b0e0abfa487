"""Pure functions on networks and numbers. They know nothing of sweeps, folders or plots."""

from .adder import Adder, Circle
from .boundary import Boundary, fit_boundary
from .circles import circularity, embedding_components
from .clusters import Clusters, LayerFit
from .cosets import approximate_coset, cayley_distance, is_approximate_coset, remap, step_size
from .cyclic import cyclic_order
from .diagnosis import (
    CIRCULAR,
    PIZZA_DISTANCE_IRRELEVANCE,
    PIZZA_SYMMETRICITY,
    VERDICTS,
    Diagnosis,
    classify,
    diagnose,
)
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
from .statistics import Estimate, bootstrap_over_seeds, over_seeds, share_over_seeds

__all__ = [
    "CIRCULAR",
    "PIZZA_DISTANCE_IRRELEVANCE",
    "PIZZA_SYMMETRICITY",
    "VERDICTS",
    "Adder",
    "Boundary",
    "Circle",
    "Clusters",
    "Decomposition",
    "Diagnosis",
    "Estimate",
    "Factors",
    "LayerFit",
    "LeastSquares",
    "NeuronFits",
    "Regression",
    "Splits",
    "approximate_coset",
    "bootstrap_over_seeds",
    "cayley_distance",
    "circularity",
    "classify",
    "correct_logits",
    "cyclic_order",
    "diagnose",
    "distance_irrelevance",
    "embedding_components",
    "excluded_loss",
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
    "linear_probe",
    "operand_gradients",
    "over_seeds",
    "remap",
    "restricted_loss",
    "share_over_seeds",
    "spectrum",
    "step_size",
    "top_wrong_logits",
    "variance_explained",
]
