"""The studies run to their figures, and each claim follows made-up data either way."""

import json

import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.approximate_crt import co_occurrence
from mechinterp.experiments.approximate_crt.claims import bound, clusters, frequencies

import mechinterp as mi
from mechinterp.cli.main import main

SMALL = {"task.modulus": 13, "model.width": 64, "train.steps": 1500, "task.train_fraction": 0.99}


class MadeUp:
    """As much of `Runs` as claims use."""

    def __init__(self, table, **stored):
        self.table = table.assign(run_id=table.index, status="done", step=1, accuracy=1.0)
        self.swept, self.config, self.outputs, self._stored = [], {}, list(stored), stored

    def measured(self, name):
        return self._stored[name].merge(self.table[["run_id", "seed", "step"]])


def verdicts(claims, runs):
    return {claim.id: claim.test(runs).verdict for claim in claims}


@pytest.mark.parametrize("study", ["clusters", "frequencies"])
def test_two_seeds_run_to_its_figures(study, tmp_path, capsys):
    runs = mi.run(f"approximate_crt/{study}", out=tmp_path, seeds=2, config={"task.modulus": 59})
    table = runs.table
    assert (table["accuracy"] == 1).any()
    assert table["n_clusters"].between(2, 8).all()
    assert main(["inspect", str(tmp_path), f"--run={table['run_id'][0]}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["n_clusters"] == table["n_clusters"][0]


def test_runs_that_died_are_counted(tmp_path):
    config = SMALL | {"optimizer.weight_decay": 1.0, "optimizer.learning_rate": 1e-3}
    mi.run("approximate_crt/clusters", out=tmp_path, seeds=2, config=config)
    counts = json.loads((tmp_path / "summary.json").read_text())["by_modulus"]["13"]
    assert (counts["solved"], counts["died"], counts["short_of_100_percent"]) == (0, 2, 0)


def test_the_bound_study(tmp_path):
    runs = mi.run("approximate_crt/bound", out=tmp_path, config={"task.modulus": 4999})
    assert list(verdicts(bound.CLAIMS, runs).values()) == ["holds", "holds", "fails"]
    for rate, verdict in ((1.0, "holds"), (0.1, "fails")):
        table = runs.table.assign(**{"task.modulus": 9}, papers_success=rate, rigorous_success=rate)
        assert set(verdicts(bound.CLAIMS, MadeUp(table)).values()) == {verdict}


@pytest.mark.parametrize(("true", "verdict"), [(True, "holds"), (False, "fails")])
def test_cluster_claims_follow_the_data(true, verdict):
    seeds, good = np.arange(400), 1.0 if true else 0.1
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
    runs = MadeUp(table, votes=each.assign(**votes), damage=each.merge(damage, how="cross"))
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
    return list(verdicts(frequencies.CLAIMS, MadeUp(table, cluster_sizes=sizes)).values())


def test_frequency_claims_follow_the_data():
    even, uneven = np.ones(29), np.linspace(0.5, 1.5, 29)
    assert frequency_verdicts(59, drawn(59, even, (1, 0.5))) == ["holds"] * 3 + ["untested"] * 2
    assert frequency_verdicts(59, drawn(59, uneven, (0.5, 1)))[:3] == ["fails"] * 3
    assert frequency_verdicts(59, drawn(59, even, (1, 1)))[1:3] == ["inconclusive"] * 2
    is_exact = np.gcd(np.arange(1, 34), 66) > 1
    for favoured, verdict in ((is_exact, "holds"), (~is_exact, "fails")):
        sizes = drawn(66, 1.0 + favoured, (1, 1), runs=200)
        sizes["neurons"] = 40 - 20 * favoured[sizes["frequency"] - 1]
        assert frequency_verdicts(66, sizes) == ["untested"] * 3 + [verdict] * 2


def test_related_pairs_on_the_papers_example():
    """Modulo 91, the double of 7 is 14 and its half is 42."""
    present = np.zeros((2, 45))
    present[0, [7 - 1, 14 - 1, 42 - 1]] = present[1, [7 - 1, 43 - 1]] = 1
    assert list(co_occurrence.related_pairs(present, 91, 2)[:, 0]) == [2, 0]
    assert list(co_occurrence.related_pairs(np.ones((1, 45)), 91, 2)[0]) == [45, 45]


@pytest.mark.parametrize("study", ["clusters", "frequencies", "bound"])
def test_the_cpu_scale_plans(study, tmp_path):
    assert (
        main(["run", f"approximate_crt/{study}", "--scale=cpu", f"--out={tmp_path}", "--dry-run"])
        == 0
    )
