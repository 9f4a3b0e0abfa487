"""Agreement with the weights, metrics and training runs of Zhong et al. (2023)."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict
from numpy.testing import assert_allclose

import mechinterp as mi

CHECKPOINTS = (
    "model_A",
    "model_B",
    "diff_vocab",
    "rate080",
    "two_layer_rate063",
    "unconverged_gelu",
)


@pytest.fixture(scope="module")
def golden(reference):
    return json.loads((reference / "golden.json").read_text())


def our_params(arrays, heads, prefix=""):
    """The release multiplies column vectors, and keeps W_O's heads side by side."""
    params = {}
    for key in arrays:
        if not key.startswith(prefix) or key.endswith(".mask"):
            continue
        path = tuple(key.removeprefix(prefix).replace("blocks.", "blocks_").split("."))
        weight = arrays[key]
        if path[-1] in ("W_E", "W_Q", "W_K", "W_V", "W_O", "W_in", "W_out"):
            weight = weight.swapaxes(-1, -2)
        params[path] = weight.reshape(heads, -1, weight.shape[-1]) if path[-1] == "W_O" else weight
    return unflatten_dict(params)


def our_model_and_data(config):
    data = mi.modular_arithmetic(
        config["C"], separate_embeddings=config["diff_vocab"], equals_token=config["eqn_sign"]
    )
    model = mi.Transformer(
        int(data.inputs.max()) + 1,
        config["d_model"],
        config["n_layers"],
        config["n_heads"],
        config["act_fn"].lower(),
    )
    return model, data


@pytest.fixture(scope="module", params=CHECKPOINTS)
def released(request, reference, golden):
    """The expected numbers, and our network, inputs and logits."""
    config = json.loads((reference / f"{request.param}.json").read_text())
    model, data = our_model_and_data(config)
    with np.load(reference / f"{request.param}.npz") as arrays:
        params = our_params(arrays, model.heads)
    rate = np.float32(config["attn_coeff"])
    network = mi.Network(model, params, attributes={"attention_rate": rate})
    with jax.default_matmul_precision("highest"):
        logits = np.asarray(jax.jit(mi.Network.__call__)(network, data.inputs))
    return golden["models"][request.param], network, data.inputs, logits


def test_logits(released, golden):
    expected, _, _, logits = released
    a, b = np.transpose(golden["probe_inputs"])
    assert_allclose(logits[a * 59 + b], expected["probe_logits"], rtol=0, atol=2e-4)


def test_metrics(released):
    expected, network, inputs, logits = released
    analysis = mi.analysis
    with jax.default_matmul_precision("highest"):
        symmetricity = float(analysis.gradient_symmetricity(network, inputs))
    measured = {
        "gradient_symmetricity_100": symmetricity,
        "distance_irrelevance": analysis.distance_irrelevance(analysis.correct_logits(logits)),
        "distance_irrelevance_top_wrong_logit": analysis.distance_irrelevance(
            analysis.top_wrong_logits(logits)
        ),
        "circularity": analysis.circularity(network.params["embed"]["W_E"], 59),
    }
    assert measured == pytest.approx({name: expected[name] for name in measured}, abs=1e-4)


def test_frequencies(released):
    expected, network, _, _ = released
    components = mi.analysis.embedding_components(network.params["embed"]["W_E"], 59, count=6)
    assert list(components.frequency) == expected["pc_frequency"][:6]


@pytest.mark.parametrize("names", [("rate0", "rate1"), ("rate05_2layer_variants",)], ids="+".join)
def test_trajectories(names, reference, golden):
    """The one-layer runs share a batch on the fast form; the two-layer run is on the plain one."""
    recorded = [golden["trajectories"][name] for name in names]
    config = recorded[0]["config"]
    rates = [run["config"]["attn_coeff"] for run in recorded]
    model, data = our_model_and_data(config)
    with np.load(reference / "trajectories.npz") as arrays:
        first = [our_params(arrays, model.heads, f"{name}/init/") for name in names]
        last = [our_params(arrays, model.heads, f"{name}/final/") for name in names]
        train_rows = [arrays[f"{name}/train_index"] for name in names]
    test_rows = [np.setdiff1d(range(len(data.labels)), rows) for rows in train_rows]
    optimizer = mi.Optimizer(
        "adamw", config["lr"], config["weight_decay"], beta2=0.98, warmup_steps=10
    )
    task = mi.supervised(model, data, optimizer, train_fraction=config["frac"])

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
