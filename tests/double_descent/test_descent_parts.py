"""The autoencoder's data and loss, and the spectral law, against closed forms."""

import jax
import numpy as np
import pytest
from mechinterp.experiments.double_descent import autoencoder
from mechinterp.experiments.double_descent.measures.spectrum import law_distance, marchenko_pastur
from mechinterp.experiments.double_descent.measures.superposition import dimensionality
from scipy import integrate


def test_vectors_have_unit_norm_and_the_right_sparsity():
    vectors = np.asarray(autoencoder.draw(jax.random.key(0), 4000, 50, 0.02).dense(50))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-6)
    assert np.mean(vectors > 0) == pytest.approx(0.02 / (1 - 0.98**50), rel=0.03)
    assert np.sum(vectors > 0, axis=0).min() > 80  # 126 are expected of each feature


@pytest.mark.parametrize("cells", [2**24, 200])
def test_the_loss_is_the_dense_formula_in_one_block_or_many(cells, monkeypatch):
    examples = autoencoder.draw(jax.random.key(0), 23, 30, 0.1)
    rng, x = np.random.default_rng(0), np.asarray(examples.dense(30))
    W, b = rng.normal(size=(3, 30)), rng.normal(size=30)
    monkeypatch.setattr(autoencoder, "_CELLS_AT_ONCE", cells)
    found = autoencoder.loss(autoencoder.Autoencoder(30, 3), {"W": W, "b": b}, examples)
    assert found == pytest.approx(np.sum((np.maximum(x @ W.T @ W + b, 0) - x) ** 2) / 23, rel=1e-5)


def test_dimensionality_of_a_pentagon_and_of_orthogonal_vectors():
    angles = 2 * np.pi * np.arange(5) / 5
    assert dimensionality(np.column_stack([np.cos(angles), np.sin(angles)])) == pytest.approx(0.4)
    assert list(dimensionality(np.diag([3, 1, 0]))) == [1, 1, 0]


@pytest.mark.parametrize("ratio", [0.01, 0.25, 1.0])
def test_the_law_is_the_integral_of_its_density(ratio):
    low, high = (1 - np.sqrt(ratio)) ** 2, (1 + np.sqrt(ratio)) ** 2
    below_one, _ = integrate.quad(
        lambda t: np.sqrt((high - t) * (t - low)) / (2 * np.pi * ratio * t), low, 1
    )
    found = marchenko_pastur(np.array([low - 1, 1, high + 1]), ratio)
    assert found == pytest.approx([0, below_one, 1], abs=1e-5)
    assert law_distance(np.ones(100), ratio) >= 0.5
