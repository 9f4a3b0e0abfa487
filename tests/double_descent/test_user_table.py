"""`double_descent/table`, on tables whose answers are known."""

import json

import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.double_descent import user_table
from mechinterp.experiments.double_descent.measures.table import training_sizes
from sklearn.linear_model import LinearRegression

import mechinterp as mi
from mechinterp.cli.main import main


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(2, size=(200, 8)).round(4), columns=[*"abcdefg", "CO(GT)"])
    frame["site"] = rng.choice(["north", "south", "west"], 200)
    frame["day"] = pd.date_range("2020-01-01", periods=200)
    frame["$y_$"] = frame["a"] - frame["b"] + 3 * (frame["site"] == "west") + rng.normal(size=200)
    return frame


def prepared(frame, folder, **options):
    frame.to_csv(folder / "table.csv", index=False)
    table = mi.read_table(folder / "table.csv")
    return user_table.prepare(table, user_table.Options(**{"target": "-1", **options}))


def test_the_command_says_what_it_read_and_found(frame, tmp_path, capsys):
    frame.loc[:4, "a"], frame.loc[:99, "CO(GT)"] = -200, np.nan
    frame.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    options = [f"path={tmp_path}/t.csv", "target=$Y_$", "missing=-200", "drop=g,co(gt)"]
    flags = [f"--config.data.{option}" for option in options]
    assert main(["run", "double_descent/table", f"--out={tmp_path}/out", *flags]) == 0
    printed = capsys.readouterr().out
    for fact in ("as text: site", "as dates: day", "as asked: g, CO(GT)", "Dropped 5 incomplete"):
        assert fact in printed
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    residual = np.linalg.lstsq(frame[[*"abcdef"]][5:], frame["$y_$"][5:])[1].item()
    assert (summary["rows_used"], summary["features"]) == (195, 6)
    assert summary["ideal_mse"] == pytest.approx(residual / 195)
    assert [
        claim["verdict"] for claim in json.loads((tmp_path / "out/claims.json").read_text())
    ] == ["holds"] * 4


@pytest.mark.parametrize(
    ("options", "features", "rank"),
    [({"intercept": True}, 12, 11), ({"standardize": True}, 11, 10), ({}, 11, 11)],
)
def test_encodings_span_what_scikit_learn_fits(frame, tmp_path, options, features, rank):
    problem = prepared(frame, tmp_path, one_hot=True, **options)
    inputs, targets = pd.get_dummies(frame.drop(columns=["day", "$y_$"])), frame["$y_$"]
    errors = LinearRegression().fit(inputs, targets).predict(inputs) - targets
    assert (len(problem.features), problem.regression.rank) == (features, rank)
    assert problem.regression.ideal_mse == pytest.approx(np.mean(errors**2))


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda t: t, {"target": ""}, "Name the column"),
        (lambda t: t, {"target": "sight"}, "Did you mean 'site'"),
        (lambda t: t, {"target": "site"}, "has text where a number"),
        (lambda t: t, {"target": "11"}, "positions run to 10"),
        (lambda t: t, {"target": "a", "drop": ("A",)}, "also in data.drop"),
        (lambda t: t.assign(z=1), {}, "constant"),
        (lambda t: t.assign(z=np.nan), {}, "empty"),
        (lambda t: t.assign(c=[1, np.inf] * 100), {}, "'c' has infinite values"),
        (lambda t: t.assign(c=[1] * 150 + ["<0.1"] + [2] * 49), {}, "'<0.1' in row 152"),
        (lambda t: t[:9], {}, "Too few rows"),
        (lambda t: t.assign(c=[1] + [np.nan] * 199), {}, "Gaps by column: c 199"),
        (lambda t: t.iloc[:, -3:], {}, "No feature"),
        (lambda t: pd.concat([t[["a"]]] * 501 + [t], axis=1), {}, "limit of 500"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(frame, tmp_path, change, options, cause):
    with pytest.raises(mi.UsageError, match=cause):
        prepared(change(frame), tmp_path, **options)


def test_a_refusal_writes_nothing(frame, tmp_path):
    frame.to_csv(tmp_path / "t.csv")
    with pytest.raises(mi.UsageError, match="positions run"):
        mi.run(
            "double_descent/table",
            out=tmp_path / "out",
            config={"data.path": tmp_path / "t.csv", "data.target": 50},
        )
    assert not (tmp_path / "out").exists()


def test_a_small_table_without_residuals_is_near_the_threshold_and_has_no_spike(
    frame, tmp_path, capsys
):
    frame[:14].assign(z=frame["a"] + frame["b"]).drop(columns="$y_$").to_parquet(tmp_path / "t")
    config = {"data.path": tmp_path / "t", "data.target": "z"}
    mi.run("double_descent/table", out=tmp_path / "out", config=config, seeds=8)
    verdicts = [
        claim["verdict"] for claim in json.loads((tmp_path / "out/claims.json").read_text())
    ]
    assert verdicts == ["fails", "untested", "untested", "untested"]
    assert "exact combination of a, b." in capsys.readouterr().err


def test_rare_categories_bring_the_threshold_below_the_rank():
    rng = np.random.default_rng(0)
    inputs = np.column_stack([rng.normal(size=(5000, 10)), np.eye(5000, 20)])
    regression = mi.analysis.Regression(inputs, rng.normal(size=5000))
    assert (regression.rank, user_table.interpolation_threshold(regression)) == (30, 10)


@pytest.mark.parametrize(("rows", "rank"), [(5, 1), (12, 8), (442, 10), (10**6, 50), (600, 500)])
def test_sizes_surround_the_rank_and_leave_test_rows(rows, rank):
    sizes = training_sizes(rows, rank, rank)
    assert {max(rank - 1, 1), rank, rank + 1} <= set(sizes)
    assert len(sizes) <= 40
    assert sizes[-1] <= rows - 3
