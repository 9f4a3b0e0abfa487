"""`mechinterp.train` on a user's own Flax model."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from training_helpers import assert_identical

import mechinterp as mi

INPUTS = np.random.default_rng(0).normal(5, 1, (100, 2))
LABELS = (INPUTS[:, 0] > INPUTS[:, 1]).astype(int)


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.8)(x)
        hidden = nn.relu(nn.Dense(16)(x))
        self.sow("intermediates", "hidden", hidden)
        self.sow("probes", "hidden", hidden)
        return nn.Dense(2)(nn.Dropout(0.2, deterministic=not train)(hidden))


@pytest.fixture(scope="module")
def reports():
    return []


@pytest.fixture(scope="module")
def trained(reports):
    optimizer = mi.Optimizer(learning_rate=0.03, schedule="cosine")
    task = mi.supervised(Classifier(), (INPUTS, LABELS), optimizer, batch_size=25)
    return mi.train(
        task, [4, 7, 9], 100, eval_every=40, snapshot_steps=[0, 50], callback=reports.append
    )


def test_it_learns(trained):
    assert list(trained.table.seed) == [4, 7, 9]
    assert list(trained.table.status) == ["done"] * 3
    assert trained.table.test_accuracy.min() >= 0.9
    assert trained.table.train_loss.max() < 0.2


def test_batch_statistics_follow_the_data(trained):
    assert not trained.snapshots[0].extras["batch_stats"]["BatchNorm_0"]["mean"].any()
    assert_allclose(trained.state.extras["batch_stats"]["BatchNorm_0"]["mean"], 5, atol=0.4)


@pytest.mark.parametrize(("snapshot", "step"), [(0, 0), (None, 100)])
def test_networks_give_the_logged_losses(trained, snapshot, step):
    """Which also shows that evaluation has dropout off and uses the running statistics."""
    losses = np.asarray(jax.jit(jax.vmap(example_losses))(trained.networks(snapshot)))
    logged = trained.curves[trained.curves.step == step]
    for part, rows in trained.state.split._asdict().items():
        expected = np.take_along_axis(losses, rows, axis=1).mean(axis=1)
        assert_allclose(logged[f"{part}_loss"], expected, rtol=1e-4)


def example_losses(network):
    return mi.cross_entropy(network(INPUTS), LABELS)


def test_the_callback_sees_each_evaluation_once_and_in_order(trained, reports):
    assert [list(rows.step) for rows in reports] == [[step] * 3 for step in (0, 40, 50, 80, 100)]
    seen = pd.concat(reports).sort_values(["run", "step"], ignore_index=True)
    pd.testing.assert_frame_equal(seen, trained.curves)


def test_snapshots(trained):
    assert list(trained.snapshots) == [0, 50, 100]
    assert trained.snapshots[50].optimizer is None
    assert_identical(trained.snapshots[100], trained.state)
    kernels = [state.params["Dense_0"]["kernel"] for state in trained.snapshots.values()]
    assert len({kernel.tobytes() for kernel in kernels}) == 3
    with pytest.raises(mi.UsageError, match=r"No snapshot at step 40.*\[0, 50, 100\]"):
        trained.networks(40)


def test_regression_reaches_the_least_squares_line():
    inputs = INPUTS - 5
    targets = inputs @ [[2.0], [-3.0]] + np.random.default_rng(1).normal(1, 0.1, (100, 1))
    task = mi.supervised(
        nn.Dense(1),
        (inputs, targets),
        mi.Optimizer("sgd", 0.2),
        loss=lambda outputs, labels: (outputs - labels) ** 2,
        metrics={"error": lambda outputs, labels: jnp.abs(outputs - labels)},
    )
    state, curves = mi.train(task, seeds=1, steps=100)
    rows = state.split.train[0]
    line, *_ = np.linalg.lstsq(np.c_[inputs[rows], np.ones(80)], targets[rows])
    assert_allclose(np.append(state.params["kernel"], state.params["bias"]), line[:, 0], atol=1e-5)
    assert set(curves) == {"run", "seed", "step"} | {
        f"{part}_{name}" for part in ("train", "test") for name in ("loss", "error")
    }


class Recorder(nn.Module):
    """Keeps the last training batch that it saw, and a dropout mask."""

    @nn.compact
    def __call__(self, x, deterministic):
        batch = self.variable("seen", "batch", jnp.zeros, 4)
        mask = self.variable("seen", "mask", jnp.zeros, 64)
        if not deterministic:
            batch.value = x[:, 0]
            mask.value = nn.Dropout(0.5)(jnp.ones(64), deterministic=False)
        return x * self.param("gain", nn.initializers.ones, 2)[None]


def test_each_epoch_is_a_fresh_shuffle_and_each_step_a_fresh_mask():
    numbered = (np.arange(16.0)[:, None], np.zeros(16, int))
    task = mi.supervised(Recorder(), numbered, mi.Optimizer("sgd"), batch_size=4)
    trained = mi.train(task, seeds=1, steps=6, snapshot_steps=range(1, 7))
    seen = [state.extras["seen"] for state in trained.snapshots.values()]
    first, second = np.reshape([step["batch"] for step in seen], (2, 12))
    assert sorted(first) == sorted(second) == sorted(trained.state.split.train[0])
    assert list(first) != list(second)
    assert len({step["mask"].tobytes() for step in seen}) == 6


@pytest.mark.parametrize("fraction", [0.29, 0.299])  # 0.29 × 100 is just below 29 as a float
def test_the_training_share_rounds_down(fraction):
    task = mi.supervised(nn.Dense(2), (INPUTS, LABELS), train_fraction=fraction)
    key = jax.random.key(0)
    state = jax.eval_shape(task.init, mi.Context(key, key, 0, None, {}, task.data))
    assert (len(state.split.train), len(state.split.test)) == (29, 71)
