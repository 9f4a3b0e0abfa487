"""Which algorithm does a network use for modular addition? The metrics of Zhong et al. (2023).

Q[a, b, c] is the logit of class c on input (a, b). Row a * p + b of `inputs` and of `logits` holds
that pair, as in `mechinterp.modular_arithmetic`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Num, Real
from numpy.typing import ArrayLike

from ...errors import UsageError

if TYPE_CHECKING:
    from jaxtyping import Array

    from ...models.network import Network

_ROUNDING = 1e-5


def operand_gradients(network: Network, inputs: ArrayLike) -> Float[Array, "triple 2 width"]:
    """The gradients of a logit with respect to each operand's embedding.

    They are ∂Q[a,b,c]/∂x₀ and ∂Q[a,b,c]/∂x₁ at 100 triples (a, b, c): the authors' fixed ones.
    Q[a,b,c] is the logit of c on (a, b), and xᵢ is the token embedding at position i.

    Args:
        network: one with a `hook_embed` site.
        inputs: the tokens of all p² pairs, with (a, b) at row a * p + b.

    Returns:
        An array [triple, 2, width].
    """
    from .gradients import at_fixed_triples  # here, so that figures and claims need no JAX

    network.check(inputs)
    gradients: Array = at_fixed_triples(network, inputs, modulus_of(np.shape(inputs)[0]))
    return gradients


def gradient_symmetricity(
    network: Network, inputs: ArrayLike, basis: Float[np.ndarray, "direction width"] | None = None
) -> Float[Array, ""]:
    """The mean cosine between the two `operand_gradients` (Zhong et al. 2023).

    A Pizza adds its operands' embeddings first, and scores near 1. The sampling error of the
    triples is about 0.04 for a Clock.

    Args:
        network: one with a `hook_embed` site.
        inputs: the tokens of all p² pairs, with (a, b) at row a * p + b.
        basis: orthonormal rows, [direction, width], on which the gradients are first projected. By
            default they are taken whole.
    """
    gradients = operand_gradients(network, inputs)
    if basis is not None:
        gradients = gradients @ basis.T
    unit = gradients / (gradients**2).sum(axis=-1, keepdims=True) ** 0.5
    return (unit[:, 0] * unit[:, 1]).sum(axis=-1).mean()


def correct_logits(logits: ArrayLike) -> Float[np.ndarray, "a b"]:
    """The logit of the right answer a + b, as a table [a, b].

    Args:
        logits: on all p² pairs, as [pair, class], with (a, b) at row a * p + b.
    """
    table, is_correct = by_pair(logits)
    return np.asarray(np.sum(table, axis=-1, where=is_correct))


def top_wrong_logits(logits: ArrayLike) -> Float[np.ndarray, "a b"]:
    """The largest logit of any answer but a + b, as a table [a, b].

    Args:
        logits: on all p² pairs, as [pair, class], with (a, b) at row a * p + b.
    """
    table, is_correct = by_pair(logits)
    return np.asarray(np.max(table, axis=-1, where=~is_correct, initial=-np.inf))


def distance_irrelevance(logit: Real[np.ndarray, "a b"]) -> float:
    """How little a logit depends on a − b (Zhong et al. 2023).

    It is the mean over d of std(L[a, b] where a − b ≡ d), divided by std(L).

    The paper defines it with L = `correct_logits`; its sweep tables use `top_wrong_logits`. A
    Pizza's logits depend on a − b, and score near 0. The authors index L by (a + b, a − b), which
    needs an odd modulus. Grouping by a − b gives the same number there. For an even one, a − b and
    a + b share their parity, so we first take out what the parity explains. NaN if L is constant,
    as in a perfect Clock: what varies then is float32 rounding.

    Args:
        logit: L, as a p × p table [a, b].
    """
    table = np.asarray(logit, np.float64)
    if table.ndim != 2 or table.shape[0] != table.shape[1]:
        raise UsageError(f"distance_irrelevance takes a p × p table; got shape {table.shape}.")
    a = np.arange(len(table))[:, None]
    by_distance = table[a, (a - a.T) % len(table)]
    for parity in (0, 1) if len(table) % 2 == 0 else ():
        by_distance[:, parity::2] -= by_distance[:, parity::2].mean()
    varies = by_distance.std() > _ROUNDING * np.abs(table).max()
    return float(by_distance.std(axis=0).mean() / by_distance.std()) if varies else math.nan


def share_correct(logits: ArrayLike, answers: ArrayLike) -> float:
    """The accuracy. NaN logits are wrong, though argmax takes the first NaN for the largest."""
    values = np.asarray(logits)
    return float(np.mean((values.argmax(axis=-1) == answers) & ~np.isnan(values).any(axis=-1)))


def require_all_pairs(inputs: ArrayLike) -> None:
    tokens = np.asarray(inputs)
    if tokens.ndim == 2 and tokens.shape[1] >= 2:
        a, b = tokens.T[:2].reshape(2, modulus_of(len(tokens)), -1)
        if (a == a[:, :1]).all() and (b == b[:1]).all():
            return
    raise UsageError("The data must hold all pairs in order, with (a, b) at row a * p + b.")


def modulus_of(pairs: int) -> int:
    if math.isqrt(pairs) ** 2 != pairs:
        raise UsageError(f"Expected a row for each of the p² pairs; got {pairs} rows.")
    return math.isqrt(pairs)


def by_pair(logits: ArrayLike) -> tuple[Num[np.ndarray, "a b class"], np.ndarray]:
    """Logits as [a, b, class], and where the class is a + b."""
    rows = np.asarray(logits)
    modulus = modulus_of(len(rows))
    if rows.ndim != 2 or rows.shape[1] < modulus:
        raise UsageError(f"Expected logits of shape [p², p or more classes]; got {rows.shape}.")
    answer = np.add.outer(range(modulus), range(modulus)) % modulus
    return rows.reshape(modulus, modulus, -1), answer[..., None] == np.arange(rows.shape[-1])
