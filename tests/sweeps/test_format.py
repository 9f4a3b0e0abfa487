"""A stored folder of each format opens and resumes in every later version. Never edit one."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mechinterp as mi

STORED = Path(__file__).parent / "format_1"


@pytest.fixture
def folder():
    """Two runs that are done, and two that were interrupted at step 10 of 20."""
    return Path(shutil.copytree(STORED, "old"))


def test_it_opens_whole(cli, folder):
    runs, stored = mi.load(folder), pd.read_csv(STORED / "runs.csv")
    assert list(runs.table["status"]) == ["done", "done", "pending", "pending"]
    pd.testing.assert_frame_equal(runs.table[stored.columns], stored, check_dtype=False)
    done = runs.where({"status": "done"})
    assert done.measured("correct_logits")["correct_logits"][0].shape == (5, 5)
    for run in done:  # the weights, the split and today's model give the loss that was logged
        rows = run.split.train
        loss = mi.cross_entropy(run.network(run.data.inputs[rows]), run.data.labels[rows]).mean()
        assert loss == pytest.approx(run.curves["train_loss"].iloc[-1], rel=1e-4)
    assert "4 runs: 2 done, 2 pending" in cli("status", folder)[1]
    assert cli("plot", folder, "--figure=learning_curves")[0] == 0


def test_its_own_command_resumes_it_to_the_results_of_a_fresh_run(cli, folder):
    words = shlex.split(json.loads((folder / "sweep.json").read_text())["command"])[1:]
    status, printed = cli(*words, f"--out={folder}")
    assert (status, "damaged" in printed) == (0, False)
    assert "to do:             2 runs" in printed
    cli(*words, "--out=fresh", "--runs-per-batch=2")
    old, fresh = mi.load(folder).curves, mi.load("fresh").curves
    assert list(old["run_id"]) == list(fresh["run_id"])
    np.testing.assert_allclose(old["train_loss"], fresh["train_loss"], rtol=1e-3)


def test_a_newer_format_is_refused_by_every_command(cli, folder, contents):
    sweep = json.loads((folder / "sweep.json").read_text())
    (folder / "sweep.json").write_text(json.dumps(sweep | {"format": 2}))
    for manifest in folder.glob("manifests/*"):
        manifest.write_text('{"laid out": "in a new way"}')
    before = contents(".")
    for words in (
        *([name, folder] for name in ("status", "plot", "analyze")),
        ["export", folder, "copy"],
        ["merge", "copy", folder],
        ["run", "clock_pizza/phase", f"--out={folder}"],
    ):
        status, printed = cli(*words)
        assert (status, contents(".")) == (2, before)
        assert "has format 2, and this version of mechinterp reads up to 1" in printed
