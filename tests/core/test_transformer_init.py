"""The transformer's initial weights, and the shapes it refuses."""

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


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"attention_rate": 1.5}, "model.attention_rate must be at least 0 and at most 1"),
        ({"width": 3}, "model.width must be at least 4"),
        ({"width": 8.0}, "model.width must be a whole number"),
        ({"depth": 0}, "model.depth must be at least 1"),
        ({"activation": "tanh"}, "model.activation must be one of relu, gelu"),
    ],
)
def test_impossible_models_are_refused(fields, cause):
    with pytest.raises(mi.UsageError, match=cause):
        mi.Transformer(7, **fields)
