"""The Clock/Pizza metrics on cases whose answers are known."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

import mechinterp as mi

analysis = mi.analysis


def ideal_logits(modulus, algorithm):
    a, b, c = np.ogrid[:modulus, :modulus, :modulus]
    w = 2 * np.pi / modulus
    gain = np.abs(np.cos(w * (a - b) / 2)) if algorithm == "pizza" else 1
    return (gain * np.cos(w * ((a + b - c) % modulus))).reshape(modulus**2, modulus)


@pytest.mark.parametrize("modulus", [59, 60])
def test_distance_irrelevance_tells_a_pizza_from_a_clock(modulus):
    noise = np.random.default_rng(0).normal(0, 1e-3, (modulus**2, modulus))
    pizza, clock = (ideal_logits(modulus, algorithm) for algorithm in ("pizza", "clock"))
    for select in (analysis.correct_logits, analysis.top_wrong_logits):
        assert analysis.distance_irrelevance(select(pizza)) == pytest.approx(0, abs=1e-9)
        assert analysis.distance_irrelevance(select(pizza + noise)) < 0.01
        assert analysis.distance_irrelevance(select(clock + noise)) > 0.95
    assert np.isnan(analysis.distance_irrelevance(analysis.correct_logits(clock)))  # constant


def test_distance_irrelevance_is_a_ratio_of_deviations():
    a, b = np.ogrid[:13, :13]
    table = 3 * np.cos(2 * np.pi * (a + b) / 13) + 4 * np.cos(2 * np.pi * (a - b) / 13)
    assert analysis.distance_irrelevance(table) == pytest.approx(3 / 5)


def test_the_parity_of_the_sum_is_not_taken_for_a_distance():
    total = np.add.outer(range(12), range(12)) % 12
    assert analysis.distance_irrelevance(10 * (total % 2) + (total == 3)) > 0.7
    assert np.isnan(analysis.distance_irrelevance(10 + total % 2))


def test_wrong_logits_include_tokens_beyond_the_modulus():
    logits = np.array([[9, 1, 2], [3, 8, 0], [-2, 7, -1], [6, 5, 4]], float)
    assert analysis.correct_logits(logits).tolist() == [[9, 8], [7, 6]]
    assert analysis.top_wrong_logits(logits).tolist() == [[2, 3], [-1, 5]]


def rotated(columns):
    """The columns in general position in 16 dimensions, away from the origin."""
    basis, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(16, len(columns))))
    return np.stack(columns, axis=1) @ basis.T + 5


def circle(modulus, frequency, radius):
    angle = 2 * np.pi * frequency * np.arange(modulus) / modulus
    return [radius * np.cos(angle), radius * np.sin(angle)]


@pytest.mark.parametrize("modulus", [59, 60])
def test_perfect_circles(modulus):
    embedding = rotated([*circle(modulus, 17, 3), *circle(modulus, modulus - 4, 2)])
    assert analysis.circularity(embedding, modulus) == pytest.approx(1)
    assert list(analysis.embedding_components(embedding, modulus).frequency) == [17, 17, 4, 4]


def test_the_highest_frequency_of_an_even_modulus_is_not_counted_twice():
    alternating, slow = circle(12, 6, 1)[0], circle(12, 1, 1)[0]  # variances 1 and 1/2
    components = analysis.embedding_components(rotated([alternating + slow]), 12, count=1)
    assert list(components.frequency) == [6]
    assert components.purity == pytest.approx([2 / 3])


def test_what_is_not_circular():
    assert analysis.circularity(np.random.default_rng(0).normal(size=(59, 128)), 59) < 0.3
    assert np.isnan(analysis.circularity(rotated(circle(59, 3, 1)), 59))  # only two components
    assert np.isnan(analysis.circularity(np.ones((59, 8)), 59))


class Ideal(nn.Module):
    """Embeds each token on a circle, and applies a formula to the two points."""

    modulus: int
    algorithm: str

    def __call__(self, tokens, site=mi.no_sites):
        table = jnp.asarray(np.stack(circle(self.modulus, 1, 1), axis=1))
        x = site("hook_embed", table[tokens])
        a, b = x[:, 0], x[:, 1]
        if self.algorithm == "clock":
            product = (a[:, 0] + 1j * a[:, 1]) * (b[:, 0] + 1j * b[:, 1])
            return jnp.stack([product.real, product.imag], axis=1) @ table.T
        return jnp.tanh(a + b if self.algorithm == "sum" else a - b) @ table.T


@pytest.mark.parametrize(
    ("algorithm", "modulus", "expected", "tolerance"),
    [
        ("sum", 12, 1, 1e-6),
        ("difference", 131, -1, 1e-6),  # large enough that the triples are sampled
        ("clock", 13, 0, 0.2),  # the mean of cos w(a − b) over 100 triples: 0 ± 0.07
    ],
)
def test_gradient_symmetricity(algorithm, modulus, expected, tolerance):
    network = mi.Network(Ideal(modulus, algorithm), {})
    measured = analysis.gradient_symmetricity(network, mi.modular_arithmetic(modulus).inputs)
    assert float(measured) == pytest.approx(expected, abs=tolerance)


def test_tables_of_the_wrong_shape_are_refused():
    with pytest.raises(mi.UsageError, match="p² pairs; got 10 rows"):
        analysis.correct_logits(np.ones((10, 3)))
    with pytest.raises(mi.UsageError, match="p × p table"):
        analysis.distance_irrelevance(np.ones((9, 3)))
