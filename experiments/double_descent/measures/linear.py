"""One repeat of the paper's protocol: nested training sets, fitted as they are and tampered with.

Each function returns arrays whose last axis is the training set's size, after one for the levels.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

import mechinterp as mi

from .. import datasets

SIZES = np.arange(1, 40)
CUTOFFS = tuple(np.logspace(-3, 0, 7))
RIDGES = (1e-3, 0.1, 10.0)
STRENGTHS = (0.1, 0.316, 1.0, 3.16, 10.0, 31.6)
_POINTS_CHECKED = 100

Arrays = dict[str, np.ndarray]


def shuffled_rows(count: int, seed: int) -> np.ndarray:
    """Seeds 0 to 49 give the training sets of the authors' 50 repeats."""
    return np.random.RandomState(seed).permutation(count)[::-1]


def kept_modes(name: str) -> Sequence[int]:
    return range(5, 26, 5) if name == "student_teacher" else range(1, 11)


def unablated(table: mi.analysis.Regression, splits: mi.analysis.Splits) -> Arrays:
    weights = splits.fit.weights(splits.targets)
    return {
        "threshold": np.asarray(table.rank),
        "sizes": splits.sizes,
        "train_mse": splits.train_mse(weights),
        "test_mse": splits.test_mse(weights),
    }


def ablated(
    table: mi.analysis.Regression,
    splits: mi.analysis.Splits,
    cutoffs: Sequence[float],
    modes: Sequence[int],
) -> Arrays:
    """Without small singular values, with test points in the leading modes, without residuals."""
    fit, targets = splits.fit, splits.targets
    cut = np.array([fit.weights(targets, cutoff=cutoff) for cutoff in cutoffs])
    projected = np.array([fit.weights(targets, modes=count) for count in modes])
    ideal_targets = splits.predictions(table.ideal_weights)
    refitted = fit.weights(ideal_targets)
    return {
        "cutoff_levels": np.asarray(cutoffs),
        "cutoff_train_mse": splits.train_mse(cut),
        "cutoff_test_mse": splits.test_mse(cut),
        "projection_levels": np.asarray(modes),
        "projection_test_mse": splits.test_mse(projected),
        "no_residuals_train_mse": splits.train_mse(refitted, ideal_targets),
        "no_residuals_test_mse": splits.test_mean_square(refitted - table.ideal_weights),
    }


def with_scaled_cutoff(table: mi.analysis.Regression, splits: mi.analysis.Splits) -> Arrays:
    """A cut-off in the data's own units: σ_min(X) √(D / n), for the whole table X of n rows.

    That is the smallest singular value that D rows would have, if they had the table's covariance.
    """
    cutoff = table.singular_values[-1] * np.sqrt(table.rank / len(table.targets))
    weights = splits.fit.weights(splits.targets, cutoff=cutoff)
    return {
        "scaled_cutoff_levels": np.array([cutoff]),
        "scaled_cutoff_test_mse": splits.test_mse(weights)[None],
        "scaled_cutoff_modes": np.sum(splits.fit.singular_values >= cutoff, axis=-1),
    }


def with_scaled_poison(table: mi.analysis.Regression, splits: mi.analysis.Splits) -> Arrays:
    """The largest of the paper's strengths, in units of the ideal fit's root mean square error."""
    found = attacked(splits, [STRENGTHS[-1] * np.sqrt(table.ideal_mse)])
    return {f"scaled_{name}": found[name] for name in ("poisoned_levels", "poisoned_test_mse")}


def with_ridge(splits: mi.analysis.Splits, ridges: Sequence[float]) -> Arrays:
    weights = np.array([splits.fit.weights(splits.targets, ridge=ridge) for ridge in ridges])
    return {"ridge_levels": np.asarray(ridges), "ridge_test_mse": splits.test_mse(weights)}


def attacked(splits: mi.analysis.Splits, strengths: Sequence[float]) -> Arrays:
    """α·v_R added to every test input, or α·u_R to the training targets before the fit."""
    _, left, right = splits.fit.last_mode
    weights = splits.fit.weights(splits.targets)
    poisoned = splits.targets + np.multiply.outer(strengths, left)
    refitted = splits.fit.weights(poisoned)
    shifts = np.multiply.outer(strengths, np.sum(right * weights, axis=-1))
    return {
        "shifted_levels": np.asarray(strengths),
        "shifted_test_mse": splits.test_mse(weights, shifts),
        "poisoned_levels": np.asarray(strengths),
        "poisoned_train_mse": splits.train_mse(refitted, poisoned),
        "poisoned_test_mse": splits.test_mse(refitted),
    }


def ablations(run: mi.Run) -> Mapping[str, ArrayLike]:
    table, order, splits = _repeat(run)
    found = unablated(table, splits) | ablated(
        table, splits, CUTOFFS, kept_modes(run.config.data.name)
    )
    found |= with_scaled_cutoff(table, splits) | with_ridge(splits, RIDGES)
    found |= splits.factors()._asdict()
    scale, rank = np.mean(table.targets**2), splits.fit.rank
    return _compact(found) | {
        "test_mse_at_threshold": found["test_mse"][table.rank - 1],
        # Exact statements need independent rows, or columns. The others are counted.
        "interpolation_error": _worst(found["train_mse"] / scale, rank == SIZES),
        "no_residuals_error": _worst(found["no_residuals_test_mse"] / scale, rank == table.rank),
        "dependent_sets": np.sum(rank < np.minimum(SIZES, table.rank)),
        "identity_error": _identity_error(table, splits, table.inputs[order[-_POINTS_CHECKED:]]),
    }


def attacks(run: mi.Run) -> Mapping[str, ArrayLike]:
    table, _, splits = _repeat(run)
    found = unablated(table, splits) | attacked(splits, STRENGTHS)
    found |= with_scaled_poison(table, splits)
    change = np.abs(found["poisoned_train_mse"] - found["train_mse"]).max()
    return _compact(found) | {"poisoned_train_change": change / np.mean(table.targets**2)}


def smallest_singular_values(run: mi.Run) -> Arrays:
    table, _, splits = _repeat(run)
    smallest = splits.fit.last_mode[0]
    return _compact(unablated(table, splits) | {"smallest_singular_value": smallest})


def _repeat(run: mi.Run) -> tuple[mi.analysis.Regression, np.ndarray, mi.analysis.Splits]:
    table = datasets.load(run.config.data)
    order = shuffled_rows(len(table.targets), run.seed)
    return table, order, table.splits(order, SIZES)


def _identity_error(
    table: mi.analysis.Regression, splits: mi.analysis.Splits, points: np.ndarray
) -> float:
    """The largest gap between the decomposition's two sides, over the largest prediction."""
    parts = splits.fit.decompose(splits.targets, table.ideal_weights, points)
    fitted, ideal = splits.fit.weights(splits.targets) @ points.T, points @ table.ideal_weights
    gap = np.abs(fitted - ideal - parts.terms.sum(axis=-1) - parts.bias).max(axis=-1)
    return float(np.max(gap / np.maximum(np.abs(fitted).max(axis=-1), np.abs(ideal).max())))


def _worst(values: np.ndarray, where: np.ndarray) -> float:
    return float(values[where].max()) if where.any() else np.nan


def _compact(found: Arrays) -> Arrays:
    """Curves are computed in float64, and stored to the seven digits that a median can use."""
    return {k: v.astype(np.float32) if k.endswith("mse") else v for k, v in found.items()}
