"""The trend test that allows for correlated days is calibrated where the permutation one is not."""

import numpy as np
import pytest
from scipy import linalg, stats

from mechinterp import analysis
from mechinterp.analysis.representations.correlated_days import _NOISES, _Subject

DAYS, MICE = np.tile(np.arange(18), 4), np.repeat(np.arange(4), 18)


def covariance(share, rho, days):
    return share * linalg.toeplitz(rho ** np.arange(days)) + (1 - share) * np.eye(days)


def cohort(rng, rho, slope=0.0, share=1.0):
    """Each mouse has a level and a noise of its own."""
    noise = rng.multivariate_normal(np.zeros(18), covariance(share, rho, 18), 4)
    return noise.ravel() * (1 + MICE / 3) + 10 * MICE + slope * DAYS


def rejections(cohorts, **options):
    return [
        analysis.trend_test(each, DAYS, MICE, 199, **options).p_value <= 0.05 for each in cohorts
    ]


def test_false_alarms_stay_rare_and_trends_are_found():
    rng = np.random.default_rng(0)
    flat, rising = (
        [cohort(rng, 0.5, slope) for _ in range(n)] for slope, n in ((0, 200), (0.4, 20))
    )
    assert np.mean(rejections(flat)) > 0.15
    assert 0.01 < np.mean(rejections(flat, correlated=True)) < 0.09
    assert np.mean(rejections(rising, correlated=True)) > 0.9


def test_white_noise_does_not_hide_a_long_memory():
    """Neighbours correlate at 0.5 here too, but days five apart at 0.16 and not 0.03."""
    rng = np.random.default_rng(0)
    flat = [cohort(rng, 0.75, share=2 / 3) for _ in range(300)]
    assert np.mean(rejections(flat, correlated=True)) < 0.075


def test_the_likelihood_is_that_of_the_contrasts():
    rng = np.random.default_rng(0)
    days, values = np.array([0.0, 1, 2, 5, 6, 9]), rng.normal(size=6)
    variances, deviances = _Subject(days).fit(values[None])[..., 0]
    contrasts = linalg.null_space(np.vander(days, 2).T).T
    expected = [
        -2
        * stats.multivariate_normal.logpdf(
            contrasts @ values,
            cov=variance * contrasts @ covariance(*noise, 6) @ contrasts.T,
        )
        for noise, variance in zip(_NOISES, variances, strict=True)
    ]
    np.testing.assert_allclose(deviances - deviances[0], expected - expected[0], atol=1e-9)
    assert variances[0] == pytest.approx(np.polyfit(days, values, 1, full=True)[1][0] / 4)


def test_order_and_units_play_no_part():
    rng = np.random.default_rng(0)
    values, order = cohort(rng, 0.3, 0.03), rng.permutation(72)
    plain = analysis.trend_test(values, DAYS, MICE, 999, correlated=True)
    other = analysis.trend_test(
        1e-6 * values[order], 7 * DAYS[order], MICE[order], 999, correlated=True
    )
    assert other.p_value == plain.p_value
    assert plain.slope == pytest.approx(analysis.trend_test(values, DAYS, MICE).slope)


def test_two_days_are_too_few_and_a_constant_has_no_trend():
    found = analysis.trend_test(
        [1, 2, 5, 5, 5], [1, 2, 1, 2, 3], list("aabbb"), 99, correlated=True
    )
    assert (found.slopes, found.p_value, found.days) == ({"b": 0}, 1, 3)
