"""The checks that conftest.py puts round every test do catch mistakes."""

import jax.numpy as jnp
import numpy as np
import pytest
from jaxtyping import TypeCheckError

import mechinterp as mi
from mechinterp.models.parts import nan_where_unknown


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: mi.accuracy(np.zeros((4, 3)), np.zeros(1, int)),
        lambda: nan_where_unknown(np.zeros((4, 3)), np.zeros((1, 2), int), 5),
        lambda: mi.analysis.distance_irrelevance(np.arange(27.0).reshape(3, 3, 3)),
    ],
    ids=["training", "models", "analysis"],
)
def test_a_wrong_shape_is_caught(mistake):
    with pytest.raises(TypeCheckError):
        mistake()


def test_an_implicit_broadcast_is_caught():
    with pytest.raises(ValueError, match="rank_promotion"):
        jnp.ones((2, 3)) + jnp.ones(3)
