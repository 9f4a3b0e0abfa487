"""The synthetic odors: a target mixture, nontargets that share nothing with it, and probes."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

import mechinterp as mi


def check(task: ConfigDict) -> None:
    mi.Bounds(2, 100).check("task.mixture_size", task.mixture_size)
    mi.Bounds(2 * task.mixture_size, 10_000).check("task.odorants", task.odorants)
    for key in ("input_width", "nontargets", "probes"):
        mi.Bounds(2, 100_000).check(f"task.{key}", task[key])


def draw(key: PRNGKeyArray, task: ConfigDict) -> dict[str, Float[Array, "... input"]]:
    """Inputs Gx/√n, for mixtures x of n odorants and a fixed Gaussian G.

    "train" has the target and then the nontargets. "probes"[j] has mixtures that share j odorants
    with the target, for j from 0 to n − 1. All probes are nontargets.
    """
    n, k = task.mixture_size, task.odorants
    projection_key, train_key, probe_key = jax.random.split(key, 3)
    G = jax.random.normal(projection_key, (k, task.input_width), jnp.float32) / n**0.5
    train = mixtures(train_key, jnp.array([n] + [0] * task.nontargets), n, k)
    probes = mixtures(probe_key, jnp.repeat(jnp.arange(n), task.probes), n, k)
    return {"train": train @ G, "probes": (probes @ G).reshape(n, task.probes, -1)}


def mixtures(
    key: PRNGKeyArray, overlaps: Array, size: int, odorants: int
) -> Float[Array, "odor odorant"]:
    """The target is the first `size` odorants. Each mixture takes its overlap from those."""
    noise = jax.random.uniform(key, (len(overlaps), odorants), jnp.float32)
    inside, outside = (part.argsort().argsort() for part in (noise[:, :size], noise[:, size:]))
    chosen = [inside < overlaps[:, None], outside < size - overlaps[:, None]]
    return jnp.concatenate(chosen, axis=1).astype(jnp.float32)


def signs(count: int) -> Float[Array, "odor"]:
    """+1 for the target, which comes first, and −1 for the others."""
    return jnp.where(jnp.arange(count) == 0, 1.0, -1.0)
