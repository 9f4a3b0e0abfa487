"""Under jit nothing can be refused, so a bad token or label gives NaN, which is never right."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from training_helpers import quick_jit

import mechinterp as mi

iv = mi.interventions
GOOD = np.random.default_rng(0).integers(5, size=(300, 2))
BAD, BAD_ROWS = GOOD.copy(), [1, 2, 3, 4]
BAD[BAD_ROWS] = [[5, 0], [0, 5], [-1, 2], [2, -70]]
IS_BAD = np.isin(np.arange(len(BAD)), BAD_ROWS)


def network_of(model):
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(model.init, jax.random.key(0), GOOD)["params"]
    return mi.Network(model, jax.tree.map(lambda x: np.float32(rng.normal(size=x.shape)), shapes))


def assert_nan_in_the_bad_rows_alone(function, count=None):
    found, expected = (np.asarray(function(tokens[:count])) for tokens in (BAD, GOOD))
    is_bad = IS_BAD[:count]
    assert np.isnan(found[is_bad]).all()
    assert np.isfinite(expected).all()
    assert_array_equal(found[~is_bad], expected[~is_bad])


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (mi.Transformer(5, 8), 300),  # enough examples for the fast form's grid
        (mi.Transformer(5, 8, causal=True), 6),
        (mi.Transformer(5, 8, attention_rate=0.0), 6),
        (mi.MLP(5, 8), 6),
        (mi.MLP(5, 8, 2, "sum_after"), 6),
        (mi.MLP(5, 8, combine="concatenate", one_hot=True), 6),
    ],
)
def test_an_unknown_token_gives_nan_for_its_example_alone(model, count):
    network = network_of(model)
    for function in (
        lambda x: network(x),
        lambda x: model.fast_form(jax.tree.map(jnp.asarray, network.params), x),
        lambda x: iv.cache(network, x, "hook_embed")["hook_embed"],
        lambda x: iv.zero_ablate(network, "hook_embed")(x),
    ):
        assert_nan_in_the_bad_rows_alone(quick_jit(function), count)


@pytest.mark.parametrize("model", [mi.Transformer(20, 8), mi.MLP(300, 8, one_hot=True)])
def test_tokens_of_a_narrow_type_do_not_wrap(model):
    tokens, network = mi.modular_arithmetic(20).inputs.repeat(4, axis=0), network_of(model)
    both = quick_jit(lambda n, x: (n(x), model.fast_form(n.params, x)))
    narrow = np.array(both(network, tokens.astype(np.uint8)))
    assert np.isfinite(narrow).all()
    assert_array_equal(narrow, both(network, tokens))


def test_an_unknown_label_gives_nan():
    logits, labels = np.zeros((3, 3), np.float32), np.array([0, 3, 2])
    assert_allclose(jax.jit(mi.cross_entropy)(logits, labels), np.log([3, np.nan, 3]), 1e-6)
    assert np.isnan(jax.jit(mi.accuracy)(logits, labels))


def test_padding_can_be_masked_out_by_a_product():
    labels = np.array([0, -1])

    def loss(logits):
        return jnp.sum(mi.cross_entropy(logits, labels) * (labels >= 0))

    assert_allclose(loss(jnp.zeros((2, 2))), np.log(2))
    assert_allclose(jax.grad(loss)(jnp.zeros((2, 2))), [[-0.5, 0.5], [0, 0]])


def test_labels_of_a_narrow_type_do_not_wrap():
    logits, labels = np.eye(300, dtype=np.float32)[[1, 200]], np.array([1, 200], np.uint8)
    assert_allclose(mi.cross_entropy(logits, labels), np.log(1 + 299 / np.e), rtol=1e-5)
    assert mi.accuracy(logits, labels) == 1


def test_nan_logits_are_never_right():
    logits = np.array([[np.nan, np.nan], [0, np.nan], [1, np.nan], [1, 0]])
    assert jax.jit(mi.accuracy)(logits, np.array([0, 1, 0, 0])) == 0.25


def test_no_analysis_takes_nan_logits_for_right():
    healthy, data = network_of(mi.MLP(5, 8)), mi.modular_arithmetic(5)
    network = iv.replace_weights(healthy, {"unembed/W_U": np.full((8, 5), np.nan, np.float32)})
    assert mi.analysis.Adder(network, data).accuracy() == 0
    assert mi.analysis.Clusters(network).substituted_accuracy() == 0
    all_zeros = data._replace(labels=np.zeros_like(data.labels))
    assert mi.analysis.diagnose(network, all_zeros).verdict == "not solved"


def test_a_nan_query_has_no_nearest_class():
    queries = np.array([[np.nan, 0], [1, 0]])
    assert_array_equal(mi.analysis.knn_predictions(np.eye(2), np.arange(2), queries, 2), [-1, 0])


def test_analyses_refuse_unknown_tokens_before_they_compile():
    network, data = network_of(mi.MLP(5, 8)), mi.modular_arithmetic(7)
    with pytest.raises(mi.UsageError, match="vocabulary is 5"):
        mi.analysis.Adder(network, data)
    with pytest.raises(mi.UsageError, match="vocabulary is 5"):
        mi.analysis.gradient_symmetricity(network, data.inputs)
