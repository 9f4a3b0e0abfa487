"""Boundaries, and the intervals that go with them."""

import numpy as np
import pytest
from scipy import special, stats

import mechinterp as mi

analysis = mi.analysis


def test_a_planted_boundary_is_found():
    rng = np.random.default_rng(0)
    x, width = rng.uniform(size=20_000), rng.integers(4, size=20_000)
    outcome = rng.uniform(size=20_000) < special.expit(-15 * (x - 0.3 - 0.1 * width))
    assert analysis.fit_boundary(x, outcome, width) == pytest.approx((0.3, 0.1), abs=0.01)


def test_degenerate_outcomes():
    x = [0.0, 0.2, 0.7, 1.0]
    assert 0.2 < analysis.fit_boundary(x, [1, 1, 0, 0]).position < 0.7
    assert np.isnan(analysis.fit_boundary(x, [1, 1, 0, 0], [5] * 4).slope)
    assert np.isnan(analysis.fit_boundary(x, [1] * 4).position)
    assert np.isnan(analysis.fit_boundary([], []).position)


@pytest.mark.parametrize("count", [0, 3, 10])
def test_a_share_has_the_exact_interval(count):
    found = analysis.share_over_seeds(np.arange(10) < count, range(10))
    expected = stats.binomtest(count, 10).proportion_ci(method="exact")
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_the_bootstrap_resamples_seeds_not_runs():
    values = np.random.default_rng(0).normal(size=200)
    once = analysis.bootstrap_over_seeds(values, range(200), np.mean)
    assert once.high - once.low == pytest.approx(2 * 1.96 * values.std() / 200**0.5, rel=0.1)
    copied = analysis.bootstrap_over_seeds(values.repeat(5), np.arange(200).repeat(5), np.mean)
    assert copied == pytest.approx(once)


def test_a_statistic_that_is_often_undefined_gets_no_interval():
    found = analysis.bootstrap_over_seeds([0, 0, 0, 1], range(4), lambda x: x.max() or np.nan)
    assert found.value == 1
    assert np.isnan([found.low, found.high]).all()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e9, 1e10), (1e-9, 0)])
def test_a_boundary_is_scikit_learns_in_any_units(scale, offset):
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    x, width = rng.uniform(size=60), rng.integers(4, size=60)
    outcome = x + rng.normal(0, 0.2, 60) < 0.3 + 0.1 * width
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    along, across = model.fit(np.stack([x, width], axis=1), outcome).coef_[0]
    position, slope = analysis.fit_boundary(scale * x + offset, outcome, width)
    expected = -model.intercept_[0] / along, -across / along
    assert ((position - offset) / scale, slope / scale) == pytest.approx(expected)


def test_a_boundary_refuses_missing_values():
    with pytest.raises(mi.UsageError, match="finite"):
        analysis.fit_boundary([0, np.nan, 1], [1, 0, 0])
