"""Which algorithm does a network use for modular addition? The metrics of Zhong et al. (2023).

Q[a, b, c] is the logit of class c on input (a, b). Row a * p + b of `inputs` and of `logits` holds
that pair, as in `mechinterp.modular_arithmetic`.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Num
from numpy.typing import ArrayLike

from ..errors import UsageError

if TYPE_CHECKING:
    from ..models.network import Network


def gradient_symmetricity(network: "Network", inputs: ArrayLike) -> ArrayLike:
    """The mean over 100 triples (a, b, c) of cos(∂Q[a,b,c]/∂x₀, ∂Q[a,b,c]/∂x₁).

    xᵢ is the token embedding at position i, the site `hook_embed`. A Pizza adds its operands'
    embeddings first, and scores near 1. The triples are the authors' fixed ones; their sampling
    error is about 0.04 for a Clock.
    """
    from .gradients import operand_cosines  # here, so that figures and claims need no JAX

    mean: ArrayLike = operand_cosines(network, inputs, _modulus(np.shape(inputs)[0])).mean()
    return mean


def correct_logits(logits: ArrayLike) -> Float[np.ndarray, "a b"]:
    """Q[a, b, a + b], from logits of shape [pair, class]."""
    table, is_correct = _by_pair(logits)
    return np.asarray(np.sum(table, axis=-1, where=is_correct))


def top_wrong_logits(logits: ArrayLike) -> Float[np.ndarray, "a b"]:
    """The largest Q[a, b, c] with c ≠ a + b, from logits of shape [pair, class]."""
    table, is_correct = _by_pair(logits)
    return np.asarray(np.max(table, axis=-1, where=~is_correct, initial=-np.inf))


def distance_irrelevance(logit: Float[np.ndarray, "a b"]) -> float:
    """The mean over d of std(L[a, b] where a − b ≡ d), divided by std(L).

    The paper defines it with L = `correct_logits`; its sweep tables use `top_wrong_logits`. A
    Pizza's logits depend on a − b, and score near 0. The authors index L by (a + b, a − b), which
    needs an odd modulus. Grouping by a − b gives the same number there, and is also defined for an
    even one. NaN if L is constant.
    """
    table = np.asarray(logit, np.float64)
    if table.ndim != 2 or table.shape[0] != table.shape[1]:
        raise UsageError(f"distance_irrelevance takes a p × p table; got shape {table.shape}.")
    a = np.arange(len(table))[:, None]
    by_distance = table[a, (a - a.T) % len(table)]
    return float(by_distance.std(axis=0).mean() / table.std()) if np.ptp(table) > 0 else math.nan


def _modulus(pairs: int) -> int:
    if math.isqrt(pairs) ** 2 != pairs:
        raise UsageError(f"Expected a row for each of the p² pairs; got {pairs} rows.")
    return math.isqrt(pairs)


def _by_pair(logits: ArrayLike) -> tuple[Num[np.ndarray, "a b class"], np.ndarray]:
    rows = np.asarray(logits)
    modulus = _modulus(len(rows))
    answer = np.add.outer(range(modulus), range(modulus)) % modulus
    return rows.reshape(modulus, modulus, -1), answer[..., None] == np.arange(rows.shape[-1])
