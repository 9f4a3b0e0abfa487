"""Verdicts on networks built by hand to be Clocks and Pizzas."""

import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mechinterp as mi

pytestmark = pytest.mark.usefixtures("implicit_broadcasts")  # the models stand for a user's

analysis = mi.analysis
FREQUENCIES, RADII = (1, 5), (2.0, 1.0)


class HandBuilt(nn.Module):
    """Element `order[i]` sits at residue i of two circles. `algorithms` says what each computes."""

    order: tuple[int, ...]
    algorithms: tuple[str, str]
    elements: int

    def __call__(self, tokens, site=mi.no_sites):
        p = len(self.order)
        waves = np.zeros((self.elements, 2), complex)
        waves[list(self.order)] = np.exp(2j * np.pi * np.outer(range(p), FREQUENCIES) / p)
        table = np.stack([waves.real, waves.imag], axis=-1) * np.array(RADII)[:, None]
        x = site("hook_embed", jnp.asarray(table.reshape(-1, 4))[tokens]).reshape(-1, 2, 2, 2)
        a, b = jnp.moveaxis((x[..., 0] + 1j * x[..., 1]) / np.array(RADII), 1, 0)
        middle = (a + b) / 2
        doubled = {"clock": a * b, "pizza": middle**2 / jnp.sqrt(jnp.abs(middle**2) + 1e-12)}
        total = jnp.stack([doubled[name][:, i] for i, name in enumerate(self.algorithms)], axis=1)
        is_zero = ~np.isin(range(self.elements), self.order)  # of multiplication
        return jnp.real(total @ waves.conj().T) + 9 * is_zero * jnp.asarray(is_zero)[tokens].any(
            1, keepdims=True
        )


def hand_built(modulus, *algorithms):
    return mi.Network(HandBuilt(tuple(range(modulus)), algorithms, modulus), {})


def test_a_pizza():
    found = analysis.diagnose(hand_built(13, "pizza", "pizza"), mi.modular_arithmetic(13))
    assert (found.verdict, found.accuracy, found.key_frequencies) == ("Pizza", 1, [1, 5])
    assert found.gradient_symmetricity == pytest.approx(1)
    assert found.distance_irrelevance == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("modulus", [13, 12])
def test_a_clock(modulus):
    found = analysis.diagnose(hand_built(modulus, "clock", "clock"), mi.modular_arithmetic(modulus))
    assert (found.verdict, found.key_frequencies) == ("Clock", [1, 5])
    assert np.isnan(found.distance_irrelevance)  # 0/0, and not whatever rounding makes of it


@pytest.mark.parametrize("by", ["components", "frequency"])
def test_a_mixture_shows_in_its_circles(by):
    adder = analysis.Adder(hand_built(13, "pizza", "clock"), mi.modular_arithmetic(13))
    pizza, clock = adder.circles(2, by)
    assert (pizza.frequency, clock.frequency) == FREQUENCIES
    assert pizza.variance_explained["pizza"] == pytest.approx(1, abs=1e-4)
    assert clock.variance_explained["clock"] == pytest.approx(1, abs=1e-4)
    assert max(pizza.variance_explained["clock"], clock.variance_explained["pizza"]) < 0.85
    assert np.hypot(*pizza.points.T) == pytest.approx(RADII[0])


def test_frequency_p_over_two_takes_one_component_not_two():
    t = 2 * np.pi * np.arange(12) / 12
    waves = [3 * np.cos(6 * t), 2 * np.cos(t), 2 * np.sin(t), np.cos(5 * t), np.sin(5 * t)]
    model, data = mi.MLP(12, 5), mi.modular_arithmetic(12)
    params = model.init(jax.random.key(0), data.inputs)["params"]
    network = mi.Network(model, params | {"embed": {"W_E": np.stack(waves, axis=1)}})
    _, first, second = analysis.Adder(network, data).circles(3)
    assert (first.frequency, second.frequency) == (1, 5)
    assert np.hypot(*second.points.T) == pytest.approx(1, abs=1e-5)


def test_pairs_out_of_order_are_refused():
    inputs, labels = mi.modular_arithmetic(13)
    shuffled = mi.Dataset(np.roll(inputs, 1, axis=0), np.roll(labels, 1))
    with pytest.raises(mi.UsageError, match="all pairs in order"):
        analysis.diagnose(hand_built(13, "pizza", "pizza"), shuffled)


def test_multiplication_is_read_by_its_logarithms():
    powers = tuple(pow(2, i, 13) for i in range(12))
    network = mi.Network(HandBuilt(powers, ("clock", "clock"), 13), {})
    found = analysis.diagnose(network, mi.modular_arithmetic(13, "multiply"))
    assert (found.accuracy, found.key_frequencies) == (1, [1, 5])
    assert found.operand_circularity == pytest.approx(1)
    assert analysis.diagnose(network, mi.modular_arithmetic(13)).verdict == "not solved"


def test_a_table_without_circles_has_undefined_metrics():
    data = mi.operation_table(np.maximum.outer(range(13), range(13)))
    found = analysis.diagnose(hand_built(13, "pizza", "pizza"), data)
    assert np.isnan([found.distance_irrelevance, found.circularity]).all()
    assert found.key_frequencies == []
    with pytest.raises(mi.UsageError, match="not addition under any names"):
        analysis.Adder(hand_built(13, "pizza", "pizza"), data)


@pytest.mark.parametrize(
    ("metrics", "verdict"),
    [
        ((0.999, 1, 1, 0), "not solved"),
        ((1, 0.99, 1, 0), "non-circular"),
        ((1, 0.995, 0.99, 0.7), "metrics disagree"),
        ((1, 0.995, 0.5, 0.3), "metrics disagree"),
        ((1, np.nan, 0.5, 0.9), "undefined"),
    ],
)
def test_the_other_verdicts(metrics, verdict):
    names = (
        "accuracy",
        "operand_circularity",
        "gradient_symmetricity",
        "distance_irrelevance_wrong_logit",
    )
    assert analysis.classify(**dict(zip(names, metrics, strict=True))) == verdict


@given(size=st.integers(2, 20), seed=st.integers(0, 1000))
def test_addition_is_recognised_under_any_names(size, seed):
    rng = np.random.default_rng(seed)
    a, b, c = (rng.permutation(size) for _ in range(3))
    table = c[np.add.outer(a, b) % size]
    order = analysis.cyclic_order(table.ravel())
    for i, j in itertools.product(range(size), repeat=2):
        assert table[order.a[i], order.b[j]] == order.c[(i + j) % size]


def test_orders_of_the_built_in_operations():
    def order(*task):
        return analysis.cyclic_order(mi.modular_arithmetic(*task).labels)

    assert np.array_equal(order(6), [range(6)] * 3)
    assert list(order(5, "subtract").b) == [0, 4, 3, 2, 1]
    assert list(order(7, "multiply").a) == [1, 3, 2, 6, 4, 5]
    assert order(8, "multiply") is None
    assert analysis.cyclic_order(np.bitwise_xor.outer(range(4), range(4)).ravel()) is None
