import json
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

import mechinterp as mi


def read(path):
    return json.loads(Path(path).read_text(), parse_constant=pytest.fail)


def test_a_study_with_nothing_to_train(cli, toy):
    study = toy.with_name("untrained.py")
    assert cli("run", study, "--out=out")[0] == 0
    table = pd.read_csv("out/runs.csv")
    expected = [np.random.default_rng(seed).normal(mean) for mean in (10, 20) for seed in range(5)]
    assert list(table["draw"]) == pytest.approx(expected)
    summary = read("out/summary.json")
    assert (summary["done"], summary["largest"], summary["undefined"]) == (10, max(expected), None)
    (claim,) = read("out/claims.json")
    assert (claim["id"], claim["verdict"], claim["runs"]) == ("positive", "holds", 10)

    assert cli("export", "out", "small")[0] == 0
    assert cli("plot", "small", "--study", study, "--figure=means", "--width=4")[0] == 0
    assert (
        2 * imread("small/figures/means.png").shape[1] == imread("out/figures/means.png").shape[1]
    )
    assert Path("small/figures/means.pdf").read_bytes().startswith(b"%PDF")
    assert "Did you mean 'means'" in cli("plot", "small", "--study", study, "--figure=mean")[1]


def test_a_failed_claim_is_a_result_and_a_broken_figure_is_a_failure(cli, toy):
    study = toy.with_name("untrained.py")
    assert cli("run", study, "--out=out", "--sweep.mean=-10,-20")[0] == 0
    assert read("out/claims.json")[0]["verdict"] == "fails"
    status, printed = cli("run", study, "--out=pinned", "--config.mean=5")
    assert status == 1
    assert "The figure means failed" in printed
    assert read("pinned/claims.json")[0]["verdict"] == "holds"


@pytest.mark.parametrize(
    ("low", "high", "seeds", "verdict"),
    [
        (1, 2, 4, "holds"),
        (-1, 2, 4, "inconclusive"),
        (-2, -1, 4, "fails"),
        (1, 2, 3, "inconclusive"),
    ],
)
def test_verdicts_from_intervals(low, high, seeds, verdict):
    estimate = mi.analysis.Estimate((low + high) / 2, low, high, seeds)
    assert mi.Finding.from_interval(estimate, above=0, runs=seeds).verdict == verdict


def test_curves_draw_the_median_of_each_group_on_the_given_axes(toy):
    runs = mi.run(toy, config={"task.noise": 0})
    ax, before = Figure().subplots(), mpl.rcParams.copy()
    assert mi.plot.curves(runs, "train_loss", by="optimizer.learning_rate", ax=ax) is ax
    for line, rate in zip(ax.lines, (0.1, 0.2), strict=True):
        np.testing.assert_allclose(line.get_ydata(), (1 - rate) ** (2 * line.get_xdata()) / 2, 1e-5)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_yscale()) == ("step", "train loss", "log")
    assert dict.items(mpl.rcParams) == dict.items(before)


def test_phase_draws_means_and_diagrams():
    table = pd.DataFrame({"seed": [0, 1] * 2, "x": [1, 1, 2, 2], "y": 5, "value": [1, 3, 5, 9]})
    ax = mi.plot.phase(table, "value", x="x", ax=Figure().subplots())
    assert list(ax.lines[0].get_ydata()) == [2, 7]
    ax = mi.plot.phase(table, "value", x="x", y="y", ax=Figure().subplots())
    assert list(ax.collections[0].get_array()) == [2, 7]
    with pytest.raises(mi.UsageError, match="Did you mean 'value'"):
        mi.plot.phase(table, "valeu", x="x")


def test_a_users_text_stays_text_in_labels():
    names = [r"$\undefined$", "_private"]
    frame = pd.DataFrame({"step": [0, 0], "name": names, "score": [1.0, 2.0]})
    ax = mi.plot.curves(frame, "score", by="name", ax=Figure().subplots())
    ax.figure.savefig("labels.png")  # raises if the first name is taken for a formula
    assert len(ax.get_legend().get_texts()) == 2
