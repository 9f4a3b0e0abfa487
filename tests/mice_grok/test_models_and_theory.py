import json

import jax
import numpy as np
import pytest
from mechinterp.experiments.mice_grok import odors, theory
from mechinterp.experiments.mice_grok.claims.overtraining import OVERTRAINING
from mechinterp.experiments.mice_grok.configs import piriform
from mechinterp.experiments.mice_grok.protocols import PROTOCOLS

import mechinterp as mi


def verdicts(folder):
    return {c["id"]: c["verdict"] for c in json.loads((folder / "claims.json").read_text())}


def test_a_mixture_has_its_size_and_its_overlap():
    overlaps = np.repeat(np.arange(11), 200)
    mixtures = np.asarray(odors.mixtures(jax.random.key(0), overlaps, 10, 100))
    assert (mixtures.sum(axis=1) == 10).all()
    assert (mixtures[:, :10].sum(axis=1) == overlaps).all()
    assert mixtures[:, 10:].mean(axis=0) == pytest.approx(5 / 90, abs=0.02)


@pytest.mark.slow
def test_cross_entropy_goes_on_learning_and_hinge_stops(tmp_path):
    config = {"train.steps": 1000, "train.snapshot_steps": (0, 100)}
    runs = mi.run("mice_grok/overtraining", out=tmp_path, seeds=6, config=config)
    found = verdicts(tmp_path)
    late = ["late_probe_loss_improves", "late_refit_margin_improves", "late_fisher_improves"]
    assert {found[name] for name in (*late, "hinge_freezes")} == {"holds"}
    assert found["high_overlaps_are_learned"] == "fails"
    frozen = runs.where({"train.frozen_features": True})
    assert np.array_equal(frozen.params(0)["W"], frozen.params()["W"])
    assert (runs.table["refit_margin"] >= runs.table["readout_margin"]).all()

    table, curves = (
        each.replace({"hinge": "cross_entropy", "cross_entropy": "hinge"})
        for each in (runs.table, runs.curves)
    )
    renamed = mi.Runs.from_table(table, swept=runs.swept, config=runs.config, curves=curves)
    swapped = {claim.id: claim.finding(renamed).verdict for claim in OVERTRAINING}
    assert {swapped[name] for name in (*late, "hinge_freezes", "hinge_separates_less")} == {"fails"}


def test_the_piriform_model_is_its_equations_and_keeps_dales_law():
    config = piriform.get_config("quick")
    config.optimizer.learning_rate, config.task.probes = 0.1, 2
    task = piriform.STUDY.task(config)
    state = jax.tree.map(lambda leaf: np.asarray(leaf[0]), mi.train(task, seeds=1, steps=50).state)
    p, u, M = state.params, state.split["train"], state.extras["wiring"]["M"]
    assert all(p[name].min() == 0 for name in "URQV")
    assert (M.trace(), M.mean()) == (0, pytest.approx(0.1, abs=0.01))
    e = np.maximum(u @ p["W"] + p["b"] - np.maximum(u @ p["F"], 0) @ p["U"], 0)
    h = e + e @ (M * p["R"]) - np.maximum(e @ p["Q"], 0) @ p["V"]
    expected = np.where(h > 0, h, 0.1 * h) @ p["a"] + p["c"]
    variables = {"params": p, **state.extras}
    assert task.model.apply(variables, u) == pytest.approx(expected, abs=1e-4)
    assert task.model.apply(variables, u, train=True, rngs=jax.random.key(0)) != pytest.approx(
        expected, abs=0.1
    )


@pytest.mark.slow
def test_the_hinge_loss_freezes_the_piriform_model_only_without_dropout(tmp_path):
    config = {"model.width": 32, "model.interneurons": 8, "task.probes": 20, "train.steps": 1000}
    config |= {"train.snapshot_steps": (0, 500), "train.eval_per_decade": 3}
    runs = mi.run("mice_grok/piriform", out=tmp_path, seeds=1, config=config)
    assert (runs.table["train_accuracy"] == 1).all()
    is_frozen = {
        (run.config.task.loss, run.config.model.dropout): np.array_equal(
            run.at(500).params["W"], run.params["W"]
        )
        for run in runs
    }
    assert len(is_frozen) == 4
    assert [condition for condition, frozen in is_frozen.items() if frozen] == [("hinge", 0)]
    margins = runs.table.groupby("task.loss")["refit_margin"]
    assert margins.min()["cross_entropy"] > margins.max()["hinge"]


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("keep_all", (0.374, 0.436)),
        ("frozen_zero_readout", (0.358, 0.168)),
        ("fresh_readout", (0.187, 0.123)),
        ("frozen_keep_readout", (0.537, 0.336)),
    ],
)
def test_the_theorys_reversal_times(protocol, expected):
    times = np.linspace(0, 1, 1001)
    curves = [
        theory.after_reversal(times, trained, 4, PROTOCOLS[protocol], 8) for trained in (0.2, 2)
    ]
    assert [theory.crossing_time(times, phi) for phi in curves] == pytest.approx(expected, abs=6e-4)


@pytest.mark.parametrize("richness", [0.5, 4])
def test_the_closed_form_solves_the_equations(richness):
    time = theory.learning_time(0.8, richness)
    phi = theory.after_reversal(np.array([0, 1e-9]), time, richness, PROTOCOLS["keep_all"], 8)
    assert phi[0] == pytest.approx(0.8)


def test_simulated_reversal_follows_the_theory_and_keeping_all_is_slower(tmp_path):
    config = {
        "model.architecture": "linear",
        "reversal.protocol": "keep_all",
        "reversal.steps": 300,
    }
    runs = mi.run(
        "mice_grok/reversal",
        out=tmp_path,
        seeds=4,
        config=config,
        sweep={"reversal.after": [100, 500]},
    )
    assert runs.table["reversal_time"].to_numpy() == pytest.approx(
        runs.table["theory_time"], rel=0.05
    )
    found = verdicts(tmp_path)
    assert (found["theory_predicts_reversal"], found["linear_keep_all_is_faster"]) == (
        "holds",
        "fails",
    )


@pytest.mark.slow
def test_rescaled_features_are_frozen_at_their_first_size(tmp_path):
    config = {
        "model.architecture": "mlp",
        "reversal.protocol": "frozen_rescaled",
        "reversal.after": 300,
    }
    config |= {"task.loss": "cross_entropy", "train.snapshot_steps": (0, 300)}
    (run,) = mi.run("mice_grok/reversal", out=tmp_path, seeds=1, config=config)
    first, trained, last = (
        np.maximum(run.split["train"] @ each.params["W"] + each.params["b"], 0)
        for each in (run.at(0), run.at(300), run)
    )
    assert last == pytest.approx(
        trained * np.linalg.norm(first) / np.linalg.norm(trained), abs=1e-5
    )
    assert run.extras["trace"][0] == pytest.approx(np.log(2))
    assert run.extras["trace"][-1] < 0.1
