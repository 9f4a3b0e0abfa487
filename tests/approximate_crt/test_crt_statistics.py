"""The co-occurrence nulls, the growth laws and the embedding's step map, against known answers."""

import collections
import itertools

import numpy as np
import pytest
from mechinterp.experiments.approximate_crt import co_occurrence, growth
from mechinterp.experiments.approximate_crt.measures.embedding import fit_step
from numpy.testing import assert_allclose
from scipy import stats


def test_related_pairs_on_the_papers_example():
    """Modulo 91, the double of 7 is 14 and its half is 42."""
    present = np.zeros((2, 45))
    present[0, [7 - 1, 14 - 1, 42 - 1]] = present[1, [7 - 1, 43 - 1]] = 1
    assert list(co_occurrence.pair_counts(present, 91, 2)) == [2, 0]


def test_the_uniform_expectation_is_the_mean_over_all_sets():
    sets = np.array([np.isin(range(6), each) for each in itertools.combinations(range(6), 3)], int)
    assert co_occurrence.ratio(co_occurrence.related_pairs(sets, 13, 2)) == pytest.approx(1)


def test_shuffles_visit_every_table_with_the_same_sums_equally():
    start = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 1], [1, 0, 1]])
    tables = (np.reshape(bits, (4, 3)) for bits in itertools.product((0, 1), repeat=12))
    allowed = {
        table.tobytes()
        for table in tables
        if all(np.array_equal(table.sum(axis), start.sum(axis)) for axis in (0, 1))
    }
    seen = collections.Counter(table.tobytes() for table in co_occurrence.shuffles(start, 3000))
    assert set(seen) == allowed
    assert_allclose(list(seen.values()), 3000 / len(allowed), rtol=0.25)


def test_uneven_rates_alone_do_not_look_like_avoidance_at_a_composite():
    """Odd frequencies are rarely each other's doubles, so a uniform null would be misled."""
    rng, weights = np.random.default_rng(0), np.where(np.arange(1, 34) % 2, 5.0, 1.0)
    draws = [rng.choice(33, 4, replace=False, p=weights / weights.sum()) for _ in range(2000)]
    present = np.array([np.isin(range(33), each) for each in draws], int)
    found, expected = co_occurrence.related_pairs(present, 66, 2).sum(axis=0)
    uniform = co_occurrence.pair_counts(next(co_occurrence.redraws(present, 1)), 66, 2).sum()
    assert found / expected == pytest.approx(1, abs=0.15)
    assert found / uniform < 0.6
    assert co_occurrence.chi_square(present) == pytest.approx(stats.chisquare(present.sum(0))[0])


@pytest.mark.parametrize("law", ["logarithmic", "square_root", "linear"])
def test_a_law_is_scipys_regression_on_the_means(law):
    rows = np.array([(17, 3), (17, 4), (59, 4), (127, 5), (127, 4), (127, 6), (257, 5)], float)
    x, means = growth.LAWS[law](np.array([17, 59, 127, 257])), [3.5, 4, 5, 5]
    expected, found = stats.linregress(x, means), growth.fit(law, rows)
    assert_allclose(found[:3], [expected.intercept, expected.slope, expected.rvalue**2])
    assert np.isnan(growth.fit(law, rows[:3]).slope)


def test_the_step_map_finds_planted_rotations_and_none_in_noise():
    rng, angles = np.random.default_rng(0), 2 * np.pi * np.outer(range(66), [5, 22]) / 66
    waves = np.column_stack([np.cos(angles), np.sin(angles), (-1.0) ** np.arange(66)])
    r_squared, eigenvalues = fit_step(waves @ rng.normal(size=(5, 5)))
    assert r_squared == pytest.approx(1)
    assert_allclose(np.sort(abs(np.angle(eigenvalues))) * 33 / np.pi, [5, 5, 22, 22, 33])
    assert fit_step(rng.normal(size=(66, 5)))[0] < 0.2
