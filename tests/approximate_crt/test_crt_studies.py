"""The studies run to their figures, and the largest fits an accelerator."""

import json
import re
import shutil

import pandas as pd
import pytest

import mechinterp as mi
from mechinterp.cli.main import main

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


def test_clusters_at_the_papers_modulus(tmp_path, capsys):
    table, _ = run("clusters", tmp_path, config={"task.modulus": 59})
    solved = table[table["accuracy"] == 1]
    assert len(solved)
    assert solved["n_clusters"].between(2, 8).all()
    assert (solved[["median_r_squared", "substituted_accuracy"]] > 0.98).all(axis=None)
    assert main(["inspect", str(tmp_path), f"--run={table['run_id'][0]}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["n_clusters"] == table["n_clusters"][0]


@pytest.mark.parametrize(
    ("study", "pinned", "column"),
    [
        ("frequencies", {}, "margin"),
        ("representations", {}, "rotation_r_squared"),
        ("batch_size", {}, "largest_entry"),
        (
            "architecture",
            {"model.biases": True, "model.activation": "relu", "model.depth": 1},
            "margin",
        ),
        ("robustness", {"model.depth": 2, "optimizer.learning_rate": 8e-3}, "substituted_accuracy"),
    ],
)
def test_a_small_sweep_runs_to_its_figures(study, pinned, column, tmp_path):
    table, summary = run(study, tmp_path, config=SMALL | pinned)
    assert summary["solved"]
    assert (table[column] > 0).any()


def test_scaling_runs_to_its_laws(tmp_path):
    series = ["modulus"] * 3 + ["width"] * 2
    sizes = {"task__modulus": [17, 19, 23, 17, 17], "model__width": [128] * 4 + [64]}
    config = {"train.steps": 2000, "task.train_fraction": 0.99, "optimizer.weight_decay": 6e-4}
    rows = points(tmp_path, series=series, **sizes)
    _, summary = run("scaling", tmp_path / "out", config=config, points=rows)
    assert 0 <= summary["laws"]["logarithmic"]["r_squared"]["value"] <= 1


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


def test_runs_that_died_or_diverged_are_counted(tmp_path):
    config = SMALL | {"optimizer.weight_decay": 1.0, "optimizer.learning_rate": 1e-3}
    sweep = {"model.init_scale": [1.0, 1e30]}
    mi.run("approximate_crt/clusters", out=tmp_path, seeds=2, config=config, sweep=sweep)
    settings = json.loads((tmp_path / "summary.json").read_text())["by_setting"]
    counts = [[each[key] for key in ("solved", "died", "diverged")] for each in settings]
    assert counts == [[0, 2, 0], [0, 0, 2]]


def test_the_published_scaling_table_plans_within_80_gb(tmp_path, capsys):
    flags = ["--scale=paper", "--seeds=1", "--memory-gb=80", f"--out={tmp_path}", "--dry-run"]
    assert main(["run", "approximate_crt/scaling", *flags]) == 0
    needed = float(re.search(r"about ([\d.]+) GB", capsys.readouterr().out)[1])
    weights_and_moments = 3 * 4 * 8 * 4999**2 / 1e9
    assert weights_and_moments < needed < 80
