"""The fast form is the plain model's function, and is used wherever it applies."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from training_helpers import quick_jit

import mechinterp as mi
from mechinterp.models import fast_transformer
from mechinterp.training.devices.costs import estimate_cost, product_flops
from mechinterp.training.one_run import OneRun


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
    ("depth", "positions", "causal"), [(2, 2, False), (3, 3, True), (2, 5, False)]
)
def test_deeper_models_equal_the_plain_ones(depth, positions, causal):
    rng = np.random.default_rng(0)
    model = mi.Transformer(7, 10, depth, 3, "gelu", causal=causal, classes=5)
    tokens, cotangent = rng.integers(7, size=(30, positions)), rng.normal(size=(30, 5))
    shapes = jax.eval_shape(model.init, jax.random.key(0), tokens)["params"]
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape), shapes)

    def with_gradients(form):
        logits, back = jax.vjp(lambda p, x: form(model.clone(attention_rate=x), p), params, 0.3)
        return jax.tree.leaves((logits, back(jnp.asarray(cotangent))))

    forms = lambda m, p: m.apply({"params": p}, tokens), lambda m, p: m.fast_form(p, tokens)
    with jax.enable_x64(True):
        for expected, found in zip(
            *quick_jit(lambda: [*map(with_gradients, forms)])(), strict=True
        ):
            assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(
    ("form", "rate", "positions"),
    [("_on_the_grid", 0.3, 2), ("_without_attention", 0.0, 2), ("_without_attention", 0.0, 3)],
)
def test_the_special_forms_equal_the_plain_model(form, rate, positions, monkeypatch):
    """The grid is cut after 3 and 6 of its 7 tokens, and some pairs come twice or never."""
    rng, calls, function = np.random.default_rng(0), [], getattr(fast_transformer, form)
    monkeypatch.setattr(fast_transformer, "_NUMBERS_IN_A_TILE", 3 * 3 * 32)
    monkeypatch.setattr(fast_transformer, form, lambda *a: calls.append(1) or function(*a))
    model = mi.Transformer(7, 8, heads=2, activation="gelu", attention_rate=rate, classes=5)
    tokens = rng.integers(6, size=(300, positions)) + np.arange(positions) % 2
    shapes = jax.eval_shape(model.init, jax.random.key(0), tokens)["params"]
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape), shapes)
    cotangent = rng.normal(size=(300, 5))

    def with_gradients(form):
        logits, back = jax.vjp(lambda params: form(params, tokens), params)
        return jax.tree.leaves((logits, back(jnp.asarray(cotangent))))

    with jax.enable_x64(True):
        forms = (lambda params, x: model.apply({"params": params}, x), model.fast_form)
        for expected, found in zip(
            *quick_jit(lambda: list(map(with_gradients, forms)))(), strict=True
        ):
            assert_allclose(found, expected, rtol=1e-9, atol=1e-10)
    assert calls


@pytest.mark.slow
def test_a_batch_takes_the_shortcut_only_if_all_its_runs_can():
    task = mi.supervised(mi.Transformer(7, 8, attention_rate=0.0), mi.modular_arithmetic(7))
    alone, mixed = (
        mi.train(task, 1, 5, sweep={"model.attention_rate": rates}, eval_every=1)
        for rates in ([0.0], [0.0, 1.0])
    )
    pizza, clock = (rows["train_loss"] for _, rows in mixed.curves.groupby("run"))
    assert_allclose(alone.curves["train_loss"], pizza, rtol=1e-5)
    assert not np.allclose(pizza, clock, rtol=1e-4)
    one_run = OneRun(task)
    shortcut = one_run.trace(functools.partial(one_run.step, task.step), task.shortcuts).program
    assert product_flops(shortcut.jaxpr, "cpu") < 0.8 * estimate_cost(one_run, "cpu").step_flops


@pytest.mark.parametrize(
    ("depth", "options", "batches"),
    [
        (1, {}, {39, 49}),
        (1, {"batch_size": 4}, {49}),  # tables of 7 tokens cost more than 4 examples do
        (1, {"fast": False}, set()),
        (2, {}, {39, 49}),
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
    estimate_cost(OneRun(task), "cpu")  # traces the step and the evaluation, and compiles neither
    assert seen == batches


def test_a_subclass_with_its_own_call_is_not_trained_by_its_parents_form():
    class Doubled(mi.MLP):
        def __call__(self, tokens):
            return 2 * super().__call__(tokens)

    def first_loss(fast):
        task = mi.supervised(Doubled(7, 8), mi.modular_arithmetic(7), fast=fast)
        return float(quick_jit(lambda: task.evaluate(*mi.first_step(task)))()["train_loss"])

    assert first_loss(fast=True) == pytest.approx(first_loss(fast=False), rel=1e-6)


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_decoder_from_a_position_gives_the_plain_logits_there(is_padded):
    rng = np.random.default_rng(0)
    model = mi.Decoder(7, 8, heads=2, positions="rotary", biases=True)
    tokens, cotangent = rng.integers(7, size=(4, 6)), rng.normal(size=(4, 2, 7))
    inputs = (tokens, np.arange(6) >= np.array([[0], [1], [3], [5]])) if is_padded else tokens
    shapes = jax.eval_shape(model.init, jax.random.key(0), inputs)["params"]
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape), shapes)

    def with_gradients(form):
        logits, back = jax.vjp(lambda params: form(params)[:, 4:], params)
        return jax.tree.leaves((logits, back(jnp.asarray(cotangent))))

    forms = (
        lambda params: model.apply({"params": params}, inputs),
        lambda params: model.fast_form_from(params, inputs, 4),
    )
    with jax.enable_x64(True):
        plain, fast = quick_jit(lambda: [*map(with_gradients, forms)])()
    for expected, found in zip(plain, fast, strict=True):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


def _with_a_drawn_mask(key, count):
    tokens = jax.random.randint(key, (count, 6), 0, 7)
    return tokens, (tokens > 0) & (jnp.arange(6) > 3)[None]


_TOKENS = np.random.default_rng(0).integers(7, size=(10, 6))


@pytest.mark.parametrize(
    ("data", "options", "firsts"),
    [
        (mi.sequences.sorting(6, 3), {}, {3}),
        (mi.sequences.sorting(6, 3), {"fast": False}, set()),
        (mi.sequences.sorting(6, 3), {"loss": lambda logits, _: logits**2, "metrics": {}}, set()),
        (mi.sequences.markov_chains(7, 6), {}, set()),
        (_with_a_drawn_mask, {}, set()),
        ((_TOKENS, np.arange(6) > np.full((10, 1), 3)), {}, set()),
    ],
)
def test_positions_are_left_out_only_if_no_batch_scores_them(data, options, firsts, monkeypatch):
    seen, form = set(), mi.Decoder.fast_form_from
    monkeypatch.setattr(mi.Decoder, "fast_form_from", lambda *a: seen.add(a[-1]) or form(*a))
    task = mi.next_token(mi.Decoder(7, 8, 1), data, batch_size=4, **options)
    estimate_cost(OneRun(task), "cpu")
    assert seen == firsts
