"""The models' initial weights, and the shapes that they refuse."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from training_helpers import quick_jit

import mechinterp as mi

VOCABULARY, WIDTH, POSITIONS = 200, 64, 50


def test_weights_are_untruncated_normals_of_the_published_scales():
    @quick_jit
    def init(scale):
        model = mi.Transformer(VOCABULARY, WIDTH, init_scale=scale)
        return model.init(jax.random.key(0), np.zeros((1, POSITIONS), np.int32))["params"]

    weights, tripled = (
        {path[-1]: np.asarray(weight) for path, weight in flatten_dict(init(scale)).items()}
        for scale in (1.0, 3.0)
    )
    fans = dict.fromkeys(["W_E", "W_pos", "W_Q", "W_K", "W_V", "W_O", "W_out"], WIDTH)
    fans |= {"W_in": 4 * WIDTH, "W_U": VOCABULARY}
    assert weights.keys() == {*fans, "b_in", "b_out"}
    for name, fan in fans.items():
        standard = weights[name] * np.sqrt(fan)
        assert standard.std() == pytest.approx(1, abs=0.05), name
        assert np.abs(standard).max() > 3, name  # Flax's default stops at 2.3
        np.testing.assert_allclose(tripled[name], 3 * weights[name], rtol=1e-5)
    assert not weights["b_in"].any()
    assert not weights["b_out"].any()
    assert not np.allclose(weights["W_Q"], weights["W_K"])


def initial(model):
    params = quick_jit(model.init)(jax.random.key(0), np.zeros((1, 2), np.int32))["params"]
    return {path: np.asarray(weight) for path, weight in flatten_dict(params, sep="/").items()}


def test_nandas_model_starts_with_w_in_scaled_by_its_fan_in():
    W_in = initial(mi.Transformer(VOCABULARY, WIDTH, mlp_in_scale=2.0))["blocks_0/mlp/W_in"]
    assert W_in.std() == pytest.approx(WIDTH**-0.5, rel=0.03)


@pytest.mark.parametrize(("combine", "embedding_width"), [("sum", 256), ("concatenate", 128)])
def test_the_mlps_published_scales(combine, embedding_width):
    weights = initial(mi.MLP(59, combine=combine))
    assert weights["embed/W_E"].shape == (59, embedding_width)
    assert weights["embed/W_E"].std() == pytest.approx(128**-0.5, rel=0.03)
    assert weights["unembed/W_U"].std() == pytest.approx(1 / 16, rel=0.03)
    for name in ("layers_0/W", "layers_0/b"):
        assert 0.95 / 16 < np.abs(weights[name]).max() <= 1 / 16


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"attention_rate": 1.5}, "model.attention_rate must be at least 0 and at most 1"),
        ({"width": 3}, "model.width must be at least 4"),
        ({"width": 8.0}, "model.width must be a whole number"),
        ({"depth": 0}, "model.depth must be at least 1"),
        ({"activation": "solu"}, "model.activation must be one of relu, gelu"),
    ],
)
def test_impossible_models_are_refused(fields, cause):
    with pytest.raises(mi.UsageError, match=cause):
        mi.Transformer(7, **fields)
