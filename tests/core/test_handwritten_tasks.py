"""What a Task written by hand can carry."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from training_helpers import lowered_programs

import mechinterp as mi


def add(amount):
    return lambda state, context: state._replace(params=state.params + amount)


COUNTER = mi.Task(lambda _: mi.State(0.0), add(1), lambda state, _: {"count": state.params})


def test_a_slow_copy_of_the_weights():
    def step(state, context):
        keep, params = context.settings["keep"], state.params + 1
        return mi.State(params, extras={"slow": keep * state.extras["slow"] + (1 - keep) * params})

    task = dataclasses.replace(
        COUNTER, init=lambda _: mi.State(0.0, extras={"slow": 0.0}), step=step, settings={"keep": 0}
    )
    keep = np.array([0.5, 0.9])
    state, _ = mi.train(task, seeds=1, steps=10, sweep={"keep": keep})
    assert_allclose(state.extras["slow"], 10 - keep * (1 - keep**10) / (1 - keep), rtol=1e-5)


def test_phases_begin_after_their_steps_evaluation():
    phases = [mi.Phase(2, enter=add(100), step=add(10)), mi.Phase(4, enter=add(1000))]
    task = dataclasses.replace(COUNTER, phases=phases)
    trained = mi.train(task, seeds=2, steps=5, eval_every=1, snapshot_steps=[2])
    assert list(trained.curves["count"]) == [0, 1, 2, 112, 122, 1132] * 2
    assert list(trained.snapshots[2].params) == [2, 2]


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_state_may_hold_a_random_key(seeds):
    def step(state, context):
        return mi.State(state.params + 1, jax.random.fold_in(state.optimizer, 0))

    task = dataclasses.replace(COUNTER, init=lambda context: mi.State(0.0, context.key), step=step)
    state, _ = mi.train(task, seeds, steps=2)
    assert len(np.unique(jax.random.key_data(state.optimizer), axis=0)) == seeds


@pytest.mark.parametrize("precision", ["highest", "high"])
def test_the_program_has_the_precision_and_takes_shared_data_as_an_argument(precision):
    table = np.random.default_rng(0).normal(size=(301, 301)).astype(np.float32)
    task = mi.Task(
        lambda _: mi.State(jnp.ones(301)),
        lambda state, context: mi.State(context.data @ state.params),
        lambda state, _: {},
        data=table,
    )
    with lowered_programs() as programs:
        state, _ = mi.train(task, seeds=2, steps=1, precision=precision)
    [text] = programs
    [signature] = [line for line in text.splitlines() if "@main(" in line]
    assert "tensor<301x301xf32>" in signature  # once for all runs
    assert len(text) < table.nbytes
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all(f"[{precision.upper()}, {precision.upper()}]" in line for line in products)
    assert_allclose(state.params[0], table.sum(axis=1), atol=0.05)
    assert jax.config.jax_default_matmul_precision is None


def test_float64_is_for_its_task_alone():
    outside = []
    task = mi.Task(
        lambda context: mi.State(context.data),
        lambda state, context: mi.State(state.params + context.settings["tiny"]),
        lambda state, _: {"value": state.params},
        settings={"tiny": 1e-12},
        data=np.float64(1 + 1e-10),
        float64=True,
    )
    state, curves = mi.train(
        task, seeds=2, steps=5, callback=lambda _: outside.append(jax.config.jax_enable_x64)
    )
    assert_allclose(state.params - 1, 1.05e-10, rtol=1e-4)
    assert curves.value.iloc[-1] == state.params[-1]
    assert outside == [False, False]
    assert not jax.config.jax_enable_x64
