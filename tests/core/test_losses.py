"""The float32 cross-entropy keeps its relative precision where the usual form collapses."""

import jax
import numpy as np
import optax
from numpy.testing import assert_allclose

import mechinterp as mi


def examples(margins):
    """Float32 logits in which the label leads the best wrong class by each margin."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (len(margins), 11))
    labels = rng.integers(11, size=len(margins))
    is_label = labels[:, None] == np.arange(11)
    logits[is_label] = logits.max(axis=1, where=~is_label, initial=-np.inf) + margins
    return logits.astype(np.float32), labels


def closed_form(logits, labels):
    """With s = Σ exp(wrong − correct): the loss is log(1 + s), and its slope is −s / (1 + s)."""
    is_label = labels[:, None] == np.arange(logits.shape[1])
    logits = logits.astype(np.float64)
    odds = np.where(is_label, 0, np.exp(logits - logits[is_label][:, None]))
    s = odds.sum(axis=1, keepdims=True)
    return np.log1p(s[:, 0]), np.where(is_label, -s, odds) / (1 + s)


def value_and_gradient(loss, logits, labels):
    return jax.device_get(jax.jit(jax.vmap(jax.value_and_grad(loss)))(logits, labels))


def test_value_and_gradient_match_float64():
    logits, labels = examples(np.concatenate([np.linspace(10, 60, 51), [-200, -10, 0, 1]]))
    value, gradient = value_and_gradient(mi.cross_entropy, logits, labels)
    expected_value, expected_gradient = closed_form(logits, labels)
    assert value.dtype == gradient.dtype == np.float32
    # Rounding a difference of 60 to float32 already moves its exponential by 2e-6.
    assert_allclose(value, expected_value, rtol=1e-5)
    assert_allclose(gradient, expected_gradient, rtol=1e-5)


def test_the_usual_form_fails_at_those_margins():
    logits, labels = examples(np.linspace(20, 60, 41))
    usual = optax.softmax_cross_entropy_with_integer_labels
    value, gradient = value_and_gradient(usual, logits, labels)
    expected_value, expected_gradient = closed_form(logits, labels)
    at_label = (np.arange(len(labels)), labels)
    assert np.all(np.abs(value / expected_value - 1) > 0.5)
    assert np.all(np.abs(gradient[at_label] / expected_gradient[at_label] - 1) > 0.5)


def test_a_perfect_accuracy_is_exactly_one():
    logits, labels = examples(np.ones(697))
    accuracy = jax.jit(mi.accuracy)
    assert accuracy(logits, labels) == 1
    labels[:97] = (labels[:97] + 1) % 11
    assert_allclose(accuracy(logits, labels), 600 / 697, rtol=1e-6)
