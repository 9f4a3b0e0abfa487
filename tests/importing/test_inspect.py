"""The `inspect` command, on good input and on bad."""

import json
import re
import sys
from pathlib import Path

import foreign
import numpy as np
import pytest
import safetensors.numpy
import torch

import mechinterp as mi
from mechinterp.cli.main import main

CONFIG = {"C": 7, "attn_coeff": 0, "act_fn": "ReLU"}
WEIGHTS = foreign.column_weights()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("w.npz", **WEIGHTS)
    Path("c.json").write_text(json.dumps(CONFIG))


def refusal(capsys, *arguments):
    before = set(Path().iterdir())
    assert main(["inspect", *arguments]) == 2
    assert set(Path().iterdir()) == before
    return capsys.readouterr().err


def test_the_report_and_its_figure(capsys):
    Path("w.npz").rename("$a_^b$ net.npz")
    assert main(["inspect", "$a_^b$ net.npz", "--model-config=c.json"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("$a_^b$ net.npz: not solved")
    assert "operation = add" in printed
    assert Path("$a_^b$ net_circles.png").read_bytes().startswith(b"\x89PNG")


def test_json_for_a_table_without_circles(capsys):
    np.save("table.npy", np.maximum.outer(range(7), range(7)))
    Path("c.json").write_text(json.dumps(CONFIG | {"table": "table.npy"}), encoding="utf-16")
    assert main(["inspect", "w.npz", "--model-config=c.json", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["distance_irrelevance"] is found["circularity"] is None
    assert 0 < found["gradient_symmetricity"] < 1
    assert not list(Path().glob("*.png"))


def test_one_of_our_runs_gives_its_stored_metrics(capsys):
    tiny = {"task.modulus": 6, "model.width": 8, "train.steps": 20, "train.snapshot_steps": [10]}
    tiny |= {"model.depth": 1, "model.attention_rate": 1.0}
    runs = mi.run("clock_pizza/depth", out="out", config=tiny, seeds=2, shard="0/1")  # no figures
    row = runs.table.iloc[1]
    assert "--run=r" in refusal(capsys, "out")
    assert "no snapshot at step 7" in refusal(capsys, "out", f"--run={row.run_id}", "--step=7")
    assert main(["inspect", "out", f"--run={row.run_id}", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    for name in ("verdict", "accuracy", "gradient_symmetricity", "distance_irrelevance"):
        assert found[name] == pytest.approx(row[name])


def changed(key, value):
    return {k: v for k, v in (WEIGHTS | {key: value}).items() if v is not None}


@pytest.mark.parametrize(
    ("weights", "config", "cause"),
    [
        (WEIGHTS, {}, '"attention_rate" or "attn_coeff"; "activation" or "act_fn"'),
        (
            foreign.column_weights(8),
            {"attn_coeff": 0, "act_fn": "relu"},
            'reveal these settings: "modulus"',
        ),
        (foreign.lens_weights(), {"act_fn": "relu"}, 'settings: "causal"'),
        (foreign.mlp_weights("B"), {}, 'settings: "model_type"'),
        (foreign.mlp_weights("B"), {"model_type": "D"}, "fit model_type B or C"),
        (changed("blocks.0.mlp.b_in", None), CONFIG, "lacks blocks.0.mlp.b_in"),
        (changed("blocks.0.mlp.W_gate", np.ones(3)), CONFIG, "'blocks.0.mlp.W_gate'"),
        (changed("ln_final.w", np.ones(10)), CONFIG, "ln_final.w belongs to a LayerNorm"),
        (changed("embed.W_E", np.ones((9, 7))), CONFIG, "embed.W_E has shape (9, 7)"),
        (changed("embed.W_E", np.ones((10, 6))), CONFIG, "embed.W_E has 6 tokens"),
        (changed("unembed.W_U", np.ones((10, 8))), CONFIG, "unembed.W_U has 8 classes"),
        (changed("blocks.0.attn.W_O", np.ones((10, 10))), CONFIG, "W_O has shape (10, 10)"),
        (changed("pos_embed.W_pos", np.full((2, 10), np.nan)), CONFIG, "W_pos holds NaN"),
        (changed("embed.W_E", np.array([{}])), CONFIG, "pickled objects"),
        ({}, CONFIG, "holds no weights"),
        (WEIGHTS, CONFIG | {"n_layers": 2}, "n_layers = 2, but the weights have 1"),
        (WEIGHTS, CONFIG | {"attn_coeff": 1.5}, "attn_coeff must be at least 0 and at most 1"),
        (WEIGHTS, CONFIG | {"act_fn": "SoLU"}, "got 'solu'"),
        (WEIGHTS, {"act_type": "relu", "attention-rate": 0.8}, "Did you mean 'attention_rate'"),
        (WEIGHTS, CONFIG | {"fn_name": "x2xyy2"}, 'under "table"'),
        (foreign.column_weights(depth=2), {"attention_rate": 0, "act_type": "relu"}, '"causal"'),
        (WEIGHTS, CONFIG | {"p": 5}, "contradicts itself"),
        (WEIGHTS, CONFIG | {"normalization_type": "LNPre"}, "'LNPre' are not supported"),
        (foreign.column_weights(721), CONFIG | {"C": 721}, "at most 720 elements"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(weights, config, cause, capsys):
    np.savez("w.npz", **weights)
    Path("c.json").write_text(json.dumps(config))
    assert cause in refusal(capsys, "w.npz", "--model-config=c.json")


@pytest.mark.parametrize("name", ["w.npz", "w.safetensors", "w.pt"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.9])
def test_a_truncated_file(name, kept, capsys):
    safetensors.numpy.save_file(WEIGHTS, "w.safetensors")
    torch.save({key: torch.tensor(value) for key, value in WEIGHTS.items()}, "w.pt")
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: int(kept * len(whole))])
    assert f"{name} is truncated" in refusal(capsys, name, "--model-config=c.json")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_no_code_in_a_checkpoint_runs(capsys):
    torch.save({"model": Trap()}, "w.pt")
    assert "only weights are ever loaded" in refusal(capsys, "w.pt")


def test_without_pytorch(capsys, monkeypatch):
    torch.save({}, "w.pt")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert '".[torch]"' in refusal(capsys, "w.pt")


def test_bad_paths(capsys):
    assert "no checkpoint at none.npz" in refusal(capsys, "none.npz")
    assert "Cannot write the figure" in refusal(capsys, "w.npz", "--out=missing/f.png")
    Path("c.json").write_text("{'C': 7}")
    assert "c.json is not JSON" in refusal(capsys, "w.npz", "--model-config=c.json")


def test_the_checkpoints_page():
    page, names = (Path(__file__).parents[2] / "docs/checkpoints.md").read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    assert len(names["population"]) == 2
    assert names["report"].assumed["modulus"] == 7
    (inputs, labels), (table, hidden, out) = names["pairs"], names["params"].values()
    logits = np.maximum(table[inputs].reshape(49, -1) @ hidden, 0) @ out
    assert names["found"].accuracy == pytest.approx(np.mean(logits.argmax(axis=1) == labels))
