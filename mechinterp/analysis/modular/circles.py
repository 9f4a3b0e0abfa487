"""Circles in a token embedding."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from ...errors import UsageError


class Components(NamedTuple):
    """Principal components of an embedding, largest first."""

    scores: Float[np.ndarray, "token component"]
    frequency: Int[np.ndarray, "component"]
    purity: Float[np.ndarray, "component"]
    directions: Float[np.ndarray, "component width"]


def embedding_components(embedding: ArrayLike, modulus: int, count: int = 4) -> Components:
    """The leading principal components of an embedding, and how sinusoidal each one is.

    For scores v, purity = max over k of 2 |Σₜ v[t] exp(2πikt/p)|² / (p Σₜ v[t]²), and the frequency
    is that k, from 1 to p/2 (Zhong et al. 2023, as in their code). The Fourier sum covers the first
    p tokens, while the PCA and the denominator cover all. At k = p/2, which the authors' odd
    modulus never meets, there is no sine, so we drop the factor 2. A component without variance has
    purity NaN.

    Args:
        embedding: [token, width], with the residues first and in order.
        modulus: p, the number of residues.
        count: how many components to give.

    Returns:
        A named tuple of `scores` [token, component], each component's `frequency` and `purity`, and
        `directions` [component, width].
    """
    table = np.asarray(embedding, np.float64)
    if table.ndim != 2 or not 2 <= modulus <= len(table):
        raise UsageError(
            f"Expected [token, width] with {modulus} tokens or more; got {table.shape}."
        )
    left, singular, right = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    scores = (left * singular)[:, :count]
    # The sign of a component is arbitrary: fix it so that figures are the same everywhere.
    sign = np.where(scores[np.abs(scores).argmax(axis=0), range(scores.shape[1])] < 0, -1, 1)
    scores, directions = scores * sign, right[:count] * sign[:, None]

    power = 2 * np.abs(np.fft.rfft(scores[:modulus], axis=0)[1:]) ** 2
    if modulus % 2 == 0:
        power[-1] /= 2
    varies = singular[:count] > 1e-6 * singular[0]
    energy = np.where(varies, modulus * np.sum(scores**2, axis=0), np.nan)
    purity = np.clip(power.max(axis=0) / energy, 0, 1)
    return Components(scores, power.argmax(axis=0) + 1, purity, directions)


def circularity(embedding: ArrayLike, modulus: int) -> float:
    """The mean purity of the first four principal components (Zhong et al. 2023).

    The paper calls a network circular at 0.995 and above. NaN if there are not four components.

    Args:
        embedding: [token, width], with the residues first and in order.
        modulus: p, the number of residues.
    """
    purity = embedding_components(embedding, modulus, 4).purity
    return float(purity.mean()) if len(purity) == 4 else float("nan")
