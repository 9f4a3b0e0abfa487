"""The double-descent ablation grid in one batch a data set, against a NumPy loop over its fits.

California and WHO are replaced by Gaussian numbers of their shapes, which cost the same.
"""

import statistics
import time

import numpy as np
from mechinterp.experiments.double_descent import datasets
from mechinterp.experiments.double_descent.measures import linear

import mechinterp as mi

REPEATS = 50


def batched(name: str, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Test errors by variant, repeat and size. Training errors are computed too."""
    table = mi.analysis.Regression(inputs, targets)
    orders = [linear.shuffled_rows(len(targets), seed) for seed in range(REPEATS)]
    splits = table.splits(orders, linear.SIZES)
    found = linear.ablated(table, splits, linear.CUTOFFS, linear.kept_modes(name))
    plain = linear.unablated(table, splits)["test_mse"]
    rest = [*found["cutoff_test_mse"], *found["projection_test_mse"]]
    return np.array([plain, *rest, found["no_residuals_test_mse"]])


def looped(name: str, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The same, with one SVD a split and a prediction for every test row."""
    ideal, errors = inputs @ np.linalg.lstsq(inputs, targets)[0], []
    for seed in range(REPEATS):
        order = linear.shuffled_rows(len(targets), seed)
        x, y, clean = inputs[order], targets[order], ideal[order]
        for n in linear.SIZES:
            left, values, right = np.linalg.svd(x[:n], full_matrices=False)
            counts = [None, *(np.sum(values >= c) for c in linear.CUTOFFS)]
            variants = [(y, k) for k in (*counts, *linear.kept_modes(name))] + [(clean, None)]
            for labels, k in variants:
                weights = (labels[:n] @ left[:, :k] / values[:k]) @ right[:k]
                errors.append(np.mean((x[n:] @ weights - labels[n:]) ** 2))
    return np.moveaxis(np.reshape(errors, (REPEATS, len(linear.SIZES), -1)), -1, 0)


def stand_in(rows: int, features: int) -> mi.analysis.Regression:
    values = np.random.default_rng(0).normal(size=(rows, features + 1))
    return mi.analysis.Regression(values[:, 1:], values[:, 0])


def tables(options, machine):
    sets = {
        "california": stand_in(20_640, 8),
        "diabetes": datasets.diabetes(),
        "who": stand_in(1_649, 17),
        "student_teacher": datasets.student_teacher(),
    }
    results, seconds = {}, {batched: [], looped: []}
    for form in [batched, looped] * options.repeats:
        began = time.perf_counter()
        results[form] = [form(name, each.inputs, each.targets) for name, each in sets.items()]
        seconds[form].append(time.perf_counter() - began)
    for each, found, expected in zip(sets.values(), *results.values(), strict=True):
        np.testing.assert_allclose(found, expected, 1e-4, 1e-9 * np.mean(each.targets**2))
    rows = [{"form": f.__name__, "seconds": statistics.median(s)} for f, s in seconds.items()]
    yield f"The ablation grid: {sum(map(np.size, results[batched])):,} fits, which agree", rows
