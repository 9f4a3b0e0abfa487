"""The keyed permutation is a permutation, and looks like a uniformly random one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from mechinterp.training.minibatches import apply_shuffle, draw_shuffle


def orders(count, draws):
    keys = jax.random.split(jax.random.key(0), draws)
    return np.asarray(
        jax.vmap(lambda k: apply_shuffle(draw_shuffle(k), jnp.arange(count), count))(keys)
    )


@pytest.mark.parametrize("count", [1, 2, 17, 3132])
def test_every_example_comes_once(count):
    assert (np.sort(orders(count, 8)) == np.arange(count)).all()


def test_neighbouring_places_hold_independent_examples():
    first, second = orders(17, 40_000)[:, :2].T
    pairs = np.bincount(17 * first + second, minlength=17**2).reshape(17, 17)
    assert stats.chisquare(pairs[~np.eye(17, dtype=bool)]).pvalue > 0.001
