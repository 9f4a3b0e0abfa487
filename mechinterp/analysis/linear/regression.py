"""Linear fits to some rows of a table, each scored on all the other rows.

The table is reduced once to the triangular factor T of [X | Y]. Then ‖Xβ − Y‖ = ‖T(β, −1)‖, and a
test error is that less the training rows' part: it costs the same for a million rows as for 50.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real
from numpy.typing import ArrayLike

from ...errors import UsageError
from .least_squares import LeastSquares, equal_columns, rounding_level

_ROWS_AT_ONCE = 8192

Weights = Float[np.ndarray, "... feature"]
PerSplit = Float[np.ndarray, "*batch size"]


class Regression:
    """A table of inputs and targets, for a linear model with no intercept.

    Args:
        inputs: finite numbers, as [row, feature].
        targets: a finite number for each row.

    Attributes:
        ideal_weights: the least-squares fit of least norm to all rows.
        ideal_mse: that fit's mean squared error.
        rank: the number of independent columns.
        singular_values: the whole table's, as many as its rank.
    """

    def __init__(
        self, inputs: Real[ArrayLike, "row feature"], targets: Real[ArrayLike, "row"]
    ) -> None:
        self.inputs, self.targets = np.asarray(inputs, np.float64), np.asarray(targets, np.float64)
        if (
            self.inputs.ndim != 2
            or self.targets.shape != self.inputs.shape[:1]
            or not self.inputs.size
        ):
            raise UsageError(
                "A regression needs inputs of rows by features and one target a row; got shapes "
                f"{self.inputs.shape} and {self.targets.shape}."
            )
        rows, features = self.inputs.shape
        self._factor = np.zeros((features + 1, features + 1))
        self._sums = np.append(self.inputs.sum(axis=0), self.targets.sum())
        if not np.isfinite(self._sums).all():
            raise UsageError("The inputs or the targets hold NaN or infinite values.")
        for start in range(0, rows, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            block = np.column_stack([self.inputs[part], self.targets[part]])
            self._factor = np.asarray(np.linalg.qr(np.vstack([self._factor, block]), "r"))

        scaled, (lengths,) = equal_columns(self._factor[:, :-1])
        left, values, right = np.linalg.svd(scaled, full_matrices=False)
        rank = self.rank = int(np.sum(values > rounding_level(rows, features) * values[0]))
        fit = (self._factor[:, -1] @ left[:, :rank] / values[:rank]) @ right[:rank] / lengths
        self.ideal_mse = float(self._squared_error(fit, 1) / rows)
        unused = np.linalg.qr((right[rank:] / lengths).T)[0]
        self.ideal_weights: Weights = fit - unused @ (fit @ unused)
        self.singular_values = np.linalg.svdvals(self._factor[:, :-1])[:rank]

    def splits(self, order: Int[ArrayLike, "*batch row"], sizes: Int[ArrayLike, "size"]) -> Splits:
        """Nested training sets: the first N rows of an order, each tested on all other rows.

        Args:
            order: row numbers from 0, each at most once, as [..., row]. Leading axes hold several
                orders.
            sizes: the values of N. Each must leave a row to test on.
        """
        order, sizes = np.asarray(order), np.atleast_1d(sizes)
        if sizes.min() < 1 or sizes.max() > min(order.shape[-1], len(self.targets) - 1):
            raise UsageError(
                "Each size must be at least 1, within the order, and leave a test row."
            )
        rows = order[..., : sizes.max()]
        if (np.diff(np.sort(rows), axis=-1) == 0).any() or rows.min() < 0:
            raise UsageError("An order must list rows from 0, each at most once.")
        return Splits(self, rows, sizes)

    def _squared_error(self, weights: Weights, target_weight: float) -> np.ndarray:
        errors = weights @ self._factor[:, :-1].T - target_weight * self._factor[:, -1]
        return np.asarray(np.sum(errors**2, axis=-1))


class Factors(NamedTuple):
    """The parts of a test error, as `Splits.factors` gives them. Each is [..., size].

    The notation is that of `Decomposition`, and R is the last mode.

    Attributes:
        squared_bias: the mean square of the bias, over the test rows.
        squared_variance_term: the mean square of the sum over modes.
        inverse_singular_value: 1/σ_R.
        test_projection: the root mean square of x·v_R.
        residual_projection: |u_R·E|.
    """

    squared_bias: PerSplit
    squared_variance_term: PerSplit
    inverse_singular_value: PerSplit
    test_projection: PerSplit
    residual_projection: PerSplit


class Splits:
    """Nested training sets as one batch, from `Regression.splits`.

    They are padded with rows of zeros, which change no fit.

    Args:
        table: the `Regression` that the rows come from.
        rows: the rows of the largest training set in their order, as [..., row].
        sizes: how many of those each training set has.

    Attributes:
        targets: each training set's, as [..., size, row].
        fit: the `LeastSquares` of the training sets. `fit.weights(targets)` fits them all.
    """

    def __init__(self, table: Regression, rows: np.ndarray, sizes: np.ndarray) -> None:
        self._table, self.sizes = table, sizes
        self._test_rows = len(table.targets) - sizes
        present = np.arange(rows.shape[-1]) < sizes[:, None]
        inputs = table.inputs[rows][..., None, :, :] * present[..., None]
        self.targets: Float[np.ndarray, "*batch size row"] = (
            table.targets[rows][..., None, :] * present
        )
        self.fit = LeastSquares(inputs, table.rank)

    def train_mse(self, weights: Weights, targets: np.ndarray | None = None) -> PerSplit:
        """The mean squared error on each training set, as [..., size].

        Args:
            weights: [..., size, feature], or one vector for all.
            targets: others for the same rows, as [..., size, row]. By default the table's.
        """
        errors = self.predictions(weights) - (self.targets if targets is None else targets)
        return np.asarray(np.sum(errors**2, axis=-1) / self.sizes)

    def test_mse(self, weights: Weights, offset: ArrayLike = 0.0) -> PerSplit:
        """The mean of (x·weights + offset − y)² over the rows that were not trained on.

        Args:
            weights: [..., size, feature], or one vector for all.
            offset: a constant that is added to every prediction: one number, or [..., size].
        """
        errors, sums = self.predictions(weights) - self.targets, self._table._sums
        squares = self._table._squared_error(weights, 1) - np.sum(errors**2, axis=-1)
        total = weights @ sums[:-1] - sums[-1] - errors.sum(axis=-1)
        shift = np.asarray(offset)
        return np.asarray(np.maximum((squares + 2 * shift * total) / self._test_rows + shift**2, 0))

    def test_mean_square(self, weights: Weights) -> PerSplit:
        """The mean of (x·weights)² over the rows that were not trained on.

        Args:
            weights: [..., size, feature], or one vector for all.
        """
        trained = np.sum(self.predictions(weights) ** 2, axis=-1)
        squares = self._table._squared_error(weights, 0) - trained
        return np.asarray(np.maximum(squares, 0) / self._test_rows)

    def predictions(self, weights: Weights) -> Float[np.ndarray, "*batch size row"]:
        """The predictions x·weights on the training rows, as [..., size, row].

        Args:
            weights: [..., size, feature], or one vector for all.
        """
        return np.asarray((self.fit.inputs @ weights[..., None])[..., 0])

    def factors(self) -> Factors:
        """The size of each part of the test error."""
        ideal = self._table.ideal_weights
        residuals = self.targets - self.predictions(ideal)
        value, left, right = self.fit.last_mode
        return Factors(
            self.test_mean_square(self.fit.unseen(ideal)),
            self.test_mean_square(self.fit.weights(residuals)),
            1 / np.where(value > 0, value, np.inf),
            np.sqrt(self.test_mean_square(right)),
            np.abs(np.sum(left * residuals, axis=-1)),
        )
