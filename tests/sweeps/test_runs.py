import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mechinterp as mi

RATE = "optimizer.learning_rate"
EXACT = {"task.noise": 0}


def test_selections_keep_the_run_axis_in_the_order_of_the_table(toy):
    runs = mi.run(toy, config=EXACT, seeds=3, runs_per_batch=4)
    rates = runs.table[RATE].to_numpy()
    assert runs.steps == [5, 20]
    np.testing.assert_allclose(runs.params(step=5)["w"][:, 0], (1 - rates) ** 5, rtol=1e-5)
    np.testing.assert_allclose(runs.at(5).table["train_loss"], (1 - rates) ** 10 / 2, rtol=1e-5)
    assert len(runs.where({RATE: 0.3 - 0.1, "seed": [0, 2]})) == 2
    assert len(runs.where({"weight": lambda w: w > 0.1, "model.width": 2})) == 3
    with pytest.raises(mi.UsageError, match=r"no snapshot at step 7; they share \[5, 20\]"):
        runs.params(step=7)
    with pytest.raises(mi.UsageError, match=f"Did you mean '{RATE}'"):
        runs.where({"learning_rate": 0.1})
    with pytest.raises(mi.UsageError, match="No run matches"):
        runs.where({RATE: 0.7}).params()


def test_groups_split_mixed_shapes(toy):
    runs = mi.run(toy, sweep={"model.width": [1, 3]})
    with pytest.raises(mi.UsageError, match="groups"):
        runs.params()
    assert [group.params()["w"].shape for group in runs.groups()] == [(4, 2), (4, 6)]
    assert len(mi.run(toy, sweep={"optimizer.decays": [False, True]}).groups()) == 1


def test_opening_a_folder_runs_no_code_that_it_names(cli, toy):
    mi.run(toy, out="out")
    Path("toy.py").write_text("raise SystemExit('this must not run')")
    runs = mi.load("out")
    assert runs.params()["w"].shape == (4, 4)
    with pytest.raises(mi.UsageError, match="--study=PATH"):
        _ = runs.data
    assert cli("plot", "out")[0] == 2
    assert cli("plot", "out", "--study", toy)[0] == 0


def test_a_new_measure_is_computed_once_and_stored(toy):
    runs = mi.run(toy, out="out", config=EXACT)
    calls = []

    def doubled(run):
        calls.append(run.id)
        return 2 * run.params["w"][0]

    runs.where({"seed": 0}).measure(doubled)
    values = runs.measure(doubled, steps="all")
    assert len(calls) == len(values) == 8
    np.testing.assert_allclose(values["doubled"], 2 * (1 - values[RATE]) ** values["step"], 1e-5)
    pd.testing.assert_frame_equal(mi.load("out").measure(doubled, steps="all"), values)
    assert len(calls) == 8
    np.testing.assert_allclose(pd.read_csv("out/runs.csv")["doubled"], 2 * runs.table["weight"])
    assert set(runs.curves.dropna(subset="doubled")["step"]) == {5, 20}


def test_a_changed_measure_never_mixes_with_its_old_values(toy):
    runs = mi.run(toy)

    def scaled(factor):
        return lambda run: factor * (run.seed + 1.0)

    assert list(runs.measure(scaled(1), name="x")["x"]) == [1, 2, 1, 2]
    runs.where({"seed": 1}).measure(scaled(10), name="x")
    assert list(runs.table["x"].fillna(0)) == [0, 20, 0, 20]
    assert list(runs.measure(scaled(1), name="x")["x"]) == [1, 2, 1, 2]


def test_arrays_tables_text_and_history(toy):
    def rich(run):
        return {
            "ragged": np.arange(run.seed + 1),
            "kind": "=odd" if run.seed else "even",
            "history": pd.DataFrame({"w": [float(run.at(s).params["w"][0]) for s in run.steps]}),
            "first_loss": run.curves["train_loss"].iloc[0],
        }

    mi.run(toy, out="out", config=EXACT | {RATE: 0.5}).measure(rich)
    runs = mi.load("out")
    assert [list(cell) for cell in runs.measured("ragged")["ragged"]] == [[0], [0, 1]]
    assert list(runs.measured("history")["w"]) == [0.5**5, 0.5**20] * 2
    assert list(runs.table["first_loss"]) == [0.5, 0.5]
    assert list(runs.table["kind"]) == ["even", "=odd"]
    assert list(pd.read_csv("out/runs.csv")["kind"]) == ["even", "'=odd"]


@pytest.mark.parametrize("name", ["seed", "train_loss", "weight"])
def test_a_measure_cannot_take_a_used_column(toy, name):
    with pytest.raises(mi.UsageError, match="another name"):
        mi.run(toy).measure(lambda run: 1, name=name)


def test_analyze_adds_new_and_outdated_measures(cli, toy):
    cli("run", toy, "--out=out")
    assert "All measures are current" in cli("analyze", "out", "--study", toy)[1]
    Path("mine.py").write_text("def size(run):\n    return run.params['w'].size\n")
    assert cli("analyze", "out", "--measure=mine.py:size")[0] == 0
    toy.write_text(toy.read_text().replace('return run.params["w"][0]', "return 7"))
    printed = cli("analyze", "out", "--study", toy)[1]
    assert "Computed 4 values" in printed
    assert "warning" not in printed
    assert pd.read_csv("out/runs.csv")[["size", "weight"]].to_numpy().tolist() == [[4, 7]] * 4


