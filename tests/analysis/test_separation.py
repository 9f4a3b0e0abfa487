import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold

import mechinterp as mi
from mechinterp import analysis


def shifted(seed, first=100, second=100, units=15, shift=0.5):
    labels = np.arange(first + second) < first
    noise = np.random.default_rng(seed).normal(size=(len(labels), units))
    return noise + shift * labels[:, None], labels


@given(st.integers(0, 999), st.integers(2, 20), st.integers(2, 20), st.integers(1, 6))
def test_similarity_is_the_mean_over_pairs_and_obeys_its_identity(seed, first, second, units):
    activity, labels = shifted(seed, first, second, units)
    z = analysis.zscore(np.column_stack([activity, np.ones(len(labels))]))
    assert z == pytest.approx(stats.zscore(activity, ddof=1))
    found, products, share = analysis.similarity(z, labels), z @ z.T, labels.mean()
    difference = z[labels].mean(axis=0) - z[~labels].mean(axis=0)
    cosines = products / np.sqrt(np.outer(np.diag(products), np.diag(products)))
    assert found.between == pytest.approx(-share * (1 - share) * difference @ difference)
    assert found.within_first == pytest.approx(products[np.triu_indices(first, 1)].mean())
    assert found.cosine == pytest.approx(cosines[:first, first:].mean())


@pytest.mark.parametrize("shift", [0, 0.5])
def test_the_unbiased_discriminant_averages_to_the_truth(shift):
    found = np.array(
        [analysis.fisher_discriminant(*shifted(s, 20, 40, shift=shift)) for s in range(600)]
    )
    biased, unbiased = found.mean(axis=0)
    assert unbiased == pytest.approx(15 * shift**2, abs=0.2)
    assert biased > unbiased + 1


def test_a_copied_unit_changes_no_discriminant():
    activity, labels = shifted(0)
    copied = analysis.fisher_discriminant(np.column_stack([activity, activity[:, 0]]), labels)
    assert copied == pytest.approx(analysis.fisher_discriminant(activity, labels))


def test_a_unit_without_noise_separates_perfectly():
    activity, labels = shifted(0, shift=0)
    activity = np.column_stack([activity, labels])
    assert analysis.decode(activity, labels).accuracy == 1
    assert analysis.fisher_discriminant(activity, labels).biased == np.inf


def test_hand_built_points():
    points, labels = np.array([[4.0, 0], [0, 5], [-2, -5], [-1, 0]]), [True, False, False, False]
    assert analysis.fisher_ratio(points, labels) == pytest.approx(25 / 1)
    square, sides = np.array([[1.0, 0], [3, 1], [-1, 0], [-2, 1]]), [1, 1, 0, 0]
    distances = analysis.svm_distances(square, sides, penalty=1e4)
    assert distances == pytest.approx([1, 3, 1, 2], abs=1e-4)
    assert analysis.percentile_margin(distances, 0.6) == pytest.approx(4 / 3, abs=1e-4)
    assert np.isnan(analysis.svm_distances(np.tile([[0.0], [1]], (2, 1)), sides)).all()


@pytest.mark.parametrize("shrinkage", [0, 0.4])
def test_decoding_equals_the_formula_on_unbalanced_classes(shrinkage):
    activity, labels = shifted(1, 30, 120, shift=0.3)
    activity, called = activity * np.arange(1, 16), np.zeros(150, bool)
    for train, test in StratifiedKFold(10, shuffle=True, random_state=3).split(activity, labels):
        z = (activity - activity[train].mean(axis=0)) / activity[train].std(axis=0)
        lda = LinearDiscriminantAnalysis("lsqr", shrinkage).fit(z[train], labels[train])
        called[test] = (z[test] - lda.means_.mean(axis=0)) @ lda.coef_[0] > 0
    found = analysis.decode(activity, labels, np.full((3, 15), -50.0), shrinkage=shrinkage, seed=3)
    assert found.accuracy == pytest.approx((called[:30].mean() + 1 - called[30:].mean()) / 2)
    assert found.probe_accuracy == 1


def test_components_point_from_the_second_class_to_the_first():
    for activity, labels in (shifted(0, shift=2), shifted(0, shift=-2)):
        scores, shares = analysis.principal_components(activity, labels)
        assert scores[labels, 0].mean() > 3
        assert shares[0] == pytest.approx(16 / 30, abs=0.05)


@pytest.mark.parametrize("null", analysis.NULLS)
def test_a_null_keeps_the_rates_and_loses_the_signal(null):
    rng, (activity, labels) = np.random.default_rng(0), shifted(0, shift=1)
    draws = [analysis.null_draw(activity + 9, labels, null, rng) for _ in range(99)]
    values = [analysis.fisher_discriminant(*draw).unbiased for draw in draws]
    assert np.mean([draw[0] for draw in draws]) == pytest.approx(9.5, abs=0.05)
    assert np.mean(values) == pytest.approx(0, abs=0.05)
    assert (
        analysis.null_p_value(analysis.fisher_discriminant(activity, labels).unbiased, values)
        == 0.01
    )


def test_the_trend_test_against_counting_permutations():
    # Of 3!² orders, only this one and its reverse have so steep a mean slope.
    trend = analysis.trend_test(
        [1, 2, 3, 50, 52, 54, np.nan, 7], [1, 2, 3] * 2 + [4, 1], [*"aaabbbbc"]
    )
    assert (trend.slope, trend.days) == (pytest.approx(1.5), 6)
    assert trend.p_value == pytest.approx(2 / 36, abs=0.008)


def cohort_rejects(seed, learning):
    rng, rows = np.random.default_rng(seed), []
    for mouse in range(4):
        for day, units in enumerate(range(22, 9, -3)):
            activity, labels = shifted(rng, 30, 30, units, 0.5 + learning * day)
            draws = [analysis.subsample(activity, labels, 10, 30, rng)[1] for _ in range(3)]
            z = analysis.zscore(activity)
            matched = np.mean([analysis.similarity(z[:, each], labels).between for each in draws])
            rows.append((matched, analysis.similarity(z, labels).between, day, mouse))
    *versions, days, mice = np.transpose(rows)
    return [analysis.trend_test(each, days, mice, 399).p_value < 0.05 for each in versions]


@pytest.mark.slow
def test_equal_counts_keep_a_drift_from_passing_for_a_trend():
    matched, naive = np.mean([cohort_rejects(seed, 0) for seed in range(200)], axis=0)
    assert matched <= 0.09  # 5% of 200, and 2.5 standard errors
    assert naive > 0.9
    assert np.mean([cohort_rejects(seed, 0.08)[0] for seed in range(20)]) > 0.9


@pytest.mark.parametrize("labels", [[1, 1, 1], [0, 1, 2], [0, 1]])
def test_bad_labels_are_refused(labels):
    with pytest.raises(mi.UsageError):
        analysis.similarity(np.eye(3), labels)
