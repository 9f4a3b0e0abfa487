"""The studies run to their figures, and the largest fits an accelerator."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mechinterp as mi
from mechinterp.cli.main import main

pytestmark = pytest.mark.usefixtures("optimized")

SMALL = {"task.modulus": 17, "model.width": 128, "train.steps": 2000, "task.train_fraction": 0.99}


def run(study, out, **options):
    runs = mi.run(f"approximate_crt/{study}", out=out, **{"seeds": 2, **options})
    summary = json.loads((out / "summary.json").read_text())
    assert summary["solved"] + summary["died"] + summary["short_of_100_percent"] == len(runs)
    assert summary["solved"] == sum(each["solved"] for each in summary["by_setting"])
    return runs.table, summary


def points(folder, **columns):
    path = folder / "points.csv"
    pd.DataFrame(columns).rename(columns=lambda key: key.replace("__", ".")).to_csv(
        path, index=False
    )
    return path


@pytest.mark.slow
def test_clusters_at_the_papers_modulus(tmp_path, capsys):
    table, _ = run("clusters", tmp_path, config={"task.modulus": 59})
    solved = table[table["accuracy"] == 1]
    assert len(solved)
    assert solved["n_clusters"].between(2, 8).all()
    assert (solved[["median_r_squared", "substituted_accuracy"]] > 0.98).all(axis=None)
    assert main(["inspect", str(tmp_path), f"--run={table['run_id'][0]}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["n_clusters"] == table["n_clusters"][0]


def test_the_margin_is_that_of_the_stored_weights_and_clusters_are_few(tmp_path):
    table, _ = run("frequencies", tmp_path, config=SMALL)
    for each, row in zip(mi.load(tmp_path), table.itertuples(), strict=True):
        weights, (inputs, labels) = each.params, each.data
        embedded = weights["embed"]["W_E"][inputs].reshape(len(inputs), -1)
        before = embedded @ weights["layers_0"]["W"] + weights["layers_0"].get("b", 0)
        logits = np.maximum(before, 0) @ weights["unembed"]["W_U"] + weights["unembed"].get(
            "b_U", 0
        )
        is_label = np.eye(17, dtype=bool)[labels]
        margins = logits[is_label] - np.where(is_label, -np.inf, logits).max(axis=1)
        assert row.margin == pytest.approx(margins.mean(), rel=1e-5)
        assert row.accuracy == pytest.approx(np.mean(margins > 0))
        assert row.accuracy > 0.98
        assert 2 <= row.n_clusters <= row.n_frequencies <= 8


@pytest.mark.slow
def test_adding_one_rotates_the_embedding_by_the_clusters_angles(tmp_path):
    table, _ = run("representations", tmp_path, config=SMALL)
    assert (table[["rotation_r_squared", "rotation_variance"]] > 0.85).all(axis=None)
    assert table["rotations_match_clusters"].all()
    assert (table["phase_alignment"].abs() < 0.3).all()  # projections at any angle


@pytest.mark.slow
def test_minibatches_leave_larger_entries_than_the_full_batch(tmp_path):
    table, summary = run("batch_size", tmp_path, config=SMALL)
    assert summary["solved"] == 4
    largest = [np.abs(each.params["embed"]["W_E"]).max() for each in mi.load(tmp_path)]
    assert list(table["largest_entry"]) == pytest.approx(largest)
    by_batch = table.groupby("train.batch_size")["largest_entry"].mean()
    assert by_batch[41] > by_batch[0]


@pytest.mark.slow
def test_at_this_size_an_embedding_generalizes_and_one_hots_memorize(tmp_path):
    pinned = {"model.biases": True, "model.activation": "relu", "model.depth": 1}
    table, summary = run("architecture", tmp_path, config=SMALL | pinned)
    assert (table["train_accuracy"] == 1).all()
    assert summary["solved"] == (table["accuracy"] == 1).sum() > 0
    by_input = table.groupby("model.one_hot")["test_loss"]
    assert by_input.max()[False] < by_input.min()[True] / 2


@pytest.mark.slow
def test_weight_decay_turns_a_deep_networks_neurons_into_sinusoids(tmp_path):
    pinned = {"model.depth": 2, "optimizer.learning_rate": 8e-3}
    table, _ = run("robustness", tmp_path, config=SMALL | pinned)
    weakest, _, strongest = (rows for _, rows in table.groupby("optimizer.weight_decay"))
    assert (strongest[["accuracy", "substituted_accuracy"]] == 1).all(axis=None)
    assert strongest["median_r_squared"].min() > 0.8 > 0.6 > weakest["median_r_squared"].max()
    assert (weakest["substituted_accuracy"] < 0.95).all()


@pytest.mark.slow
def test_scaling_runs_to_its_laws(tmp_path):
    series = ["modulus"] * 3 + ["width"] * 2
    sizes = {"task__modulus": [17, 19, 23, 17, 17], "model__width": [128] * 4 + [64]}
    config = {"train.steps": 2000, "task.train_fraction": 0.99, "optimizer.weight_decay": 6e-4}
    rows = points(tmp_path, series=series, **sizes)
    table, summary = run("scaling", tmp_path / "out", config=config, points=rows)
    solved = table[(table["series"] == "modulus") & (table["accuracy"] == 1)]
    means = solved.groupby("task.modulus")["n_clusters"].mean()
    assert list(means.index) == [17, 19, 23]
    for law, of_modulus in {"logarithmic": np.log, "square_root": np.sqrt}.items():
        line = stats.linregress(of_modulus(means.index), means)
        found = [summary["laws"][law][key]["value"] for key in ("slope", "intercept", "r_squared")]
        assert found == pytest.approx([line.slope, line.intercept, line.rvalue**2])


@pytest.mark.slow
def test_universality_takes_in_the_released_networks(reference, tmp_path):
    (folder := tmp_path / "released").mkdir()
    for name in ("model_A.npz", "model_A.json", "golden.json"):
        shutil.copy(reference / name, folder)
    config = SMALL | {"data.path": folder, "model.architecture": "pizza"}
    table, summary = run("universality", tmp_path / "out", config=config)
    assert (table["gradient_symmetricity"] > 0.9).all()
    assert [(row["network"], row["accuracy"]) for row in summary["released"]] == [("model_A", 1)]


def test_a_folder_without_networks_is_refused_before_training(tmp_path):
    with pytest.raises(mi.UsageError, match=r"NAME\.json beside"):
        mi.run("approximate_crt/universality", out=tmp_path / "out", config={"data.path": tmp_path})
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_runs_that_died_or_diverged_are_counted(tmp_path):
    config = SMALL | {"optimizer.weight_decay": 1.0, "optimizer.learning_rate": 1e-3}
    sweep = {"model.init_scale": [1.0, 1e30]}
    mi.run("approximate_crt/clusters", out=tmp_path, seeds=2, config=config, sweep=sweep)
    settings = json.loads((tmp_path / "summary.json").read_text())["by_setting"]
    counts = [[each[key] for key in ("solved", "died", "diverged")] for each in settings]
    assert counts == [[0, 2, 0], [0, 0, 2]]


@pytest.mark.slow
def test_the_largest_published_row_plans_within_80_gb(tmp_path, capsys):
    flags = ["--scale=paper", "--seeds=1", "--memory-gb=80", f"--out={tmp_path}", "--dry-run"]
    assert main(["run", "approximate_crt/scaling", "--where.task.modulus=4999", *flags]) == 0
    needed = float(re.search(r"about ([\d.]+) GB", capsys.readouterr().out)[1])
    weights_and_moments = 3 * 4 * 8 * 4999**2 / 1e9
    assert weights_and_moments < needed < 80
