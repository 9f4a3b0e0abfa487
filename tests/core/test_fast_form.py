"""The fast form is the plain model's function, and is used wherever it applies."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from training_helpers import quick_jit

import mechinterp as mi
from mechinterp.training.costs import estimate_cost
from mechinterp.training.trainer import Trainer


@settings(max_examples=2)  # each shape is a compilation
@example(vocabulary=7, width=10, heads=4, positions=3, activation="gelu", seed=0)
@example(vocabulary=5, width=8, heads=4, positions=2, activation="relu", seed=1)
@given(
    vocabulary=st.integers(2, 13),
    width=st.integers(4, 19),
    heads=st.integers(1, 4),
    positions=st.integers(2, 3),
    activation=st.sampled_from(["relu", "gelu"]),
    seed=st.integers(0, 1000),
)
def test_logits_and_gradients_equal_the_plain_models(
    vocabulary, width, heads, positions, activation, seed
):
    """In float64, so that the tolerance leaves no room for anything but rounding."""
    rng = np.random.default_rng(seed)
    model = mi.Transformer(vocabulary, width, heads=heads, activation=activation)
    tokens = rng.integers(vocabulary, size=(30, positions))
    cotangent = rng.normal(size=(30, vocabulary))
    shapes = jax.eval_shape(model.init, jax.random.key(0), tokens)["params"]
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape), shapes)  # biases too

    def plain(params, rate):
        return model.clone(attention_rate=rate).apply({"params": params}, tokens)

    def fast(params, rate):
        return model.clone(attention_rate=rate).fast_form(params, tokens)

    @quick_jit
    def both(params, rate):
        passes = [jax.vjp(form, params, rate) for form in (plain, fast)]
        return [jax.tree.leaves((logits, back(jnp.asarray(cotangent)))) for logits, back in passes]

    with jax.enable_x64(True):
        for rate in (0.0, 1.0, *rng.uniform(size=3)):
            for expected, found in zip(*both(params, np.float64(rate)), strict=True):
                assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(
    ("depth", "options", "batches"),
    [
        (1, {}, {39, 49}),
        (1, {"batch_size": 4}, {49}),  # tables of 7 tokens cost more than 4 examples do
        (1, {"fast": False}, set()),
        (2, {}, set()),
    ],
)
def test_chosen_only_where_it_applies(depth, options, batches, monkeypatch):
    """Training sees 39 pairs or a minibatch, and evaluation sees all 49."""
    seen, fast_form = set(), mi.Transformer.fast_form

    def spy(model, params, tokens):
        seen.add(len(tokens))
        return fast_form(model, params, tokens)

    monkeypatch.setattr(mi.Transformer, "fast_form", spy)
    task = mi.supervised(mi.Transformer(7, 8, depth), mi.modular_arithmetic(7), **options)
    estimate_cost(Trainer(task))  # traces the step and the evaluation, and compiles neither
    assert seen == batches
