"""Agreement with the weights, metrics and training runs of Zhong et al. (2023)."""

import dataclasses
import functools
import json
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from mechinterp.experiments.clock_pizza.measures.units import without_second_relu
from mechinterp.experiments.clock_pizza.ranges import GOOD_FIT
from numpy.testing import assert_allclose

import mechinterp as mi
from mechinterp.cli.main import main

analysis = mi.analysis

VERDICTS = {
    "model_A": "Pizza",
    "model_B": "Clock",
    "diff_vocab": "Pizza",
    "rate080": "non-circular",
    "two_layer_rate063": "non-circular",
    "unconverged_gelu": "not solved",
    "linear_beta": "Pizza",
    "linear_delta": "Clock",
}
WITH_CIRCLES = ["model_A", "model_B", "linear_beta", "linear_delta"]


@pytest.fixture(scope="module")
def golden(reference):
    return json.loads((reference / "golden.json").read_text())


@pytest.fixture(scope="module")
def released(reference):
    return functools.cache(
        lambda name: mi.inspect(reference / f"{name}.npz", reference / f"{name}.json")
    )


def adder(report):
    return analysis.Adder(report.network, report.data)


@pytest.mark.parametrize("name", VERDICTS)
def test_logits_metrics_and_verdict(name, released, golden):
    expected, report = golden["models"][name], released(name)
    a, b = np.transpose(golden["probe_inputs"])
    logits = adder(report).logits()
    assert_allclose(logits[a * 59 + b], expected["probe_logits"], rtol=0, atol=2e-4)
    loss = mi.cross_entropy(logits, report.data.labels).mean()
    assert loss == pytest.approx(expected["loss"], rel=1e-3)
    measured = {
        "accuracy": report.accuracy,
        "gradient_symmetricity_100": report.gradient_symmetricity,
        "distance_irrelevance": report.distance_irrelevance,
        "distance_irrelevance_top_wrong_logit": report.distance_irrelevance_wrong_logit,
        "circularity": report.circularity,
    }
    assert measured == pytest.approx({key: expected[key] for key in measured}, abs=1e-4)
    assert list(adder(report).components.frequency[:6]) == expected["pc_frequency"][:6]
    assert report.verdict == VERDICTS[name]


@pytest.mark.parametrize("name", WITH_CIRCLES)
def test_isolated_circles(name, released, golden):
    """Among them Tables 2 and 3 of the paper."""
    expected, opened = golden["models"][name], adder(released(name))
    circles = opened.circles(len(expected["circles"]))
    for ours, theirs in zip(circles, expected["circles"], strict=True):
        assert ours.frequency == theirs["k"]
        assert ours.accuracy == pytest.approx(theirs["accuracy"], abs=1e-4)
        assert ours.distance_irrelevance == pytest.approx(theirs["distance_irrelevance"], abs=1e-4)
        explained = {key: ours.variance_explained[key] for key in theirs["fve"]}
        assert explained == pytest.approx(theirs["fve"], abs=1e-4)
        assert ours.accompanies == theirs.get("accompanies_k", ours.accompanies)
    for span, accuracy in expected["accuracy_keeping_pcs"].items():
        first, last = map(int, span.split("-"))
        kept = opened.isolate_components(range(first, last + 1))
        # To within one pair: on Model A's first four components, one is a tie to 2e-6.
        assert opened.accuracy(kept) == pytest.approx(accuracy, abs=1.5 / 59**2)


def test_the_authors_clock_fits_no_better_when_isolated_by_frequency(released, golden):
    """So neither our training nor our isolation is why the Clock's formula fits badly."""
    opened, circles = adder(released("model_B")), golden["models"]["model_B"]["circles"]
    by_components = {each["k"]: each["fve"]["clock"] for each in circles[:3]}
    ours = {k: opened.circle(k).variance_explained["clock"] for k in opened.key_frequencies}
    assert ours == pytest.approx(by_components, abs=0.01)
    assert max(ours.values()) < GOOD_FIT


