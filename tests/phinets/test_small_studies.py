"""The studies of streaming, weight decay, cost and theory, from config to claims at a tiny size."""

import json

import numpy as np
import pytest
from mechinterp.experiments.phinets import probing

import mechinterp as mi

TINY = {
    "model.backbone": "mlp",
    "model.widths": (32,),
    "model.embedding_width": 32,
    "evaluation.bank": 500,
}
SHORT = TINY | {"train.steps": 40, "train.eval_every": 40}
DECAY = "optimizer.weight_decay"


def claims(folder):
    return {claim["id"]: claim for claim in json.loads((folder / "claims.json").read_text())}


@pytest.mark.slow
def test_online_compares_a_slow_encoder_with_barlow_twins_from_one_start(tmp_path):
    runs = mi.run("phinets/online", out=tmp_path, seeds=1, config=SHORT)
    ours, theirs = runs.table.set_index("method.name").loc[["x_phinet", "barlow_twins"]].iloc
    assert ours["knn_accuracy_untrained"] == theirs["knn_accuracy_untrained"] > 0.8
    assert 0.9 < ours["slow_cosine"] < 0.999  # it lags, and not by far
    assert np.isnan(theirs["slow_cosine"])
    found = claims(tmp_path)
    assert theirs["knn_accuracy"] < theirs["knn_accuracy_untrained"]  # so short a run harms it
    assert found["x_phinet_beats_barlow_twins"]["verdict"] == "untested"
    assert "is not shown to beat its untrained self" in found["x_phinet_beats_barlow_twins"]["note"]
    assert found["x_phinet_beats_barlow_twins_on_cifar_5m"]["verdict"] == "untested"


def test_weight_decay_reaches_each_run_of_a_group(tmp_path):
    config, sweep = SHORT | {"method.name": "simsiam"}, {DECAY: [2.0**-17, 0.1]}
    weak, strong = mi.run("phinets/weight_decay", out=tmp_path, seeds=1, config=config, sweep=sweep)

    def size(run):
        return np.linalg.norm(run.params["h"]["Linear_0"]["kernel"])

    assert size(strong) < size(weak.at(0)) / 2
    assert size(weak) >= size(weak.at(0))
    assert claims(tmp_path)["phinet_beats_simsiam_at_low_decay"]["verdict"] == "untested"


@pytest.mark.slow
def test_small_features_mislead_the_plain_probe_and_not_the_rescaled_one(tmp_path, monkeypatch):
    config, sweep = SHORT | {"method.name": "simsiam", "probe.epochs": 20}, {DECAY: [2.0**-17]}
    runs = mi.run("phinets/weight_decay", out=tmp_path, seeds=1, config=config, sweep=sweep)
    (run,), (stored,), features = runs, runs.table.to_dict("records"), probing.features
    monkeypatch.setattr(probing, "features", lambda *given: features(*given) / 256)
    assert probing.linear_probe(run)["probe_accuracy"] < stored["probe_accuracy"] - 0.1
    column = "rescaled_probe_accuracy"
    assert probing.rescaled_probe(run)[column] == pytest.approx(stored[column])
    assert stored[column] > 0.8


@pytest.mark.slow
def test_the_cost_of_g_includes_its_weights_and_their_momentum(tmp_path):
    config = TINY | {"data.side": 8, "data.augmentation": "digits", "train.batch_size": 16}
    config |= {"method.name": "phinet", "timed_steps": 1}
    table = mi.run("phinets/cost", out=tmp_path, seeds=1, config=config).table
    assert (table["step_seconds"] > 0).all()
    needed = table.groupby("method.g")["step_bytes"].mean()
    weights_of_g = 2 * 32 * 64
    assert needed["learned"] - needed["identity"] >= 2 * 4 * weights_of_g
    ratio = needed["learned"] / needed["identity"]
    assert claims(tmp_path)["g_adds_little_memory"]["estimate"] == pytest.approx(ratio)


@pytest.mark.slow
def test_above_its_saddle_node_simsiam_loses_every_mode_and_phinet_does_not(tmp_path):
    """The node is at a decay of 1 / (4(1 + σ²)), and twice that with g = I."""
    config = {"train.steps": 7000, "train.eval_every": 7000, "train.checkpoint_every": 7000}
    sweep = {DECAY: [0.12, 0.03]}
    table = mi.run("phinets/theory", out=tmp_path, seeds=2, config=config, sweep=sweep).table
    alive = table.groupby(["linear.model", DECAY])["modes_alive"].max()
    assert list(alive.index[alive == 0]) == [("simsiam", 0.12)]
    assert table["imbalance"].max() < 1e-4
    nodes = json.loads((tmp_path / "summary.json").read_text())["saddle_nodes"]
    assert nodes["simsiam"] + nodes["identity"] == pytest.approx([0.1, 0.2])
    found = claims(tmp_path)
    assert found["sinks_of_printed_flow"]["verdict"] == "holds"
    assert found["sinks_of_exact_flow"]["verdict"] == "fails"
