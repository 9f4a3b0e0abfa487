"""A mistake in a call to `train` or `supervised` is an error that names its cause."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
from training_helpers import noisy_descent

import mechinterp as mi

TASK = noisy_descent()
X, Y = np.ones((10, 3)), np.arange(10) % 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"task": nn.Dense(2)}, r"use supervised\(model, data\)"),
        ({"seeds": 0}, "number of seeds must be at least 1"),
        ({"seeds": []}, "number of seeds must be at least 1"),
        ({"seeds": 2.5}, "number of seeds must be a whole number"),
        ({"seeds": [-1]}, "Each seed must be at least 0"),
        ({"seeds": range(10**12)}, "too many runs"),
        ({"seeds": 10**6, "sweep": {"rate": [0.1, 0.2]}}, "2,000,000 runs"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"eval_every": 0}, "eval_every must be at least 1"),
        ({"snapshot_steps": [11]}, "snapshot_steps must be at most 10"),
        ({"snapshot_steps": 5}, "snapshot_steps must be a list"),
        ({"sweep": {"rat": [0.1]}}, "Did you mean 'rate'"),
        ({"sweep": {"rate": 0.1}}, "axis rate must be a list"),
        ({"sweep": {"rate": []}}, "axis rate must be a list"),
        ({"sweep": {"rate": [-1]}}, "rate must be at least 0"),
        ({"sweep": {"rate": ["fast"]}}, "rate must be a number"),
        ({"sweep": {"task.data_seed": [0.5]}}, "data_seed must be a whole number"),
        ({"precision": "double"}, "precision must be one of"),
        ({"memory_gb": 1e-9}, "One run needs about"),
        ({"runs_per_batch": 0}, "runs in a group must be at least 1"),
        ({"task": dataclasses.replace(TASK, init=lambda _: {})}, "must return a mechinterp.State"),
        (
            {"task": dataclasses.replace(TASK, evaluate=lambda state, _: {"loss": state.params})},
            "'loss' must be a scalar",
        ),
        (
            {"task": dataclasses.replace(TASK, evaluate=lambda state, _: state.params[0])},
            "evaluate must return a dict",
        ),
        (
            {"task": dataclasses.replace(TASK, step=lambda state, _: state.params)},
            "step must return a State like the one it was given",
        ),
        (
            {"task": dataclasses.replace(TASK, step=lambda state, _: mi.State(jnp.ones(4)))},
            r"changed the shape of state\.params from \(3,\) to \(4,\)",
        ),
    ],
)
def test_train(arguments, cause):
    with pytest.raises(mi.UsageError, match=cause):
        mi.train(**{"task": TASK, "seeds": 2, "steps": 10} | arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"model": nn.Dense}, "must be an instance"),
        ({"optimizer": "adam"}, "must be a mechinterp.Optimizer"),
        ({"data": X}, "must be a pair"),
        ({"data": (X, Y[:9])}, "10 inputs but 9 labels"),
        ({"data": (X * np.nan, Y)}, "inputs hold NaN"),
        ({"data": (X, Y.astype(str))}, "labels must be numbers"),
        ({"data": (X, Y / 2)}, "needs integer labels"),
        ({"data": (X, Y + 1)}, "labels run from 1 to 2, but the model has 2 classes"),
        ({"data": (X, Y[:, None])}, "must return logits of shape"),
        ({"train_fraction": 1.0}, "leaves no test examples"),
        ({"train_fraction": 0.01}, "leaves no training examples"),
        ({"batch_size": 9}, "batch_size must be at most 8"),
        ({"vmappable": ["feature"]}, "Did you mean 'features'"),
        ({"metrics": {"loss": mi.accuracy}}, "'loss' is taken"),
        ({"model": mi.Transformer(5)}, "takes integer tokens"),
        (
            {"model": mi.Transformer(5), "data": mi.modular_arithmetic(5, equals_token=True)},
            "tokens run from 0 to 5, but the model's vocabulary is 5",
        ),
    ],
)
def test_supervised(arguments, cause):
    with pytest.raises(mi.UsageError, match=cause):
        mi.supervised(**{"model": nn.Dense(2), "data": (X, Y)} | arguments)


def test_phases_must_be_in_order():
    with pytest.raises(mi.UsageError, match="phase's start must be at least 6"):
        dataclasses.replace(TASK, phases=[mi.Phase(5), mi.Phase(5)])
