"""Training, a swap of the labels, and more training: in the linear network and in the odor MLP.

Each keeps a trace of every step in its state, so that a reversal time is exact however
seldom it is evaluated.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree
from ml_collections import ConfigDict

import mechinterp as mi

from .models import OdorMLP
from .protocols import AFTER, ARCHITECTURE, PROTOCOL, PROTOCOLS, Protocol
from .task import OdorLearner


def reversal_task(config: ConfigDict) -> mi.Task:
    builders = {"linear": _linear_task, "mlp": _mlp_task}
    for key, choices in ((ARCHITECTURE, builders), (PROTOCOL, PROTOCOLS)):
        if config[key] not in choices:
            raise mi.UsageError(f"{key} must be one of {', '.join(choices)}; got {config[key]!r}.")
    mi.Bounds(1).check(AFTER, config[AFTER])
    mi.Bounds(1, 10**6).check("reversal.steps", config.reversal.steps)
    if config.train.steps != config[AFTER] + config.reversal.steps:
        raise mi.UsageError("train.steps is reversal.after plus reversal.steps here: set those.")
    return builders[config[ARCHITECTURE]](config, PROTOCOLS[config[PROTOCOL]])


def _linear_task(config: ConfigDict, protocol: Protocol) -> mi.Task:
    """Euler steps of the gradient flow in `theory`. The trace is φ before each step."""
    width, count, richness = config.linear.width, config.linear.inputs, config.linear.richness
    for key, high in (("width", 10**7), ("inputs", 10**4), ("richness", 1e3), ("time_step", 1)):
        mi.Bounds(1e-6, high).check(f"linear.{key}", config.linear[key])
    optimizer = mi.Optimizer("sgd", config.linear.time_step * richness**2 * width)
    steps, labels = config.train.steps, jnp.where(jnp.arange(count) % 2, -1, 1) / count**0.5

    def outputs(params: PyTree) -> Array:
        return jnp.asarray(params["h"] @ params["a"] / (richness * width))

    def init(context: mi.Context) -> mi.State:
        weights = jax.random.normal(context.key, (count + 1, width), jnp.float32)
        params = {"a": weights[0], "h": weights[1:]}
        return mi.State(params, optimizer.init(params), {"trace": jnp.zeros(steps)})

    def step(state: mi.State, context: mi.Context, sign: int = 1) -> mi.State:
        gradients = jax.grad(lambda p: jnp.sum((sign * labels - outputs(p)) ** 2) / 2)(state.params)
        params, moments = optimizer.update(
            gradients, state.optimizer, state.params, context._replace(settings={})
        )
        if sign < 0 and protocol.frozen:
            params["h"] = state.params["h"]
        traced = _traced(state, context.step, outputs(state.params) @ labels)
        return traced._replace(params=params, optimizer=moments)

    def reverse(state: mi.State, context: mi.Context) -> mi.State:
        a, h = state.params["a"], state.params["h"]
        fresh = jax.random.normal(context.key, a.shape, jnp.float32)
        scale = jnp.mean(h**2) ** -0.5 if protocol.rescaled else 1
        return state._replace(params={"a": _readout(protocol, a, fresh), "h": scale * h})

    def evaluate(state: mi.State, context: mi.Context) -> dict[str, Array]:
        return {"phi": outputs(state.params) @ labels}

    phase = mi.Phase(config[AFTER], reverse, lambda state, context: step(state, context, -1))
    return mi.Task(init, step, evaluate, phases=[phase])


def _mlp_task(config: ConfigDict, protocol: Protocol) -> mi.Task:
    """Reversal is always under cross-entropy. The trace is that loss before each reversed step."""
    model, optimizer = (
        OdorMLP(config.model.width, config.model.init_scale),
        mi.Optimizer(**config.optimizer),
    )
    learner, start, steps = (
        OdorLearner(model, optimizer, config.task),
        config[AFTER],
        config.reversal.steps,
    )

    def size(state: mi.State) -> Array:
        _, sites = mi.Network(model, state.params).with_sites(state.split["train"], read=["hidden"])
        return jnp.sqrt(jnp.sum(sites["hidden"] ** 2))

    def init(context: mi.Context) -> mi.State:
        state = learner.init(context)
        split = {"train": state.split["train"], "first_size": size(state)}
        return state._replace(extras={"trace": jnp.zeros(steps)}, split=split)

    def reverse(state: mi.State, context: mi.Context) -> mi.State:
        old, scale = (
            state.params,
            state.split["first_size"] / size(state) if protocol.rescaled else 1,
        )
        params = {
            "W": scale * old["W"],
            "b": scale * old["b"],
            "a": _readout(protocol, old["a"], model.initial(context.key, model.width)),
            "c": old["c"] * (1.0 if protocol.readout == "kept" else 0.0),
        }
        return state._replace(params=params, optimizer=optimizer.init(params))

    def step(state: mi.State, context: mi.Context) -> mi.State:
        return learner.step(state._replace(extras={}), context, frozen=False)._replace(
            extras=state.extras
        )

    def reversed_step(state: mi.State, context: mi.Context) -> mi.State:
        plain = state._replace(extras={})
        loss = learner.loss(-learner.margins(plain), "cross_entropy")
        plain = learner.step(plain, context, frozen=protocol.frozen, sign=-1, loss="cross_entropy")
        return plain._replace(extras=_traced(state, context.step - start, loss).extras)

    def evaluate(state: mi.State, context: mi.Context) -> dict[str, Array]:
        margins = learner.margins(state._replace(extras={}))
        first, later = learner.loss(margins), learner.loss(-margins, "cross_entropy")
        return {"train_loss": jnp.where(context.step > start, later, first)}

    phase = mi.Phase(start, reverse, reversed_step)
    return mi.Task(init, step, evaluate, optimizer.settings, optimizer.bounds, phases=[phase])


def _readout(protocol: Protocol, old: Array, fresh: Array) -> Array:
    return {"kept": old, "fresh": fresh, "zero": jnp.zeros_like(old)}[protocol.readout]


def _traced(state: mi.State, index: Array, value: Array) -> mi.State:
    assert state.extras
    return state._replace(extras={"trace": state.extras["trace"].at[index].set(value)})
