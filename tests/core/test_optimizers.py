"""Update rules and schedules against their formulas, written out in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mechinterp as mi

STEPS = 20
START, CURVATURE = np.array([1.0, -2.0, 0.5]), np.array([0.3, 1.0, 4.0])


def path(optimizer, gradient, settings=None):
    """The parameters after each update, in float64."""

    def step(carry, number):
        params, state = carry
        context = mi.Context(None, None, number, jnp.int32(STEPS), settings or {}, None)
        params, state = optimizer.update(gradient(params), state, params, context)
        return (params, state), params

    with jax.enable_x64(True):
        run = jax.jit(lambda x: jax.lax.scan(step, (x, optimizer.init(x)), np.arange(STEPS))[1])
        return np.asarray(run(START))


@pytest.mark.parametrize("name", ["adamw", "adam", "sgd"])
def test_update_rules(name):
    rate, decay, beta1, beta2, epsilon, momentum = 0.05, 0.7, 0.8, 0.95, 1e-3, 0.6
    theta, mean, square, velocity, expected = START, 0, 0, 0, []
    for t in range(1, STEPS + 1):
        g = CURVATURE * (theta - 1) + (2 * decay * theta if name == "adam" else 0)
        mean, square = beta1 * mean + (1 - beta1) * g, beta2 * square + (1 - beta2) * g**2
        adam = mean / (1 - beta1**t) / (np.sqrt(square / (1 - beta2**t)) + epsilon)
        velocity = momentum * velocity + g + decay * theta
        theta = theta - rate * {"adamw": adam + decay * theta, "adam": adam, "sgd": velocity}[name]
        expected.append(theta)

    # A run's own settings take the place of the optimiser's.
    optimizer = mi.Optimizer(name, 9.0, 9.0, beta1, beta2, epsilon, momentum)
    settings = {"optimizer.learning_rate": rate, "optimizer.weight_decay": decay}
    assert_allclose(path(optimizer, lambda x: CURVATURE * (x - 1), settings), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("schedule", "warmup", "share"),
    [
        ("constant", 0, lambda t: 1),
        ("constant", 4, lambda t: min(t / 4, 1)),
        ("linear", 4, lambda t: min(t / 4, (STEPS - t) / (STEPS - 4))),
        ("drop", 0, lambda t: 1 if t < 0.75 * STEPS else 0.1),
        ("cosine", 0, lambda t: np.cos(np.pi / 2 * t / STEPS) ** 2),
        ("cosine", 4, lambda t: t / 4 if t < 4 else np.cos(np.pi / 2 * (t - 4) / (STEPS - 4)) ** 2),
    ],
)
def test_schedules(schedule, warmup, share):
    """Under a gradient of 1, SGD moves by the learning rate."""
    optimizer = mi.Optimizer("sgd", 0.1, schedule=schedule, warmup_steps=warmup)
    rates = -np.diff(path(optimizer, jnp.ones_like)[:, 0], prepend=START[0])
    assert_allclose(rates, [0.1 * share(t) for t in range(STEPS)], atol=1e-12)
    assert optimizer.reads_total_steps == (schedule != "constant")


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "lion"},
        {"schedule": "step"},
        {"learning_rate": -1},
        {"weight_decay": float("nan")},
        {"beta2": 1},
        {"warmup_steps": 2.5},
    ],
)
def test_impossible_settings_are_named(fields):
    with pytest.raises(mi.UsageError, match=f"optimizer.{next(iter(fields))} must be"):
        mi.Optimizer(**fields)
