"""The studies on images run to their figures, and their claims follow the data."""

import json

import numpy as np
import pandas as pd
import pytest
from mechinterp.experiments.phinets.claims import cost, pretrain, streams, weight_decay
from mechinterp.experiments.phinets.settings import DECAY, NAMES, image_settings
from mechinterp.experiments.phinets.shrinkage import PUBLISHED_SUM, shrinkage

import mechinterp as mi

TINY = {
    "model.backbone": "mlp",
    "model.widths": (32,),
    "model.embedding_width": 32,
    "evaluation.bank": 500,
}


@pytest.mark.slow
def test_without_the_stop_gradient_the_embedding_collapses(tmp_path):
    config = TINY | {"method.name": "simsiam", "probe.epochs": 20, "optimizer.weight_decay": 5e-3}
    table = mi.run("phinets/pretrain", out=tmp_path, seeds=1, config=config).table.set_index(
        "method.stop_gradient"
    )
    assert table.loc[False, "effective_rank"] < table.loc[True, "effective_rank"] / 2
    assert table.loc[False, "objective"] < -0.99 < table.loc[True, "objective"]
    assert table[["knn_accuracy_untrained", "probe_accuracy_untrained"]].min(axis=None) > 0.6


@pytest.mark.slow
def test_continual_tasks_stream_from_disk_with_two_runs_in_a_batch(tmp_path):
    config = TINY | {"method.name": "x_phinet", "task.steps": 30, "data.stream": True}
    runs = mi.run("phinets/continual", out=tmp_path, seeds=2, config=config)
    first, second = runs.measured("accuracy_matrix")["accuracy_matrix"]
    assert first.shape == (6, 5)
    assert first.min() > 0.6  # chance within a task is a half
    assert not np.array_equal(first, second)
    assert "digits" in json.loads((tmp_path / "summary.json").read_text())["images"]


RECIPE = {
    "optimizer.learning_rate": 0.06,
    "optimizer.schedule": "cosine",
    "optimizer.momentum": 0.9,
    "train.steps": 77_600,
}
FIXED = RECIPE | {"data.path": "", "data.public": "", "model.backbone": "", "device": ""}
KEYS = ("method.name", "method.similarity", "method.g")


def made_up(effect, size=1, change=lambda table: table):
    """A run of each variant, in which those that the paper favours are ahead, or behind."""
    favoured = {
        ("phinet", "mse", "learned"): 0.1,
        ("x_phinet", "mse", "learned"): 0.1,
        ("x_phinet", "cosine", "learned"): 0.15,
    }
    variants = [(name, "mse", "learned") for name in NAMES]
    variants += [("phinet", "mse", g) for g in ("identity", "h")]
    variants += [("x_phinet", "cosine", g) for g in ("learned", "identity")]
    rows, curves, sign = [], [], size if effect else -size
    for seed, batch in np.ndindex(6, 2):
        for kind, stop in [*((each, True) for each in variants), (variants[0], False)]:
            lead = sign * (favoured.get(kind, 0) * (1 + batch) - 0.1 * (kind[0] == "rm_simsiam"))
            rows.append(
                {
                    **dict(zip(KEYS, kind, strict=True)),
                    "seed": seed,
                    "method.stop_gradient": stop,
                    "method.third_view": "clean",
                    DECAY: 1e-6,
                    "train.batch_size": 128 << batch,
                    **dict.fromkeys(("knn_accuracy", "average_accuracy"), 0.5 + lead),
                    **dict.fromkeys(("knn_accuracy_untrained", "average_accuracy_untrained"), 0.1),
                    "accuracy_matrix": np.full((3, 2), 0.5 + lead),
                    "forgetting": 0.5 - lead,
                    "spread": 1,
                    "images": "CIFAR-5m",
                    "effective_rank": 2 if effect and not stop else 50,
                    "step_seconds": 3 if kind[0] == "barlow_twins" and effect else 1,
                    "step_bytes": 1 - 2 * lead,
                }
            )
            curves += [(len(rows) - 1, at, 0.5 + lead * (at > 0) - 0.05 * at) for at in range(5)]
    curves = pd.DataFrame(curves, columns=["run_id", "step", "knn_accuracy"])
    return mi.Runs.from_table(change(pd.DataFrame(rows)), config=FIXED, curves=curves)


def verdicts(claims, runs):
    return {claim.id: claim.finding(runs).verdict for claim in claims}


