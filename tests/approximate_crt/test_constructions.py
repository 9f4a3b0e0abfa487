"""The constructive networks add, and the analysis recovers what was planted in them."""

import itertools
import tracemalloc

import numpy as np
import pytest
from mechinterp.experiments.approximate_crt.constructions import approximate_network, exact_network
from numpy.testing import assert_allclose

import mechinterp as mi

analysis = mi.analysis


def logits(network):
    data = mi.modular_arithmetic(network.module.vocabulary)
    return np.asarray(network(data.inputs)), data.labels


@pytest.mark.parametrize(("phases", "error"), [(5, 0.13), (8, 0.06), (16, 0.012)])
def test_a_cluster_tends_to_a_cosine(phases, error):
    found, _ = logits(approximate_network(59, [4], phases))
    assert error / 2 < np.abs(found - analysis.formula_logits("clock", 59, 4)).max() < error


@pytest.mark.parametrize(
    ("modulus", "frequencies"),
    [(59, [4, 21, 22, 24]), (91, [8, 25, 35, 42]), (66, [5, 11, 22, 33])],
)
def test_planted_frequencies_and_phases_are_recovered(modulus, frequencies):
    network = approximate_network(modulus, frequencies, phases=5)
    found, labels = logits(network)
    assert np.array_equal(found.argmax(axis=1), labels)

    clusters, grid = analysis.Clusters(network), 2 * np.pi * np.arange(5) / 5
    f, *planted = np.array(list(itertools.product(frequencies, grid, grid))).T
    waves = np.exp(1j * np.array(planted))
    waves = np.where(2 * f == modulus, waves.real, waves)  # at n/2 only the cosine is left
    fits = clusters.fits
    assert np.array_equal(fits.frequency, f)
    assert_allclose(fits.amplitude * np.exp(1j * fits.phase), waves, atol=1e-6)
    assert_allclose(fits.r_squared, 1)
    assert sorted(clusters.frequencies) == frequencies
    assert clusters.substituted_accuracy() == 1
    assert_allclose(clusters.phase_agreement()[2 * f < modulus], 1)
    assert_allclose(
        sum(map(clusters.contribution, frequencies)),
        found[clusters.pairs @ [modulus, 1]],
        atol=1e-4,
    )
    for frequency in frequencies:
        assert clusters.cosine_r_squared(frequency) > 0.99
        assert clusters.equivariance(frequency) > 0.98


def test_the_exact_network_modulo_105():
    network = exact_network([3, 5, 7])
    found, labels = logits(network)
    is_answer = labels[:, None] == np.arange(105)
    assert network.module.width == 83
    assert_allclose(found[is_answer], 3, atol=1e-4)
    assert found[~is_answer].max() == pytest.approx(2, abs=1e-4)
    cosets = [analysis.approximate_coset(105, f, 10, radius=0) for f in (35, 21, 15)]
    assert [coset[0] for coset in cosets] == [1, 0, 3]
    assert set.intersection(*map(set, cosets)) == {10}


@pytest.mark.parametrize("factors", [(3, 5, 7), (2, 9)])
def test_planted_cosets_are_recovered(factors):
    n, clusters = np.prod(factors), analysis.Clusters(exact_network(factors), max_pairs=20_000)
    assert set(clusters.frequencies) == {n // q for q in factors}
    planted = [(q, r) for q in factors for r in range(q) for _ in range(q)]
    active = clusters.activations().reshape(n, n, -1).max(axis=1) > 0.5
    for j, (q, r) in enumerate(planted):
        centre = round(clusters.fits.shift[0, j])
        coset = analysis.approximate_coset(n, clusters.fits.frequency[j], centre, radius=0)
        assert list(coset) == list(range(r, n, q)) == list(np.flatnonzero(active[:, j]))


def test_a_random_network_has_none_of_this_structure():
    rng = np.random.default_rng(0)
    params = {"layers_0": {"W": rng.normal(size=(118, 200)), "b": np.zeros(200)}}
    params["unembed"] = {"W_U": rng.normal(size=(200, 59))}
    clusters = analysis.Clusters(
        mi.Network(mi.MLP(59, 200, 1, "concatenate", one_hot=True), params)
    )
    assert len(clusters.frequencies) > 20
    assert "simple" not in clusters.fits.kind
    assert clusters.substituted_accuracy() < 0.05
    assert clusters.coset_share() < 0.3
    assert clusters.cosine_r_squared(clusters.frequencies[0]) < 0.01
    assert abs(clusters.equivariance(clusters.frequencies[0])) < 0.1
    assert abs(clusters.phase_agreement().mean()) < 0.2


def test_a_large_modulus_needs_no_array_over_all_pairs():
    network = approximate_network(4999, [7, 1234], phases=5)
    tracemalloc.start()
    clusters = analysis.Clusters(network, max_pairs=100)
    assert sorted(clusters.frequencies) == [7, 1234]
    assert clusters.cosine_r_squared(1234) > 0.99
    assert clusters.coset_share() == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 4999**2  # bytes: half of one float32 for each pair


def test_impossible_constructions_are_refused():
    with pytest.raises(mi.UsageError, match="coprime"):
        exact_network([4, 6])
    with pytest.raises(mi.UsageError, match="from 1 to 29"):
        approximate_network(59, [30])
