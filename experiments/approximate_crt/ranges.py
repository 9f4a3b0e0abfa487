"""The measures that have bounds by definition, which their intervals use."""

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
