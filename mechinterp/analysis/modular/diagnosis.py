"""Clock or Pizza? The metrics and thresholds of Zhong et al. (2023), put together."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .adder import Adder, accuracy_of_sums
from .addition import (
    correct_logits,
    distance_irrelevance,
    gradient_symmetricity,
    require_all_pairs,
    share_correct,
    top_wrong_logits,
)
from .circles import circularity
from .cyclic import cyclic_order

if TYPE_CHECKING:
    from ...data.dataset import Dataset
    from ...models.network import Network

PIZZA_SYMMETRICITY = 0.98
PIZZA_DISTANCE_IRRELEVANCE = 0.6  # drawn from the wrong-logit variant
CIRCULAR = 0.995


@dataclass(frozen=True)
class Diagnosis:
    """Clock or Pizza: a verdict and its evidence. What is undefined for the operation is NaN.

    Attributes:
        verdict: one of those that `classify` gives.
        accuracy: on all pairs.
        gradient_symmetricity: near 1 for a Pizza, which treats its two operands alike.
        distance_irrelevance: that of the correct logit. It is near 0 for a Pizza.
        distance_irrelevance_wrong_logit: that of the top wrong logit, which the verdict uses.
        circularity: that of every token's embedding, as in the authors' code. Extra tokens lower
            it.
        operand_circularity: that of the first operand's tokens alone. It is the same, unless there
            are extra tokens.
        key_frequencies: those of the map from neurons to logits.
    """

    verdict: str
    accuracy: float
    gradient_symmetricity: float
    distance_irrelevance: float = math.nan
    distance_irrelevance_wrong_logit: float = math.nan
    circularity: float = math.nan
    operand_circularity: float = math.nan
    key_frequencies: list[int] = field(default_factory=list)


def classify(
    *,
    accuracy: float,
    operand_circularity: float,
    gradient_symmetricity: float,
    distance_irrelevance_wrong_logit: float,
) -> str:
    """The verdict, Clock or Pizza, that the metrics of Zhong et al. (2023) give.

    It is the first of these that applies:

    - "not solved": some pair is wrong.
    - "non-circular": circularity is below 0.995.
    - "Pizza": gradient symmetricity is above 0.98, and distance irrelevance below 0.6.
    - "Clock": neither is. Constant logits, whose irrelevance is NaN, do not depend on a − b.
    - "metrics disagree": one is. The paper lets distance irrelevance decide these.

    It is "undefined" in place of the last three if circularity or symmetricity is NaN.

    Args:
        accuracy: on all pairs.
        operand_circularity: the `circularity` of the first operand's embedding.
        gradient_symmetricity: as the function of that name gives it.
        distance_irrelevance_wrong_logit: the `distance_irrelevance` of `top_wrong_logits`.
    """
    if accuracy != 1:
        return "not solved"
    if operand_circularity < CIRCULAR:
        return "non-circular"
    if math.isnan(operand_circularity) or math.isnan(gradient_symmetricity):
        return "undefined"
    symmetric = gradient_symmetricity > PIZZA_SYMMETRICITY
    if symmetric != (distance_irrelevance_wrong_logit < PIZZA_DISTANCE_IRRELEVANCE):
        return "metrics disagree"
    return "Pizza" if symmetric else "Clock"


def diagnose(network: Network, data: Dataset) -> Diagnosis:
    """Measure a network on all pairs of its operation, and `classify` it as Clock or Pizza.

    The verdict uses `operand_circularity`. It is "undefined" for a solved operation that has no
    `cyclic_order`.

    Args:
        network: one with a `hook_embed` site.
        data: all pairs, with (a, b) at row a * p + b, as `modular_arithmetic` gives them.
    """
    from .embedded_inputs import embed, logits_of  # here, so that figures and claims need no JAX

    inputs = np.asarray(data.inputs)
    require_all_pairs(inputs)
    network.check(inputs)
    symmetricity = float(gradient_symmetricity(network, inputs))
    adder = Adder(network, data) if cyclic_order(data.labels) else None
    if adder is None or len(adder.inputs) < len(inputs):
        accuracy = share_correct(logits_of(network, inputs), data.labels)
        if adder is None:
            return Diagnosis("undefined" if accuracy == 1 else "not solved", accuracy, symmetricity)

    p, logits = adder.modulus, adder.logits()
    if len(adder.inputs) == len(inputs):
        accuracy = accuracy_of_sums(logits)
    diagonal = adder.inputs[:: p + 1]
    tokens, first_seen = diagonal.T.ravel(), np.unique(diagonal.T, return_index=True)[1]
    embedded = embed(network, inputs, adder.rows[:: p + 1])
    table = np.asarray(embedded).swapaxes(0, 1).reshape(len(tokens), -1)
    irrelevance = distance_irrelevance(top_wrong_logits(logits))
    roundness = circularity(adder.embeddings[0], p)
    return Diagnosis(
        verdict=classify(
            accuracy=accuracy,
            operand_circularity=roundness,
            gradient_symmetricity=symmetricity,
            distance_irrelevance_wrong_logit=irrelevance,
        ),
        accuracy=accuracy,
        gradient_symmetricity=symmetricity,
        distance_irrelevance=distance_irrelevance(correct_logits(logits)),
        distance_irrelevance_wrong_logit=irrelevance,
        circularity=circularity(table[np.sort(first_seen)], p),
        operand_circularity=roundness,
        key_frequencies=adder.key_frequencies,
    )
