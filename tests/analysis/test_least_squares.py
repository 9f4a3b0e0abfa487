import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from sklearn.linear_model import Ridge

import mechinterp as mi
from mechinterp.analysis import LeastSquares, Regression

shapes = {"rows": st.integers(1, 12), "features": st.integers(1, 8), "seed": st.integers(0, 999)}


@given(**shapes, copies=st.integers(0, 2))
def test_the_decomposition_is_exact_for_any_ideal_weights(rows, features, seed, copies):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(rows, features)) * 10 ** rng.uniform(-2, 2, features)
    inputs = np.column_stack([inputs, *[inputs[:, 0]] * copies])
    targets, (ideal, *points) = rng.normal(size=rows), rng.normal(size=(4, features + copies))
    fit = LeastSquares(inputs)
    assert fit.rank == min(rows, features)
    weights = np.linalg.pinv(inputs, 1e-12) @ targets
    parts = fit.decompose(targets, ideal, points)
    assert fit.weights(targets) == pytest.approx(weights, rel=1e-7, abs=1e-9)
    assert parts.terms.sum(axis=-1) + parts.bias == pytest.approx(points @ (weights - ideal))


@given(**shapes)
def test_scores_equal_those_of_predicting_every_test_row(rows, features, seed):
    rng = np.random.default_rng(seed)
    inputs, targets = rng.normal(1, size=(20, features)), rng.normal(3, size=20)
    order = rng.permutation(20)
    splits = Regression(inputs, targets).splits(order, [rows, 15])
    train, test = order[:rows], order[rows:]
    weights = Ridge(0.3, fit_intercept=False).fit(inputs[train], targets[train]).coef_
    ours = splits.fit.weights(splits.targets, ridge=0.3)
    errors = inputs @ weights - targets
    assert splits.train_mse(ours)[0] == pytest.approx(np.mean(errors[train] ** 2))
    assert splits.test_mse(ours, 0.7)[0] == pytest.approx(np.mean((errors[test] + 0.7) ** 2))


@pytest.mark.parametrize("size", [2, 5, 10, 15, 25, 30, 39])
def test_the_gaussian_closed_form_agrees_with_simulation(size):
    features, noise, draws = 20, 10, 2000
    rng = np.random.default_rng(size)
    inputs = rng.normal(size=(draws, size, features))
    targets = inputs.sum(axis=-1) + rng.normal(0, np.sqrt(noise), (draws, size))
    risks = noise + np.sum((LeastSquares(inputs).weights(targets) - 1) ** 2, axis=-1)
    low, high = sorted((size, features))
    expected = noise + max(features - size, 0) + noise * low / (high - low - 1)
    assert abs(risks.mean() - expected) < 3.5 * risks.std() / np.sqrt(draws) < 0.1 * expected


def test_no_small_singular_value_is_cut_off():
    inputs = np.diag([1e9, 1, 1e-9])
    assert LeastSquares(inputs).weights([1, 1, 1]) == pytest.approx([1e-9, 1, 1e9])
    assert LeastSquares(linalg.hilbert(9)).rank == 9  # a condition number of 5e11
    assert not jax.config.jax_enable_x64


def test_dependent_columns_move_the_peak_to_the_rank():
    rng = np.random.default_rng(0)
    free, groups = rng.normal(size=(500, 6)), np.eye(2)[rng.integers(2, size=500)]
    inputs = np.column_stack([free, free[:, :2] @ [0.1, 3], groups, np.ones(500), np.zeros(500)])
    targets = free.sum(axis=1) + rng.normal(size=500)
    table = Regression(inputs, targets)
    assert table.rank == 8
    assert table.ideal_weights == pytest.approx(np.linalg.pinv(inputs, 1e-10) @ targets)
    splits = table.splits([rng.permutation(500) for _ in range(200)], np.arange(1, 20))
    errors = splits.test_mse(splits.fit.weights(splits.targets))
    assert splits.sizes[np.median(errors, axis=0).argmax()] == 8
    assert errors.max() < 1e9


def test_the_ideal_error_does_not_depend_on_units():
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(20_000, 3)), rng.normal(size=20_000)
    expected = np.linalg.lstsq(inputs, targets + inputs[:, 2])[1] / 20_000
    table = Regression(inputs * [1e18, 1, 1e-9], targets + inputs[:, 2])
    assert (table.rank, table.ideal_mse) == (3, pytest.approx(expected.item(), rel=1e-10))


@pytest.mark.parametrize(
    ("order", "sizes"), [([0, 0], [2]), ([0, 1], [3]), ([0, 1], [0]), (range(4), [4])]
)
def test_a_bad_split_is_refused(order, sizes):
    with pytest.raises(mi.UsageError):
        Regression(np.eye(4), np.ones(4)).splits(order, sizes)
