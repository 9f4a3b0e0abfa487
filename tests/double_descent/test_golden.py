"""Against values from a second implementation, which fits one split at a time."""

import json

import numpy as np
import pytest
from mechinterp.experiments.double_descent import datasets
from mechinterp.experiments.double_descent.measures import linear, polynomial

NAMES = ["california_housing", "diabetes", "who_life_expectancy", "student_teacher"]


@pytest.fixture(scope="module")
def folder(reference_data):
    return reference_data / "double_descent"


@pytest.fixture(scope="module")
def golden(folder):
    return json.loads((folder / "golden.json").read_text())


@pytest.fixture(scope="module")
def tables(folder):
    loaded = [
        datasets.california(str(folder / "cal_housing.data")),
        datasets.diabetes(),
        datasets.who(str(folder / "Life Expectancy Data.csv")),
        datasets.student_teacher(),
    ]
    return dict(zip(NAMES, loaded, strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_the_tables_and_their_ideal_fits(name, tables, golden):
    table, expected = tables[name], golden["datasets"][name]
    assert (
        table.inputs.shape
        == (expected["rows"], table.rank)
        == (len(table.targets), expected["features"])
    )
    assert table.inputs[0] == pytest.approx(expected["first_row"], rel=1e-6)
    assert table.inputs.mean(axis=0) == pytest.approx(expected["column_means"], rel=1e-6)
    assert table.ideal_mse == pytest.approx(expected["full_data_mse"], rel=1e-6)
    if "beta_star" in expected:
        assert table.ideal_weights == pytest.approx(expected["beta_star"], rel=1e-6)


@pytest.mark.parametrize("index", range(5))
@pytest.mark.parametrize("name", NAMES)
def test_every_case(name, index, tables, golden):
    table, case = tables[name], golden["datasets"][name]["cases"][index]
    tolerance, noise = 1e-4 if "who" in name else 1e-6, 1e-9 * np.mean(table.targets**2)

    def check(found, expected):
        for ours, theirs in zip(np.ravel(found), np.ravel(expected), strict=True):
            is_zero = abs(theirs) < 1e-6 * noise
            assert abs(ours) < noise if is_zero else ours == pytest.approx(theirs, tolerance, 0)

    def column(kind, key):
        return [row[key] for row in case[kind]]

    splits = table.splits(case["train_rows"], [case["n_train"]])
    found = (
        linear.unablated(table, splits)
        | linear.ablated(table, splits, column("cutoff", "cutoff"), column("test_projection", "k"))
        | linear.with_ridge(splits, column("ridge", "lam"))
        | linear.attacked(splits, column("adversarial_test", "alpha"))
    )
    weights = splits.fit.weights(splits.targets)
    check(splits.fit.singular_values, case["singular_values"])
    check(weights, case["beta_hat"])
    for part in ("train_mse", "test_mse"):
        check(found[part], case["unablated"][part])
        check(found[f"no_residuals_{part}"], case["no_residuals"][part])
        check(found[f"cutoff_{part}"], column("cutoff", part))
        check(found[f"poisoned_{part}"], column("adversarial_train", part))
    check(found["projection_test_mse"], column("test_projection", "test_mse"))
    check(found["shifted_test_mse"], column("adversarial_test", "test_mse"))
    check(found["ridge_test_mse"], column("ridge", "test_mse"))
    ridged = [splits.fit.weights(splits.targets, ridge=each) for each in column("ridge", "lam")]
    check(splits.train_mse(np.array(ridged)), column("ridge", "train_mse"))

    factors, expected = splits.factors(), case["decomposition"]
    check(factors[:2], [expected["mean_squared_bias"], expected["mean_squared_variance_term"]])
    check(factors[2:], list(expected["last_mode"].values()))
    points = np.delete(table.inputs, case["train_rows"], axis=0)
    parts = splits.fit.decompose(splits.targets, table.ideal_weights, points)
    error = parts.terms.sum(axis=-1) + parts.bias
    check(np.mean(error**2), expected["mean_squared_error_against_ideal"])
    check(parts.bias.mean() ** 2, expected["squared_mean_bias"])


@pytest.mark.parametrize("name", NAMES)
def test_the_first_fifty_seeds_are_the_authors_splits(name, tables, golden):
    table = tables[name]
    orders = [linear.shuffled_rows(len(table.targets), seed) for seed in range(50)]
    errors = linear.unablated(table, table.splits(orders, linear.SIZES))["test_mse"]
    expected = golden["datasets"][name]["authors_splits_mean_test_mse"]
    assert errors.mean(axis=0) == pytest.approx(expected, rel=1e-4)


def test_the_polynomial_cases(golden):
    points = np.array(golden["polynomial"]["train_x"])
    for case in golden["polynomial"]["cases"]:
        _, train, test = polynomial.fit(points, case["P"])
        assert train == pytest.approx(case["train_mse"], rel=1e-6, abs=1e-9)
        assert test == pytest.approx(case["test_mse"], rel=1e-6)
