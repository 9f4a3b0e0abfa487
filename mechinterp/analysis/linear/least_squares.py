"""Least squares by the SVD, for a batch of matrices at once.

This is NumPy in float64. So it runs on the CPU whatever JAX's device is, and switches nothing on.
No Gram matrix is formed, since that would square the condition number.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real
from numpy.typing import ArrayLike

from ...errors import UsageError


class Decomposition(NamedTuple):
    """A least-squares fit's error against ideal weights, split into its modes and its bias.

    x·β̂ − x·β* = Σ_r (1/σ_r)(x·v_r)(u_r·E) + (Πx − x)·β* (Schaeffer et al. 2023).

    E is the training residual of β*, and Π projects on the training inputs' span. The identity is
    exact for any β*. Modes beyond the rank are zero.

    Attributes:
        inverse_singular_value: 1/σ_r, as [..., mode].
        test_projection: x·v_r, as [..., point, mode].
        residual_projection: u_r·E, as [..., mode].
        bias: (Πx − x)·β*, as [..., point].
    """

    inverse_singular_value: Float[np.ndarray, "*batch mode"]
    test_projection: Float[np.ndarray, "*batch point mode"]
    residual_projection: Float[np.ndarray, "*batch mode"]
    bias: Float[np.ndarray, "*batch point"]

    @property
    def terms(self) -> Float[np.ndarray, "*batch point mode"]:
        """Each mode's product of the three factors. Their sum is the variance term."""
        gain = self.inverse_singular_value * self.residual_projection
        return np.asarray(self.test_projection * gain[..., None, :])


class LeastSquares:
    """The SVD X = Σ_r σ_r u_r v_rᵀ of a batch of matrices, and the fits that follow from it.

    No mode is dropped for being small. The only ones left out are rounding error from exactly
    dependent rows or columns, judged with the columns at equal length so that units play no part.
    Signs are fixed so that each v_r's entry of largest magnitude is positive.

    Args:
        inputs: X, as [..., row, feature]. A row of zeros counts as absent.
        max_rank: a known limit on each matrix's rank. By default there is none.

    Attributes:
        rank: each matrix's number of modes.
        singular_values: σ_r in falling order, as [..., mode]. They are zero beyond the rank.
        left: u_r, as [..., mode, row].
        right: v_r, as [..., mode, feature].
    """

    def __init__(
        self, inputs: Real[ArrayLike, "*batch row feature"], max_rank: ArrayLike | None = None
    ) -> None:
        self.inputs = np.asarray(inputs, np.float64)
        if self.inputs.ndim < 2 or not self.inputs.size or not np.isfinite(self.inputs).all():
            raise UsageError("The inputs must be finite numbers, as rows by features.")
        left, values, right = np.linalg.svd(self.inputs, full_matrices=False)
        self.rank: Int[np.ndarray, "*batch"] = _rank(self.inputs, values, max_rank)
        kept = np.arange(values.shape[-1]) < self.rank[..., None]
        largest = np.take_along_axis(right, np.abs(right).argmax(-1, keepdims=True), -1)[..., 0]
        signs = np.sign(largest) * kept
        self.singular_values: Float[np.ndarray, "*batch mode"] = values * kept
        self.left: Float[np.ndarray, "*batch mode row"] = left.mT * signs[..., None]
        self.right: Float[np.ndarray, "*batch mode feature"] = right * signs[..., None]

    def weights(
        self,
        targets: Real[ArrayLike, "*batch row"],
        *,
        cutoff: float = 0.0,
        modes: int | None = None,
        ridge: float = 0.0,
    ) -> Float[np.ndarray, "*batch feature"]:
        """The least-squares fit of least norm, β̂ = Σ_r (u_r·Y) v_r / σ_r, as [..., feature].

        Args:
            targets: Y, as [..., row].
            cutoff: keep only the modes with σ_r of at least this.
            modes: keep only this many leading modes. The predictions are those of the whole fit on
                inputs that are projected on these modes.
            ridge: λ in ‖Xβ − Y‖² + λ‖β‖², which puts σ_r / (σ_r² + λ) in place of 1 / σ_r.
        """
        if min(cutoff, ridge, modes or 0) < 0:
            raise UsageError("The cutoff, the modes and the ridge cannot be negative.")
        values = self.singular_values
        kept = (values >= cutoff) & (
            np.arange(values.shape[-1]) < (np.inf if modes is None else modes)
        )
        gain = kept * _inverse(values + ridge * _inverse(values))
        return _combined(gain * _applied(self.left, targets), self.right)

    def unseen(
        self, weights: Real[ArrayLike, "... feature"]
    ) -> Float[np.ndarray, "*batch feature"]:
        """The part of some weights that no training input bears on: (I − Π)β.

        Args:
            weights: β, as [..., feature].
        """
        return np.asarray(weights - _combined(_applied(self.right, weights), self.right))

    def decompose(
        self,
        targets: Real[ArrayLike, "*batch row"],
        ideal_weights: Real[ArrayLike, "... feature"],
        points: Real[ArrayLike, "... point feature"],
    ) -> Decomposition:
        """Split the fit's error at some points, against the ideal weights' prediction.

        Args:
            targets: Y, as [..., row].
            ideal_weights: β*, as [..., feature].
            points: the test inputs x, as [..., point, feature].
        """
        residuals = targets - _applied(self.inputs, ideal_weights)
        return Decomposition(
            _inverse(self.singular_values),
            np.asarray(points, np.float64) @ self.right.mT,
            _applied(self.left, residuals),
            -_applied(np.asarray(points), self.unseen(ideal_weights)),
        )

    @property
    def last_mode(
        self,
    ) -> tuple[
        Float[np.ndarray, "*batch"],
        Float[np.ndarray, "*batch row"],
        Float[np.ndarray, "*batch feature"],
    ]:
        """The smallest mode that is kept: σ_R, u_R and v_R, at the rank R."""
        chosen = np.arange(self.singular_values.shape[-1]) == self.rank[..., None] - 1
        value = np.sum(self.singular_values * chosen, axis=-1)
        return value, _combined(chosen, self.left), _combined(chosen, self.right)


