"""Cosets on the paper's examples, and neuron fits against least squares on all pairs."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mechinterp as mi

analysis = mi.analysis


def wave(modulus, frequency, shift=0):
    return np.cos(2 * np.pi * frequency * (np.arange(modulus) - shift) / modulus)


def test_the_papers_examples():
    assert [analysis.step_size(*each) for each in [(66, 11), (67, 11), (91, 35)]] == [1, 61, 8]
    assert np.array_equal(
        np.flatnonzero(wave(66, 11) > 0), analysis.approximate_coset(66, 11, 0, 1)
    )


@given(modulus=st.integers(2, 120), data=st.data())
def test_a_wave_is_a_function_of_cayley_distance_and_positive_on_one_arc(modulus, data):
    frequency, centre = (data.draw(st.integers(1, modulus - 1)) for _ in range(2))
    length = modulus // math.gcd(modulus, frequency)
    assert_allclose(analysis.remap(wave(modulus, frequency), frequency), wave(length, 1), atol=1e-9)
    distance = analysis.cayley_distance(modulus, frequency, centre)
    assert_allclose(
        wave(modulus, frequency, centre), np.cos(2 * np.pi * distance / length), atol=1e-9
    )
    assert analysis.is_approximate_coset(wave(modulus, frequency, centre + 0.37) > 0.123, frequency)


def test_what_is_no_approximate_coset():
    assert not analysis.is_approximate_coset(wave(59, 8) > 0, 4)  # two arcs
    assert not analysis.is_approximate_coset(np.arange(66) == 0, 11)  # part of a coset


@given(modulus=st.integers(4, 13), seed=st.integers(0, 100))
def test_fits_are_the_best_least_squares_fits_on_all_pairs(modulus, seed):
    tables = np.random.default_rng(seed).normal(size=(2, modulus, 1))
    target, (a, b) = (tables[0] + tables[1].T).ravel(), mi.modular_arithmetic(modulus).inputs.T

    def fitted(frequency):
        angles = 2 * np.pi * frequency * np.stack([a, b, 0 * a], axis=1) / modulus
        design = np.hstack([np.cos(angles), np.sin(angles)])
        return design @ np.linalg.lstsq(design, target, rcond=1e-9)[0]

    fits = analysis.fit_neurons(tables)
    scores = [fitted(k).var() / target.var() for k in range(1, modulus // 2 + 1)]
    assert fits.frequency[0] == 1 + np.argmax(scores)
    assert fits.r_squared[0] == pytest.approx(max(scores))
    assert fits.two_sine_r_squared[0] == pytest.approx(sum(sorted(scores)[-2:]))
    assert_allclose(
        fits.tables()[0, a, 0] + fits.tables()[1, b, 0], fitted(fits.frequency[0]), atol=1e-9
    )


def test_kinds_of_neuron():
    columns = [wave(91, 30) + 0.5 * wave(91, k) for k in (30, 31, 1, 8)] + [np.ones(91)]
    fits = analysis.fit_neurons([np.stack(columns, axis=1)] * 2)
    assert list(fits.kind[:4]) == ["simple", "fine-tuning", "fine-tuning", "mixed"]
    assert np.isnan(fits.r_squared[4])
