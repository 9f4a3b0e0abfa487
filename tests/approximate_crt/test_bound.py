import math

import numpy as np
import pytest
from mechinterp.experiments.approximate_crt import bound


def success(modulus, count, margin, distinct, draws=400):
    generator = np.random.default_rng(0)
    drawn = (
        bound.draw_frequencies(generator, modulus, count, distinct=distinct) for _ in range(draws)
    )
    return np.mean([bound.relative_margin(modulus, each) > margin for each in drawn])


def test_the_margin_of_the_mod_105_example():
    assert 3 * bound.relative_margin(105, [35, 21, 15]) == pytest.approx(
        1 - math.cos(2 * math.pi / 7)
    )
    assert bound.relative_margin(105, [35, 21]) == pytest.approx(0)


def test_the_papers_constants_give_the_logarithm():
    margin = math.pi / math.e**3
    assert [bound.papers_count(n, margin, 0.5) for n in (89, 4999)] == [5, 9]
    assert success(89, 5, margin, distinct=True) > 0.5


def test_the_papers_bound_can_fail_where_the_rigorous_one_holds():
    assert bound.papers_count(4999, 0.5, 0.5) == 21
    assert success(4999, 21, 0.5, distinct=True) < 0.45
    assert success(4999, bound.rigorous_count(4999, 0.5, 0.5), 0.5, distinct=False) > 0.5
