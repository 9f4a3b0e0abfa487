"""Small tasks that compile in a moment, and a way to see what gets compiled."""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mechinterp as mi

# For a test's own programs, which take far longer to optimise than to run.
quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def noisy_descent():
    """Noisy gradient descent on θ²/2. It diverges at a rate above 2."""

    def init(context):
        return mi.State(jax.random.normal(context.key, (3,), jnp.float32))

    def step(state, context):
        noise = jax.random.uniform(context.key, (3,), jnp.float32)
        return mi.State(state.params - context.settings["rate"] * (state.params + noise))

    def evaluate(state, context):
        return {"loss": jnp.sum(state.params**2) / 2}

    return mi.Task(init, step, evaluate, settings={"rate": 0.1}, bounds={"rate": mi.Bounds(0)})


def assert_identical(first, second):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), first, second)


def take(tree, runs):
    return jax.tree.map(lambda leaf: leaf[runs], tree)


@contextlib.contextmanager
def lowered_programs():
    """The text of each training program that is handed to the compiler."""
    texts, compile_lowered = [], jax.stages.Lowered.compile

    def record(lowered, *arguments, **options):
        if "train_chunk" in (text := lowered.as_text()):
            texts.append(text)
        return compile_lowered(lowered, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax.stages.Lowered, "compile", record)
        yield texts


@contextlib.contextmanager
def compiled_names():
    """The name of every program that JAX compiles, by its own count."""
    names = []

    def record(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(record)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(record)
