"""Imported networks compute what a second implementation does, in every layout and format."""

import foreign
import jax
import numpy as np
import pytest
import safetensors.torch
import torch
from numpy.testing import assert_allclose

import mechinterp as mi

ZHONG = {"C": 7, "attn_coeff": 0.3, "act_fn": "GeLU", "attention_dir": "casual"}
NANDA = {"p": 7, "fn_name": "subtract", "act_type": "ReLU", "num_layers": 2, "use_ln": False}
LENS = {"act_fn": "gelu_new", "attention_dir": "causal", "normalization_type": None}


def tensors(weights):
    return {key: torch.tensor(value) for key, value in weights.items()}


def assert_same_function(loaded, weights, **settings):
    network, data = loaded
    expected = [foreign.transformer_logits(weights, row, **settings) for row in data.inputs[::5]]
    assert_allclose(
        jax.jit(mi.Network.__call__)(network, data.inputs[::5]), expected, rtol=2e-4, atol=2e-4
    )


@pytest.mark.parametrize(
    ("weights", "config", "settings", "last_row"),
    [
        (foreign.column_weights(depth=4), ZHONG, {"rate": 0.3, "activation": "gelu"}, [6, 6]),
        (
            foreign.column_weights(15, 3, 2),
            ZHONG | {"diff_vocab": 1, "eqn_sign": True, "causal": True},
            {"rate": 0.3, "activation": "gelu", "causal": True},
            [6, 13, 14],
        ),
        (foreign.column_weights(8, 3, 2), NANDA, {"causal": True}, [6, 6, 7]),
        (foreign.lens_weights(), LENS, {"causal": True, "activation": "gelu_new"}, [6, 6, 7]),
        (
            foreign.lens_weights(),
            {"act_fn": "silu", "attention_dir": "bidirectional"},
            {"activation": "silu"},
            [6, 6, 7],
        ),
    ],
    ids=["zhong", "zhong-variants", "nanda", "lens", "lens-bidirectional"],
)
def test_transformers(weights, config, settings, last_row, tmp_path):
    np.savez(tmp_path / "w.npz", **weights)
    loaded = mi.load_network(tmp_path / "w.npz", config)
    assert list(loaded[1].inputs[-1]) == last_row
    assert_same_function(loaded, weights, **settings)


@pytest.mark.parametrize("kind", "AXBCD")
def test_the_five_mlps_and_their_fast_forms(kind, tmp_path):
    weights = foreign.mlp_weights(kind)
    np.savez(tmp_path / "w.npz", **weights)
    network, data = mi.load_network(tmp_path / "w.npz", {"model_type": kind})
    expected = [foreign.mlp_logits(weights, kind, a, b) for a in range(7) for b in range(7)]

    def plain(params):
        return network.replace(params=params)(data.inputs)

    def fast(params):
        return network.module.fast_form(params, data.inputs)

    @jax.jit
    def both(params):
        return [
            (f(params), jax.grad(lambda p, f=f: (f(p) ** 2).mean())(params)) for f in (plain, fast)
        ]

    slow, quick = both(network.params)
    assert_allclose(slow[0], expected, atol=1e-5)
    jax.tree.map(lambda x, y: assert_allclose(x, y, atol=1e-5), slow, quick)


def test_nandas_training_record_brings_its_own_config(tmp_path):
    weights = foreign.column_weights(8, 3, 2)
    untrained = tensors({key: 0 * value for key, value in weights.items()})
    record = {
        "state_dicts": [untrained, tensors(weights)],
        "config": NANDA,
        "losses": [np.float32(2)],
    }
    torch.save(record, tmp_path / "full_run_data.pth")
    loaded = mi.load_network(tmp_path / "full_run_data.pth")
    assert_same_function(loaded, weights, causal=True)
    assert loaded[1].labels[1] == 6  # 0 − 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_formats_wrappers_and_number_types(dtype, tmp_path):
    state = {key: value.to(dtype) for key, value in tensors(foreign.column_weights()).items()}
    safetensors.torch.save_file(state, tmp_path / "w.safetensors")
    wrapped = {f"module._orig_mod.{key}": torch.nn.Parameter(value) for key, value in state.items()}
    torch.save({"model": wrapped, "epoch": 3}, tmp_path / "w.pt")
    for source in (tmp_path / "w.safetensors", tmp_path / "w.pt", wrapped):
        network, _ = mi.load_network(source, ZHONG)
        assert np.array_equal(network.params["embed"]["W_E"], state["embed.W_E"].float().T)