@pytest.mark.parametrize(("effect", "verdict"), [(True, "holds"), (False, "fails")])
def test_claims_follow_the_data(effect, verdict):
    runs, level = made_up(effect), made_up(effect, size=0 if effect else 1)
    everything = pretrain.CLAIMS + weight_decay.CLAIMS[6:] + streams.ONLINE + streams.CONTINUAL
    found = [
        (claim.id, claim.finding(level if "equals" in claim.id else runs).verdict)
        for claim in everything + cost.CLAIMS
        if not claim.id.endswith("_learns")
    ]
    assert [each for each in found if each[1] != verdict] == [("learns_on_stl10", "untested")]


def test_a_baseline_that_did_not_learn_is_not_beaten():
    def without_gain(table):
        is_barlow = table["method.name"] == "barlow_twins"
        table.loc[is_barlow, ["knn_accuracy_untrained", "average_accuracy_untrained"]] = 0.5
        return table

    assert verdicts(streams.ONLINE, made_up(True))["barlow_twins_learns"] == "holds"
    for claims in (streams.ONLINE, streams.CONTINUAL):
        found = verdicts(claims, made_up(True, change=without_gain))
        assert found["x_phinet_beats_barlow_twins"] == "untested"
        assert found.get("barlow_twins_learns", "fails") == "fails"


def test_a_tight_null_fails_against_the_papers_lead():
    found = verdicts(streams.ONLINE, made_up(True, size=0.01))
    assert (found["x_phinet_beats_barlow_twins"], found["g_helps"]) == ("fails", "fails")


@pytest.mark.parametrize(
    ("simsiam", "phinet", "expected"),
    [
        ((0.4, 0.5), (0.5, 0.52), ["holds", "holds"]),
        ((0.4, 0.5), (0.45, 0.6), ["fails", "holds"]),  # a lead at the low decay is not enough
        ((0.5, 0.5), (0.6, 0.55), ["untested", "fails"]),  # nothing to be robust against
    ],
)
def test_robustness_is_an_interaction_that_needs_simsiam_to_degrade(simsiam, phinet, expected):
    rows = [
        (seed, name, decay, accuracy + seed / 1000)
        for seed in range(6)
        for name, own in (("simsiam", simsiam), ("phinet", phinet))
        for decay, accuracy in zip((2.0**-17, 2.0**-11, 2.0**-5), (*own, 0.2), strict=True)
    ]
    table = pd.DataFrame(rows, columns=["seed", "method.name", DECAY, "knn_accuracy"])
    usual = {f"method.{key}": value for key, value in image_settings("cpu").method.items()}
    del usual["method.name"]
    runs = mi.Runs.from_table(table.assign(knn_accuracy_untrained=0.3), config=FIXED | usual)
    assert list(verdicts(weight_decay.CLAIMS[:2], runs).values()) == expected


def test_each_measure_of_robustness_is_judged_by_its_own_column():
    """Only the plain probe, which underfits at the best decay, misses SimSiam's loss."""
    rows = [
        (seed, name, decay, accuracy + seed / 1000, accuracy + seed / 1000 - underfit)
        for seed in range(6)
        for name, own in (("simsiam", (0.4, 0.5)), ("phinet", (0.5, 0.52)))
        for decay, accuracy, underfit in zip((2.0**-17, 2.0**-11), own, (0, 0.2), strict=True)
    ]
    columns = ["seed", "method.name", DECAY, "rescaled_probe_accuracy", "probe_accuracy"]
    table = pd.DataFrame(rows, columns=columns)
    table = table.assign(knn_accuracy=table[columns[3]] - 0.05, knn_accuracy_untrained=0.3)
    usual = {f"method.{key}": value for key, value in image_settings("cpu").method.items()}
    del usual["method.name"]
    found = verdicts(weight_decay.CLAIMS[:6], mi.Runs.from_table(table, config=FIXED | usual))
    assert list(found.values()) == ["holds", "holds", "untested", "fails", "holds", "holds"]


def test_shrinkage_is_what_decay_alone_does_to_a_weight():
    recipe = RECIPE | {"train.steps": 2000, DECAY: 1e-3}
    optimizer = mi.Optimizer("sgd", 0.06, 1e-3, momentum=0.9, schedule="cosine", warmup_steps=25)
    task = mi.minimize(
        lambda _: {"w": np.ones(1, np.float32)}, lambda p, _: 0 * p["w"][0], optimizer
    )
    (weight,) = mi.train(task, seeds=1, steps=2000).state.params["w"][0]
    assert -np.log(weight) == pytest.approx(shrinkage(pd.DataFrame([recipe]))[0], rel=0.02)
    assert pytest.approx(23_280) == PUBLISHED_SUM
