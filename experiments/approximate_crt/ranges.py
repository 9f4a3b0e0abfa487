"""The bounds that measures have by definition, and the one limit that each is held to."""

SIMPLE = 0.98  # a network's median R², from which its neurons are single sinusoids
KEPT = 0.999  # the accuracy with fits in place, where the paper has 100%
GOOD_FIT = 0.8  # the R² of a formula, or a correlation

BOUNDS: dict[str, tuple[float, float]] = {
    "accuracy_alone": (0, 1),
    "coset_share": (0, 1),
    "cosine_r_squared": (0, 1),
    "equivariance": (-1, 1),
    "gradient_symmetricity": (-1, 1),
    "median_r_squared": (0, 1),
    "phase_alignment": (-1, 1),
    "rotation_r_squared": (0, 1),
    "rotation_variance": (0, 1),
    "share_beyond_one": (0, 1),
    "substituted_accuracy": (0, 1),
}
