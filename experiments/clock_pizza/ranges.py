"""The measures that have bounds by definition, which their intervals use."""

from .selection import CIRCULARITY, IRRELEVANCE, SYMMETRICITY

_SHARE = (0, 1)
_COSINE = (-1, 1)
_EXPLAINED = (-3, 1)  # the paper's "variance explained" is 2r − 1, for a correlation r

BOUNDS: dict[str, tuple[float, float]] = {
    **dict.fromkeys([SYMMETRICITY, "symmetricity", "pruned_symmetricity"], _COSINE),
    **dict.fromkeys([IRRELEVANCE, "distance_irrelevance", "pruned_irrelevance"], _SHARE),
    **dict.fromkeys([CIRCULARITY, "readout_gini", "unit_purity"], _SHARE),
    **dict.fromkeys(["test_accuracy", "pruned_accuracy", "accuracy_without_second_relu"], _SHARE),
    **dict.fromkeys(["whole", "main", "with_companions", "with_others"], _SHARE),  # accuracies
    **dict.fromkeys(["clock", "pizza", "accompanying"], _EXPLAINED),
}
GOOD_FIT = 0.8  # the variance that a formula must explain
