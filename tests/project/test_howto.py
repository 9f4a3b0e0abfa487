"""Each example of docs/howto.md runs alone, is short, and does what it says."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import mechinterp as mi

PAGE = (Path(__file__).parents[2] / "docs/howto.md").read_text()
IMPORTS, *EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def lion(trained, **_):
    losses = trained.table.groupby("optimizer.learning_rate")["train_loss"]
    assert losses.max()[1e-2] < losses.min()[1e-4] / 2


def ablation(trained, **_):
    """Without its branch the model is linear, and a line gets at most three quadrants right."""
    assert trained.table["test_accuracy"].min() > 0.9
    assert trained.table["ablated_accuracy"].max() < 0.8


def rnn(trained, states, **_):
    assert trained.table["test_accuracy"].min() > 0.95
    assert states.shape == (300, 7, 8)


def convnet(trained, **_):
    assert trained.table["test_accuracy"].min() > 0.8
    assert trained.splits().test.shape == (2, 397)


def parity(trained, **_):
    assert set(trained.table["status"]) == {"done"}
    assert trained.table["test_accuracy"].min() >= 0.99
    assert trained.table["step"].nunique() > 1
    assert trained.table["step"].max() < 5000


def autoencoder(trained, logits, data, **_):
    by_penalty = trained.table.groupby("penalty")[["l0", "error"]].mean()
    assert by_penalty["l0"][0.1] < by_penalty["l0"][1e-4] / 2
    assert by_penalty["error"][0.1] > by_penalty["error"][1e-4]
    assert mi.accuracy(logits, data.labels) > 0.9


def phase(trained, **_):
    loss = trained.curves.groupby("step")["train_loss"].mean()
    assert max(loss[100], loss[200]) < 0.1 < 0.3 < loss[101]


def stream(trained, blocks, **_):
    expected = np.zeros(4)
    for batch in blocks.reshape(-1, 32, 4):
        expected += 0.1 * (batch.mean(axis=0) - expected)
    np.testing.assert_allclose(trained.params()[0], expected, atol=1e-4)


def debugging(task, after, **_):
    compiled = mi.train(task, seeds=[3], steps=1).state.params
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b[0], atol=1e-5), after.params, compiled
    )


CHECKS = [lion, ablation, rnn, convnet, parity, autoencoder, phase, stream, debugging]


@pytest.mark.system
@pytest.mark.parametrize(
    ("example", "check"), list(zip(EXAMPLES, CHECKS, strict=True)), ids=[f.__name__ for f in CHECKS]
)
def test_example(example, check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(example.splitlines()) < 25
    names = {"__name__": "example"}
    exec(IMPORTS + example, names)
    check(**names)