def test_a_branch_begins_from_its_parents_weights(toy):
    parents = mi.run(toy, config=EXACT).where({RATE: 0.2})
    branches = mi.run(toy, init_from=parents.at(step=5), sweep={RATE: [0.0, 0.5]})
    table = branches.table
    assert list(table["seed"]) == [0, 0, 1, 1]
    assert set(table["parent.run_id"]) == set(parents.table["run_id"])
    np.testing.assert_allclose(table["weight"], 0.8**5 * (1 - table[RATE]) ** 20, rtol=1e-5)
    later = mi.run(toy, init_from=parents)
    np.testing.assert_allclose(later.table["weight"], 0.8**40, rtol=1e-5)
    with pytest.raises(mi.UsageError, match="cannot change the shape"):
        mi.run(toy, init_from=parents, config={"model.width": 3})


def test_compare_pairs_by_seed(toy):
    first = mi.run(toy, seeds=5, config={RATE: 0.1})
    second = mi.run(toy, seeds=range(1, 7), config={RATE: 0.2})
    result = mi.compare(first, second, "weight")
    paired = stats.ttest_rel(first.table["weight"][1:], second.table["weight"][:4])
    assert result.interval == pytest.approx(tuple(paired.confidence_interval()))
    assert (result.seeds, result.left_out) == (4, (1, 2))
    assert result.config_differences == {RATE: (0.1, 0.2)}
    assert mi.compare(first, first, "weight").interval == (0, 0)


def test_an_export_has_the_results_but_no_checkpoints_or_paths(cli, toy, tmp_path, contents):
    (tmp_path / "private.csv").write_text("1")
    cli("run", toy, "--out=out", "--config.data.path", tmp_path / "private.csv")
    for _ in range(2):
        assert cli("export", "out", "small")[0] == 0
    assert Path("small/runs.csv").read_bytes() == Path("out/runs.csv").read_bytes()
    pd.testing.assert_frame_equal(mi.load("small").curves, mi.load("out").curves)
    assert not list(Path("small").rglob("checkpoints"))
    assert str(tmp_path) not in str(list(contents("small").values()))
    assert json.loads(Path("small/sweep.json").read_text())["config"]["data.path"] == "private.csv"
    with pytest.raises(mi.UsageError, match="no checkpoints"):
        mi.load("small").params()
    assert cli("run", toy, "--out=small")[0] == 2
    assert cli("export", "small", "out")[0] == 2


def test_a_folder_records_its_origin_and_each_batchs_cost(cli, toy):
    cli("run", toy, "--out=out", "--seeds=3:5", "--config.train.precision=high")
    sweep = json.loads(Path("out/sweep.json").read_text())
    assert (sweep["format"], sweep["seeds"], sweep["precision"]) == (1, [3, 4], "high")
    assert sweep["command"].endswith(
        "toy.py --scale=quick --seeds=3:5 --config.train.precision=high"
    )
    assert sweep["versions"]["numpy"] == np.__version__
    (batch,) = (json.loads(f.read_text()) for f in Path("out").glob("batches/*/progress.json"))
    assert min(batch["seconds"], batch["measure_seconds"], batch["memory_bytes"]) > 0
    assert (batch["flops"], batch["devices"]) == (0, ["cpu"])  # the toy has no matrix product


def test_a_measures_version_follows_what_it_closes_over():
    @dataclasses.dataclass
    class Options:
        scale: float

    def version(reduce, options):
        return mi.Measure(lambda run: reduce(run.params) * options.scale, "x").stored_version

    assert version(np.max, Options(1)) == version(np.max, Options(1))
    assert len({version(f, Options(s)) for f in (np.max, np.min) for s in (1, 2)}) == 4


def test_analyze_finishes_a_sweep_after_its_measure_is_mended_or_renamed(cli, toy):
    source = toy.read_text().replace('return run.params["w"][0]', 'return {"w": 7}')
    toy.write_text(source.replace(": 7", ": typo"))
    status, printed = cli("run", toy, "--out=out")
    assert status == 1
    assert "the same command resumes." in printed
    for mended in (source, source.replace("weight", "renamed")):
        toy.write_text(mended)
        assert cli("analyze", "out", "--study", toy)[0] == 0
        assert pd.read_csv("out/runs.csv")[["status", "w"]].to_numpy().tolist() == [["done", 7]] * 4


def test_a_snapshot_before_a_divergence_has_metrics_and_can_be_branched_from(toy):
    config = EXACT | {RATE: 1000, "train.snapshot_steps": [2]}
    parents = mi.run(toy, config=config)
    assert list(parents.at(2).table["train_loss"]) == pytest.approx([999**4 / 2] * 2)
    rescued = mi.run(toy, init_from=parents.at(2), config={RATE: 0.5})
    assert list(rescued.table["weight"]) == pytest.approx([999**2 * 0.5**20] * 2)
    with pytest.raises(mi.UsageError, match="had diverged"):
        mi.run(toy, init_from=parents)
