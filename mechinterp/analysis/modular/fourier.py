"""Fourier analysis over the residues of any modulus p, and the measures of Nanda et al. (2023).

A frequency k runs from 0 to p // 2. Each has a cosine and a sine of 2πkt/p, except 0 and, for an
even modulus, p/2, which have a cosine only.
"""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from ...errors import UsageError, require_integer
from .addition import by_pair


def fourier_basis(modulus: int) -> tuple[Float[np.ndarray, "wave p"], Int[np.ndarray, "wave"]]:
    """The real Fourier basis over the residues of a modulus.

    Args:
        modulus: p, the number of residues.

    Returns:
        A matrix of p orthonormal rows (the constant, then cosine and sine for k = 1, 2, …), and
        each row's k. At an even modulus, k = p/2 has a cosine only.
    """
    require_integer("The modulus", modulus, 2)
    index = np.arange(modulus)
    frequency = (index + 1) // 2
    angle = 2 * np.pi * (np.outer(frequency, index) % modulus) / modulus
    waves = np.where(((index % 2 == 0) & (index > 0))[:, None], np.sin(angle), np.cos(angle))
    return waves / np.linalg.norm(waves, axis=1, keepdims=True), frequency


def spectrum(values: ArrayLike, axis: int = 0) -> Float[np.ndarray, "frequency"]:
    """The norm of an array at each frequency of the residues, from 0 to p // 2.

    Cosine, sine and all other axes are pooled, so the squares sum to the squared norm of `values`.

    Args:
        values: an array with an entry for each residue along one axis, such as an embedding.
        axis: the axis of the p residues.

    Example:
        >>> import numpy as np
        >>> wave = np.cos(2 * np.pi * 3 * np.arange(8) / 8)
        >>> mi.analysis.spectrum(wave).round(3)
        array([0., 0., 0., 2., 0.])
    """
    norms = _wave_norms(values, axis)
    return np.sqrt(np.bincount(fourier_basis(len(norms))[1], norms**2))


def key_frequencies(values: ArrayLike, axis: int = 0, threshold: float = 0.1) -> list[int]:
    """The frequencies k ≥ 1 that stand out in an array's `spectrum`, in increasing order.

    Nanda et al. read them off the neuron-to-logit map W_L by eye. The threshold is ours.

    Args:
        values: an array with an entry for each residue along one axis.
        axis: the axis of the p residues.
        threshold: the share of the largest norm at any k ≥ 1 that a key frequency exceeds.
    """
    whole = spectrum(values, axis)
    floor = max(threshold * whole[1:].max(), 1e-12 * whole[0])  # a constant has none
    return [k for k in range(1, len(whole)) if whole[k] > floor]


def keep_frequencies(values: ArrayLike, frequencies: Sequence[int], axis: int = 0) -> np.ndarray:
    """The orthogonal projection of an array on some frequencies, in the array's own shape.

    Args:
        values: an array with an entry for each residue along one axis.
        frequencies: those to keep, each from 0 to p // 2. Frequency 0 is the mean.
        axis: the axis of the p residues.
    """
    array = np.moveaxis(np.asarray(values, np.float64), axis, -1)
    basis, frequency = fourier_basis(array.shape[-1])
    for k in frequencies:
        require_integer("Each frequency", k, 0, array.shape[-1] // 2)
    kept = basis[np.isin(frequency, frequencies)]
    return np.asarray(np.moveaxis(array @ kept.T @ kept, -1, axis))


def gini(values: ArrayLike) -> float:
    """The Gini coefficient: how unevenly a total is spread over some values.

    It is Σᵢ (2i − n − 1) xᵢ / (n Σx), for x sorted upwards and i from 1 (Hurley and Rickard 2009).

    0 if all are equal, and 1 − 1/n if one holds everything. NaN if all are zero.

    Args:
        values: numbers of at least 0, in any shape.
    """
    x = np.sort(np.asarray(values, np.float64), axis=None)
    if (x < 0).any():
        raise UsageError("The Gini coefficient is defined for values of at least 0.")
    n = len(x)
    return float((2 * np.arange(1, n + 1) - n - 1) @ x / (n * x.sum())) if x.any() else math.nan


def fourier_gini(values: ArrayLike, axis: int = 0) -> float:
    """How sparse an array is in the Fourier basis.

    It is the `gini` of the array's norms on each of the p basis rows, the constant included.

    Args:
        values: an array with an entry for each residue along one axis.
        axis: the axis of the p residues.
    """
    return gini(_wave_norms(values, axis))


def restricted_loss(
    logits: ArrayLike, frequencies: Sequence[int], rows: ArrayLike | None = None
) -> float:
    """The cross-entropy with only some frequencies kept in the logits (Nanda et al. 2023).

    It is that of mean(Q) + Σₖ PₖQ. For each class, Pₖ projects the logits Q on cos and sin of 2πk(a
    + b)/p. As in their code, that is two directions for each k, and classes beyond p are dropped.

    Args:
        logits: Q on all p² pairs, as [pair, class], with (a, b) at row a * p + b.
        frequencies: the k to keep, such as the `key_frequencies`.
        rows: the pairs to average over. By default all.
    """
    table, answers = _residue_logits(logits)
    return _loss(_of_sum(table, answers, [0, *frequencies]), answers, rows)


def excluded_loss(
    logits: ArrayLike, frequencies: Sequence[int], rows: ArrayLike | None = None
) -> float:
    """The cross-entropy with some frequencies taken out of the logits (Nanda et al. 2023).

    It is that of Q − Σₖ PₖQ, in the notation of `restricted_loss`.

    Args:
        logits: Q on all p² pairs, as [pair, class], with (a, b) at row a * p + b.
        frequencies: the k to take out, such as the `key_frequencies`.
        rows: the pairs to average over. By default all; the paper uses the training set.
    """
    table, answers = _residue_logits(logits)
    return _loss(table - _of_sum(table, answers, frequencies), answers, rows)


def _wave_norms(values: ArrayLike, axis: int) -> Float[np.ndarray, "wave"]:
    array = np.moveaxis(np.asarray(values, np.float64), axis, 0)
    coefficients = fourier_basis(len(array))[0] @ array.reshape(len(array), -1)
    return np.asarray(np.linalg.norm(coefficients, axis=1))


def _residue_logits(logits: ArrayLike) -> tuple[Float[np.ndarray, "pair p"], np.ndarray]:
    table, is_correct = by_pair(logits)
    modulus = len(table)
    return table[..., :modulus].reshape(-1, modulus).astype(float), is_correct.argmax(-1).ravel()


def _of_sum(table: np.ndarray, answers: np.ndarray, frequencies: Sequence[int]) -> np.ndarray:
    """Every sum has p pairs, so the projection is that of the mean logits at each sum."""
    modulus = table.shape[1]
    by_sum = table[np.argsort(answers)].reshape(modulus, modulus, modulus).mean(axis=1)
    return np.asarray(keep_frequencies(by_sum, frequencies)[answers])


def _loss(table: np.ndarray, answers: np.ndarray, rows: ArrayLike | None) -> float:
    margins = table - table[np.arange(len(table)), answers][:, None]
    largest = margins.max(axis=1)
    losses = largest + np.log(np.exp(margins - largest[:, None]).sum(axis=1))
    return float((losses if rows is None else losses[np.asarray(rows)]).mean())
