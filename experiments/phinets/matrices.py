"""The linear model: f, h and g are matrices F, H and G, and a view is x plus Gaussian noise.

    L = ½ E‖HFx₁ − sg(Fx₂)‖² + ½ E‖GHFx₁ − sg(Fx)‖²,  for x ~ N(0, I) and noise of variance σ².

Each matrix follows dW/dt = −∇L − ρW. The trainer takes Euler steps of that flow.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from ml_collections import ConfigDict

import mechinterp as mi

from . import reduced

MODEL = "linear.model"
MODELS = {"simsiam": "SimSiam", "phinet": "PhiNet", "identity": "PhiNet (g = I)"}
_ALIVE = 1e-4  # of an eigenvalue of FFᵀ, which is about 0.15 at a sink


def gradients(params: PyTree, noise: float, model: str = "phinet") -> PyTree:
    """In closed form, with a = 1 + σ², Φ = FFᵀ and R = (I + Gᵀ) − a(I + GᵀG)H."""
    F, H, a = params["F"], params["H"], 1 + noise
    identity, Phi = jnp.eye(len(H)), F @ F.T
    G = {"phinet": params["G"], "simsiam": 0 * identity, "identity": identity}[model]
    R = identity + G.T - a * (identity + G.T @ G) @ H
    g_speed = 1.0 if model == "phinet" else 0.0  # the other models hold G fixed
    return {
        "F": -H.T @ R @ F,
        "H": -R @ Phi,
        "G": -(identity - a * G @ H) @ Phi @ H.T * g_speed,
    }


def flow_task(config: ConfigDict) -> mi.Task:
    linear, optimizer = config.linear, mi.Optimizer("sgd", **config.optimizer)
    if linear.model not in MODELS:
        raise mi.UsageError(f"{MODEL} must be one of {', '.join(MODELS)}; got {linear.model!r}.")
    for key, least in (("width", 1), ("inputs", 1), ("noise", 0), ("init_scale", 0)):
        mi.Bounds(least, 4096).check(f"linear.{key}", linear[key])

    def init(context: mi.Context) -> mi.State:
        m, n = linear.width, linear.inputs
        draws = linear.init_scale * jax.random.normal(context.key, (m, n + 2 * m), jnp.float64)
        params = dict(zip("FHG", jnp.split(draws, [n, n + m], axis=1), strict=True))
        return mi.State(params, optimizer.init(params))

    def step(state: mi.State, context: mi.Context) -> mi.State:
        grads = gradients(state.params, linear.noise, linear.model)
        return mi.State(*optimizer.update(grads, state.optimizer, state.params, context))

    def evaluate(state: mi.State, context: mi.Context) -> dict[str, Array]:
        F, H = state.params["F"], state.params["H"]
        return {
            "modes_alive": jnp.mean(jnp.linalg.eigvalsh(F @ F.T) > _ALIVE),
            "imbalance": jnp.linalg.norm(F @ F.T - H.T @ H),
            "asymmetry": jnp.linalg.norm(H - H.T),
        }

    bounds = optimizer.bounds | {"optimizer.weight_decay": mi.Bounds(1e-7, 1)}
    return mi.Task(init, step, evaluate, optimizer.settings, bounds, float64=True)


def basins(run: mi.Run) -> dict[str, np.ndarray]:
    """Of the reduced flows at this run's decay. They are the same for all runs, so one has them."""
    if run.seed or run.config.linear.model != "phinet":
        return {}
    settings = run.config.optimizer.weight_decay, run.config.linear.noise
    return {
        f"collapses_{form}": reduced.Flow(form, *settings).collapses()
        for form in (*reduced.FORMS, "simsiam")
    }