@pytest.mark.parametrize("name", ["model_A", "model_B"])
def test_progress_measures(name, released, golden):
    expected, opened = golden["progress_measures"][name], adder(released(name))
    logits, keys = opened.logits(), opened.key_frequencies
    assert keys == expected["key_freqs"]
    assert_allclose(analysis.spectrum(opened.readout, 1)[1:], expected["W_L_freq_norm"], atol=1e-4)
    measured = {
        "restricted_loss_all": analysis.restricted_loss(logits, keys),
        "excluded_loss_joint": analysis.excluded_loss(logits, keys),
        "gini_W_E": analysis.fourier_gini(opened.embeddings[0]),
        "gini_W_L": analysis.fourier_gini(opened.readout, axis=1),
    }
    assert measured == pytest.approx({key: expected[key] for key in measured}, rel=1e-4)
    each = [analysis.excluded_loss(logits, [k]) for k in keys]
    assert each == pytest.approx(expected["excluded_loss_per_freq"], rel=1e-4)


def test_beta_without_its_second_relu(released, golden):
    report = released("linear_beta")
    run = SimpleNamespace(network=report.network, model=report.network.module, data=report.data)
    found = without_second_relu(run)
    expected = golden["models"]["linear_beta"]["without_second_relu"]
    assert found["accuracy_without_second_relu"] == expected["accuracy"]
    assert found["loss_without_second_relu"] == pytest.approx(expected["loss"], rel=1e-3)


def test_separate_embeddings_are_pizzas_once_their_offset_is_allowed_for(released):
    opened = adder(released("diff_vocab"))
    circle = opened.circles(2)[1]
    assert circle.variance_explained["pizza"] > 0.99
    unturned = analysis.formula_logits("pizza", 59, circle.frequency)
    logits = opened.logits(opened.isolate_components([2, 3]))
    assert analysis.variance_explained(logits, unturned) < 0.5


def test_imported_networks_stack_with_their_own_rates(released):
    (a, b), iv = map(released, ("model_A", "model_B")), mi.interventions
    stacked = iv.stack([a.network, b.network])
    accuracies = iv.over_runs(lambda one: mi.accuracy(one(a.data.inputs), a.data.labels), stacked)
    assert list(accuracies) == [1, 1]


def test_the_released_pytorch_file(reference, released, capsys):
    config = f"--model-config={reference / 'model_A.json'}"
    assert main(["inspect", str(reference / "model_A.pt"), config, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == released("model_A").to_json()


def imported(arrays, prefix, config, folder):
    weights = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
    np.savez(folder / "weights.npz", **weights)
    return mi.load_network(folder / "weights.npz", config)


@pytest.mark.slow
@pytest.mark.parametrize("names", [("rate0", "rate1"), ("rate05_2layer_variants",)], ids="+".join)
def test_trajectories(names, reference, golden, tmp_path):
    """The one-layer runs share a batch on the fast form; the two-layer run is on the plain one."""
    recorded = [golden["trajectories"][name] for name in names]
    config = recorded[0]["config"]
    rates = [run["config"]["attn_coeff"] for run in recorded]
    with np.load(reference / "trajectories.npz") as arrays:
        network, data = imported(arrays, f"{names[0]}/init/", config, tmp_path)
        first, last = (
            [imported(arrays, f"{name}/{when}/", config, tmp_path)[0].params for name in names]
            for when in ("init", "final")
        )
        train_rows = [arrays[f"{name}/train_index"] for name in names]
    test_rows = [np.setdiff1d(range(len(data.labels)), rows) for rows in train_rows]
    optimizer = mi.Optimizer(
        "adamw", config["lr"], config["weight_decay"], beta2=0.98, warmup_steps=10
    )
    task = mi.supervised(
        network.module.clone(attention_rate=1.0), data, optimizer, train_fraction=config["frac"]
    )

    def planted(context):
        run = jnp.argmax(context.settings["model.attention_rate"] == jnp.array(rates))
        starts = zip(first, train_rows, test_rows, strict=True)
        params, train, test = jax.tree.map(lambda *each: jnp.stack(each)[run], *starts)
        state = task.init(context)
        return state._replace(params=params, split=state.split._replace(train=train, test=test))

    state, curves = mi.train(
        dataclasses.replace(task, init=planted),
        seeds=1,
        steps=30,
        sweep={"model.attention_rate": rates},
        eval_every=1,
    )
    for run, (losses, weights) in enumerate(zip(recorded, last, strict=True)):
        before_updates = curves[(curves.run == run) & (curves.step < 30)]
        assert_allclose(before_updates.train_loss, losses["train_loss"], rtol=0, atol=5e-6)
        assert_allclose(before_updates.test_loss, losses["val_loss"], rtol=0, atol=5e-6)
        for path, ours in flatten_dict(state.params).items():
            theirs = flatten_dict(weights)[path]
            assert_allclose(ours[run], theirs, rtol=0, atol=5e-6, err_msg=str(path))
