"""Each claim follows made-up data either way."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.approximate_crt.claims import (
    architecture,
    bound,
    clusters,
    embedding,
    frequencies,
    robustness,
    scaling,
    universality,
)
from mechinterp.experiments.approximate_crt.series import (
    laws,
    slopes_by_least_modulus,
    slopes_by_step,
)

import mechinterp as mi

either_way = pytest.mark.parametrize(("true", "verdict"), [(True, "holds"), (False, "fails")])


def solved(table, curves=None, **measured):
    usual = {"task.modulus": 59, "model.width": 256}
    usual |= {"optimizer.learning_rate": 0.1, "optimizer.weight_decay": 0.1}
    return mi.Runs.from_table(
        table.assign(accuracy=1.0),
        swept=[key for key in usual if key in table],
        config={key: value for key, value in usual.items() if key not in table},
        curves=curves,
        measured=measured,
    )


def verdicts(claims, runs):
    return {claim.id: claim.finding(runs).verdict for claim in claims}


def grid(seeds=8, **axes):
    """Keys have __ for a dot."""
    rows = itertools.product(range(seeds), *axes.values())
    return pd.DataFrame(rows, columns=["seed", *(key.replace("__", ".") for key in axes)])


def for_each_run(table, **columns):
    return pd.DataFrame({"run_id": table.index}).merge(pd.DataFrame(columns), how="cross")


def test_the_bound_study(tmp_path):
    runs = mi.run("approximate_crt/bound", out=tmp_path, config={"task.modulus": 4999})
    assert list(verdicts(bound.CLAIMS, runs).values()) == ["holds", "holds", "fails"]
    for rate, verdict in ((1.0, "holds"), (0.1, "fails")):
        table = runs.table.assign(
            **{"task.modulus": 9, "bound.draws": 100}, papers_success=rate, rigorous_success=rate
        )
        assert set(verdicts(bound.CLAIMS, solved(table)).values()) == {verdict}


@either_way
def test_cluster_claims_follow_the_data(true, verdict):
    seeds, good = np.arange(4000), 1.0 if true else 0.1
    scores = dict.fromkeys(["median_r_squared", "substituted_accuracy", "coset_share"], good)
    table = pd.DataFrame({"seed": seeds, "fine_tuning_neurons": true * (seeds % 4 == 0), **scores})
    votes = {"cosine_r_squared": good, "equivariance": good, "accuracy_alone": 1.1 - good}
    damage = pd.DataFrame(
        {
            "kind": ["ablation", "ablation", "noise"],
            "amount": [0, 1, 0.225],
            "damaged_loss": [1, 9, 1.1] if true else [1, 1.1, 9],
            "damaged_accuracy": 1.1 - good,
        }
    )
    each = pd.DataFrame({"run_id": seeds})
    runs = solved(table, votes=each.assign(**votes), damage=each.merge(damage, how="cross"))
    found = verdicts(clusters.CLAIMS, runs)
    assert found == dict.fromkeys(found, verdict)


def drawn(modulus, weights, accept, runs=1500):
    rng, sets = np.random.default_rng(0), []
    while len(sets) < runs:
        chosen = 1 + rng.choice(modulus // 2, 4, replace=False, p=weights / weights.sum())
        doubled = {min(2 * f % modulus, -2 * f % modulus) for f in chosen}
        if rng.uniform() < accept[bool(doubled & set(chosen))]:
            sets.append(chosen)
    return pd.DataFrame({"run_id": np.arange(runs).repeat(4), "frequency": np.ravel(sets)})


def frequency_verdicts(modulus, sizes):
    table = pd.DataFrame({"seed": range(sizes["run_id"].nunique()), "task.modulus": modulus})
    return list(verdicts(frequencies.CLAIMS, solved(table, cluster_sizes=sizes)).values())


def test_frequency_claims_at_a_prime():
    even, uneven = np.ones(29), np.linspace(0.5, 1.5, 29)
    for weights, accept, expected in (
        (even, (1, 0.5), ["holds", "holds", "holds"]),
        (uneven, (0.5, 1), ["fails", "fails", "fails"]),
        (even, (1, 1), ["holds", "inconclusive", "inconclusive"]),
    ):
        found = frequency_verdicts(59, drawn(59, weights, accept))
        assert [verdict for verdict in found if verdict != "untested"] == expected


@either_way
def test_frequency_claims_at_a_composite(true, verdict):
    favoured = (np.gcd(np.arange(1, 34), 66) > 1) == true
    sizes = drawn(66, 1.0 + favoured, (1, 0.3) if true else (0.3, 1), runs=300)
    sizes["neurons"] = 40 - 20 * favoured[sizes["frequency"] - 1]
    found = frequency_verdicts(66, sizes)
    assert [each for each in found if each != "untested"] == [verdict] * 4


def test_the_parity_alone_is_told_from_a_preference_for_cosets():
    sizes = drawn(66, 1.0 + 9 * (np.arange(1, 34) == 33), (1, 1)).assign(neurons=1)
    assert frequency_verdicts(66, sizes)[5:7] == ["holds", "inconclusive"]
    for weights, verdict in ((np.ones(45), "holds"), (np.linspace(0.5, 1.5, 45), "fails")):
        sizes = drawn(91, weights, (1, 1), 3000).assign(neurons=1)
        assert frequency_verdicts(91, sizes)[1] == verdict


def scaling_runs(law, sign, moduli=(17, 59, 257, 997, 4999), early=1):
    by_modulus = ["modulus", "fixed_penalty", "pizza", "clock"]
    parts = [
        grid(series=by_modulus, task__modulus=moduli, model__width=[256], model__depth=[1]),
        grid(series=["width"], task__modulus=[59], model__width=[64, 256], model__depth=[1]),
        grid(series=["depth"], task__modulus=[59], model__width=[256], model__depth=[1, 2]),
    ]
    table = pd.concat(parts, ignore_index=True)
    size = np.log2(table["model.width"] / 256) + table["model.depth"]
    noise = np.random.default_rng(0).normal(0, 0.05, len(table))
    count = law(table["task.modulus"]) + sign * size + noise
    curves = pd.concat(
        pd.DataFrame({"run_id": table.index, "step": step, "accuracy": 1.0}).assign(
            n_clusters=count, n_frequencies=share * count
        )
        for step, share in ((10, early), (100, 1))
    )
    columns = {"n_clusters": count, "n_frequencies": count, "step": 100}
    return solved(table.assign(**columns, median_r_squared=0.9 - sign * size / 100), curves)


def test_scaling_claims_follow_the_data():
    logarithmic = scaling_runs(lambda n: 2 + 0.7 * np.log(n), sign=-1)
    assert set(verdicts(scaling.CLAIMS, logarithmic).values()) == {"holds"}
    fits = laws(logarithmic)
    assert fits["logarithmic"]["slope"]["low"] < 0.7 < fits["logarithmic"]["slope"]["high"]
    assert fits["constant"]["error"]["value"] == pytest.approx(
        0.7 * np.log([17, 59, 257, 997, 4999]).std(), rel=0.02
    )
    assert [each["value"] for each in slopes_by_step(logarithmic)] == pytest.approx([0.7] * 8, 0.02)
    assert set(verdicts(scaling.CLAIMS, scaling_runs(lambda n: 90 - n / 99, 1)).values()) == {
        "fails"
    }
    root = verdicts(scaling.CLAIMS, scaling_runs(lambda n: np.sqrt(n) / 9, -1))
    assert (root["clusters_grow_with_n"], root["log_law"]) == ("holds", "fails")


def test_a_flat_count_fails_and_so_does_growth_by_one_count_at_one_step():
    assert verdicts(scaling.CLAIMS, scaling_runs(lambda n: 4 + 0 * n, -1))["log_law"] == "fails"
    found = verdicts(scaling.CLAIMS, scaling_runs(np.log, -1, early=0))
    assert (found["log_law"], found["growth_at_every_step"]) == ("holds", "fails")


def test_growth_that_small_moduli_carry_is_shown_up():
    runs = scaling_runs(lambda n: np.log(np.minimum(n, 59)), -1, moduli=(3, 7, 59, 113, 257))
    claim = next(each for each in scaling.CLAIMS if each.id == "growth_at_a_fixed_penalty")
    found = claim.finding(runs)
    assert found.verdict == "holds"
    assert re.search(r"From n = 59 on, the slope is −?0\.0", found.note)
    slopes = {
        x["from"]: x["value"] for x in slopes_by_least_modulus(runs) if x["series"] == "pizza"
    }
    assert list(slopes) == [3, 7, 59]
    assert slopes[3] > slopes[7] > 0.5 > 0.05 > abs(slopes[59])


def test_a_small_scale_cannot_settle_the_law_out_to_4999():
    found = verdicts(scaling.CLAIMS, scaling_runs(np.log, -1, moduli=(17, 59, 257)))
    assert (found["log_law"], found["log_law_to_4999"]) == ("holds", "untested")


@pytest.mark.parametrize(
    ("is_sparse", "expected"),
    [
        ("`model.biases`", ["holds", "holds", "fails", "fails"]),
        ("~`model.one_hot` or `model.depth` > 1", ["fails", "fails", "holds", "holds"]),
    ],
)
def test_architecture_claims_tell_the_explanations_apart(is_sparse, expected):
    both = [True, False]
    table = grid(
        20, model__biases=both, model__one_hot=both, model__depth=[1, 2], task__modulus=[59]
    )
    table["model.activation"], table["n_clusters"] = "relu", np.where(table.eval(is_sparse), 4, 29)
    assert list(verdicts(architecture.CLAIMS, solved(table)).values()) == expected


@either_way
def test_batch_size_claims_follow_the_data(true, verdict):
    table = grid(300, train__batch_size=[59, 0], task__modulus=[59], task__train_fraction=[0.9])
    wide = 1.0 + ((table["train.batch_size"] == 59) == true)
    table = table.assign(largest_entry=wide, share_beyond_one=wide / 50)
    runs = solved(table, entry_counts=for_each_run(table, entry_counts=[0]))
    assert set(verdicts(embedding.BY_BATCH_SIZE, runs).values()) == {verdict}


@either_way
def test_representation_claims_follow_the_data(true, verdict):
    scores = ["rotation_r_squared", "rotation_variance", "rotations_match_clusters"]
    table = grid(100).assign(**dict.fromkeys(scores, float(true)), phase_alignment=float(not true))
    pairs = for_each_run(table, same_frequency=[true, not true], radius_spread=[0.0, 0.3])
    runs = solved(table, components=for_each_run(table, components=[0]), component_pairs=pairs)
    assert set(verdicts(embedding.REPRESENTATIONS, runs).values()) == {verdict}


@either_way
def test_robustness_claims_follow_the_data(true, verdict):
    good = 1.0 if true else 0.5
    table = grid(model__depth=[1, 3]).assign(median_r_squared=good, substituted_accuracy=good)
    layers = {"layer": [2, 2, 3, 3], "with_sums": [False, True] * 2}
    fits = for_each_run(table, **layers, layer_accuracy=[1, 1, good, good])
    assert set(verdicts(robustness.CLAIMS, solved(table, layer_fits=fits)).values()) == {verdict}


@pytest.mark.parametrize("odd_one", [None, "mlp", "pizza", "clock"])
def test_one_architecture_can_break_universality(odd_one):
    table = grid(model__architecture=["mlp", "pizza", "clock"])
    good = np.where(table["model.architecture"] == odd_one, 0.3, 1.0)
    table = table.assign(median_r_squared=good, substituted_accuracy=good)
    votes = pd.DataFrame({"run_id": table.index, "cosine_r_squared": good})
    scores = {"accuracy": 1, "median_r_squared": 1, "substituted_accuracy": [1, good.min()]}
    released = for_each_run(table, network=["first", "second"], **scores)
    found = verdicts(universality.CLAIMS, solved(table, votes=votes, released=released))
    assert found.pop("universal_across_groups") == "untested"
    broken = (f"{odd_one}_", "one_algorithm", "released") if odd_one else ()
    assert found == {name: "fails" if name.startswith(broken) else "holds" for name in found}
