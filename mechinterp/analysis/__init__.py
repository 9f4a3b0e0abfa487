"""Pure functions on networks and numbers. They know nothing of sweeps, folders or plots."""

from .circles import circularity, embedding_components
from .modular_addition import (
    correct_logits,
    distance_irrelevance,
    gradient_symmetricity,
    top_wrong_logits,
)
from .statistics import Estimate, over_seeds

__all__ = [
    "Estimate",
    "circularity",
    "correct_logits",
    "distance_irrelevance",
    "embedding_components",
    "gradient_symmetricity",
    "over_seeds",
    "top_wrong_logits",
]