def rounding_level(rows: int, features: int) -> float:
    """The share of the largest singular value below which one is rounding error."""
    return float(10 * max(features, np.sqrt(rows)) * np.finfo(np.float64).eps)


def equal_columns(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With every column at length 1, and the lengths that were divided out."""
    lengths = np.linalg.norm(matrix, axis=-2, keepdims=True)
    lengths[lengths == 0] = 1
    return matrix / lengths, lengths


def _rank(inputs: np.ndarray, values: np.ndarray, most: ArrayLike | None) -> np.ndarray:
    level, present = rounding_level(*inputs.shape[-2:]), inputs != 0
    limit = np.minimum(present.any(axis=-1).sum(axis=-1), present.any(axis=-2).sum(axis=-1))
    limit = np.array(limit if most is None else np.minimum(limit, most))
    # Equal columns raise a condition number by at most √features (van der Sluis 1969), so most
    # matrices need no second SVD.
    clear = np.sum(values > level * np.sqrt(inputs.shape[-1]) * values[..., :1], axis=-1)
    if (unsure := clear < limit).any():
        scaled = np.linalg.svdvals(equal_columns(inputs[unsure])[0])
        limit[unsure] = np.minimum(limit[unsure], np.sum(scaled > level * scaled[:, :1], axis=-1))
    return limit


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(1, values, out=np.zeros_like(values), where=values > 0))


def _applied(matrices: np.ndarray, vectors: ArrayLike) -> np.ndarray:
    return np.asarray((matrices @ np.asarray(vectors, np.float64)[..., None])[..., 0])


def _combined(coefficients: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return _applied(rows.mT, coefficients)
