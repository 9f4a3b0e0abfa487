"""Intervals over seeds."""

import numpy as np
import pytest
from scipy import stats

import mechinterp as mi
from mechinterp.analysis.statistics import at_confidence

over_seeds = mi.analysis.over_seeds


@pytest.mark.parametrize("n", [2, 4, 30])
def test_a_mean_gets_students_interval(n):
    values = np.random.default_rng(n).normal(3, 2, n)
    interval = stats.t.interval(0.95, n - 1, values.mean(), stats.sem(values))
    assert over_seeds(values, range(n)) == pytest.approx((values.mean(), *interval, n))


def test_more_runs_of_the_same_seeds_do_not_narrow_it():
    values, seeds = [0.1, 0.5, 0.2, 0.9], [7, 3, 11, 5]
    assert over_seeds(values * 25, seeds * 25) == pytest.approx(over_seeds(values, seeds))


def test_a_statistic_of_its_own_agrees_with_the_mean_on_unequal_groups():
    values, seeds = [0.1, 0.5, 0.2, 0.9, 0.4, 0.3], [0, 0, 0, 1, 2, 2]
    assert over_seeds(values, seeds, np.mean) == pytest.approx(over_seeds(values, seeds))


def slope(rows):
    x, y = (rows - rows.mean(axis=0)).T
    return x @ y / (x @ x)


@pytest.mark.parametrize("statistic", [None, slope])
def test_coverage_at_four_seeds_whose_runs_are_correlated(statistic):
    rng = np.random.default_rng(0)
    seeds, x = np.repeat(range(4), 5), np.tile(np.linspace(0, 2, 5), 4)
    covered = []
    for _ in range(1500):
        y = rng.normal(1, 1, 4)[seeds] * x + rng.normal(0, 0.1, 20)  # mean 1, and slope 1
        estimate = over_seeds(np.c_[x, y] if statistic else y, seeds, statistic)
        covered.append(estimate.low < 1 < estimate.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.017)  # three standard errors


def test_too_few_seeds_give_no_interval():
    assert over_seeds([1, 3], [0, 0]) == pytest.approx((2, np.nan, np.nan, 1), nan_ok=True)
    assert over_seeds([], []) == pytest.approx((np.nan, np.nan, np.nan, 0), nan_ok=True)


@pytest.mark.parametrize("values", [[1, 2, 3], [[1, 2], [3, 4]]])
def test_values_that_do_not_match_the_seeds_are_refused(values):
    with pytest.raises(mi.UsageError, match="one seed and one value"):
        over_seeds(values, [0, 1])


def test_thousands_of_seeds_are_left_out_in_groups():
    values, calls = np.random.default_rng(0).normal(size=5000), []

    def counted_mean(rows):
        calls.append(None)
        return rows.mean()

    exact = over_seeds(values, range(5000))
    grouped = over_seeds(values, range(5000), counted_mean)
    assert len(calls) == 1001
    assert grouped.high - grouped.low == pytest.approx(exact.high - exact.low, rel=0.1)


@pytest.mark.parametrize(("n", "k"), [(6, 1), (8, 1), (9, 2), (10, 2), (20, 6), (100, 40)])
def test_a_median_has_the_order_statistics_of_the_sign_tests_table(n, k):
    values = np.random.default_rng(n).permutation(np.arange(1, n + 1))
    expected = ((n + 1) / 2, k, n + 1 - k, n)
    assert mi.analysis.median_over_seeds(values, range(n)) == expected
    assert mi.analysis.median_over_seeds(np.repeat(values, 3), np.repeat(range(n), 3)) == expected


def test_a_medians_interval_covers_on_skewed_and_tied_values():
    generator = np.random.default_rng(0)
    for draws, true in (
        (generator.lognormal(0, 3, (1000, 9)), 1),
        (generator.choice([0, 1, 9], (1000, 9), p=[0.45, 0.1, 0.45]), 1),
    ):
        found = [mi.analysis.median_over_seeds(each, range(9)) for each in draws]
        assert np.mean([each.low <= true <= each.high for each in found]) > 0.945


def test_a_correction_widens_every_interval_and_is_then_undone():
    values, seeds = np.random.default_rng(0).uniform(size=30), range(30)
    methods = [
        lambda: over_seeds(values, seeds),
        lambda: over_seeds(values, seeds, bounds=(0, 1)),
        lambda: mi.analysis.median_over_seeds(values, seeds),
        lambda: mi.analysis.bootstrap_over_seeds(values, seeds, np.mean),
    ]
    usual = [method() for method in methods]
    with at_confidence(0.999):
        wide = [method() for method in methods]
    assert wide[0][1:3] == pytest.approx(
        stats.t.interval(0.999, 29, values.mean(), stats.sem(values))
    )
    assert all(b.low < a.low and a.high < b.high for a, b in zip(usual, wide, strict=True))
    assert methods[0]() == usual[0]
