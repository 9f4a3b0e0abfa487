"""Fourier analysis against the FFT, least squares and closed forms, at odd and even moduli."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_softmax

import mechinterp as mi

analysis = mi.analysis


@given(modulus=st.integers(2, 40), seed=st.integers(0, 100))
def test_the_basis_is_orthonormal_and_the_spectrum_is_the_ffts(modulus, seed):
    basis, frequency = analysis.fourier_basis(modulus)
    assert_allclose(basis @ basis.T, np.eye(modulus), atol=1e-12)
    values = np.random.default_rng(seed).normal(size=(3, modulus))
    power = np.sum(np.abs(np.fft.rfft(values)) ** 2, axis=0) * np.bincount(frequency) / modulus
    assert_allclose(analysis.spectrum(values, axis=1), np.sqrt(power), atol=1e-12)
    parts = [analysis.keep_frequencies(values, [k], axis=1) for k in range(modulus // 2 + 1)]
    assert_allclose(sum(parts), values, atol=1e-12)


def test_key_frequencies():
    t = 2 * np.pi * np.arange(12) / 12
    assert analysis.key_frequencies(9 + np.sin(5 * t) + np.cos(6 * t) + 0.05 * np.cos(t)) == [5, 6]
    assert analysis.key_frequencies(np.ones(12)) == analysis.key_frequencies(np.zeros(12)) == []


def test_gini():
    assert analysis.gini([3, 3, 3]) == 0
    assert analysis.gini([0, 0, 5, 0]) == 3 / 4
    x = np.random.default_rng(0).uniform(size=20)
    assert analysis.gini(x) == pytest.approx(np.abs(x - x[:, None]).mean() / (2 * x.mean()))
    assert np.isnan(analysis.gini([0, 0]))
    with pytest.raises(mi.UsageError, match="at least 0"):
        analysis.gini([1, -1])


@pytest.mark.parametrize(("modulus", "keys"), [(7, [1, 3]), (8, [1, 4])])
def test_restricted_and_excluded_loss_against_least_squares(modulus, keys):
    data = mi.modular_arithmetic(modulus)
    logits = np.random.default_rng(0).normal(0, 3, (modulus**2, modulus + 1))  # with an "=" class
    angles = 2 * np.pi * np.outer(data.inputs.sum(axis=1), keys) / modulus
    waves, kept = np.hstack([np.cos(angles), np.sin(angles)]), logits[:, :modulus]
    projected = waves @ np.linalg.lstsq(waves, kept, rcond=1e-9)[0]

    def losses(values):
        return -log_softmax(values, axis=1)[range(len(values)), data.labels]

    restricted = losses(kept.mean(axis=0) + projected).mean()
    assert analysis.restricted_loss(logits, keys) == pytest.approx(restricted)
    excluded = losses(kept - projected)[[3, 5, 20]].mean()
    assert analysis.excluded_loss(logits, keys, [3, 5, 20]) == pytest.approx(excluded)


def test_a_clock_lives_in_its_own_frequency_alone():
    logits = 200 * analysis.formula_logits("clock", 12, 5)
    assert analysis.restricted_loss(logits, [5]) < 1e-6
    assert analysis.excluded_loss(logits, [5]) == pytest.approx(np.log(12))
    assert analysis.restricted_loss(logits, [4]) == pytest.approx(np.log(12))
    with pytest.raises(mi.UsageError, match="at most 6"):
        analysis.restricted_loss(logits, [7])


def test_variance_explained_is_twice_the_correlation_less_one():
    clock, pizza = (analysis.formula_logits(name, 59, 17) for name in ("clock", "pizza"))
    assert analysis.variance_explained(3 * pizza + 7, pizza) == pytest.approx(1)
    # r = mean|cos| / √mean cos² = 2√2/π
    assert analysis.variance_explained(pizza, clock) == pytest.approx(
        4 * 2**0.5 / np.pi - 1, abs=1e-3
    )
    other = analysis.formula_logits("clock", 59, 3)
    assert analysis.variance_explained(other, clock) == pytest.approx(-1)
    assert np.isnan(analysis.variance_explained(0 * clock, clock))


def test_a_probe_finds_what_is_linear_and_nothing_else():
    x = np.random.default_rng(0).normal(size=(400, 100))
    assert analysis.linear_probe(x, 5 + x[:, :2] - x[:, 3:5]) == pytest.approx(1)
    assert analysis.linear_probe(x, x[:, 0] * x[:, 1]) < 0  # held out, so overfitting shows
    assert np.isnan(analysis.linear_probe(x, np.ones(400)))
