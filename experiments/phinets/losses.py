"""Each method's loss, over the same parts. They know nothing of weights or batch statistics."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

import mechinterp as mi

Rows = Float[Array, "batch feature"]
Scalar = Float[Array, ""]
Map = Callable[[Array], Rows]


class Parts(NamedTuple):
    """The encoder, the two predictors, and the encoder's slow copy."""

    f: Map
    h: Map
    g: Map
    slow: Map


@dataclass(frozen=True)
class Method:
    """The keys under `method`. The README describes them."""

    name: str = "phinet"
    similarity: str = "mse"
    third_view: str = "clean"
    g: str = "learned"
    weight: float = 1.0
    ema: float = 0.99
    stop_gradient: bool = True
    off_diagonal: float = 0.005

    def __post_init__(self) -> None:
        choices = {
            "name": tuple(LOSSES),
            "similarity": ("mse", "cosine"),
            "third_view": ("clean", "augmented"),
            "g": ("learned", "identity", "h"),
        }
        for key, known in choices.items():
            if (value := getattr(self, key)) not in known:
                raise mi.UsageError(
                    f"method.{key} must be one of {', '.join(known)}; got {value!r}."
                )
        mi.Bounds(0).check("method.weight", self.weight)
        mi.Bounds(0).check("method.off_diagonal", self.off_diagonal)
        mi.Bounds(0, 1).check("method.ema", self.ema)

    @property
    def has_slow_encoder(self) -> bool:
        return self.name in ("x_phinet", "byol", "rm_simsiam")

    @property
    def predictors(self) -> str:
        has_g = "phinet" in self.name and self.g == "learned"
        return "" if self.name == "barlow_twins" else "hg" if has_g else "h"

    def loss(self, parts: Parts, x0: Array, x1: Array, x2: Array) -> Scalar:
        """Each view makes its own pass, so each has its own batch statistics."""
        return LOSSES[self.name](self, parts, x0, x1, x2)

    def target(self, z: Rows) -> Rows:
        return jax.lax.stop_gradient(z) if self.stop_gradient else z


def cosine(u: Rows, v: Rows) -> Scalar:
    """C: minus the mean cosine, with norms of at least 1e-8."""
    lengths = [jnp.sqrt(jnp.maximum(jnp.sum(each**2, axis=1), 1e-16)) for each in (u, v)]
    return -jnp.mean(jnp.sum(u * v, axis=1) / (lengths[0] * lengths[1]))


def squared_error(u: Rows, v: Rows) -> Scalar:
    """M: the mean over examples and coordinates. Nothing is normalised."""
    return jnp.mean((u - v) ** 2)


def _sim_1(method: Method, parts: Parts, x1: Array, x2: Array) -> tuple[Scalar, Rows, Rows]:
    z1, z2 = parts.f(x1), parts.f(x2)
    p1, p2 = parts.h(z1), parts.h(z2)
    return (cosine(p1, method.target(z2)) + cosine(p2, method.target(z1))) / 2, p1, p2


def _simsiam(method: Method, parts: Parts, x0: Array, x1: Array, x2: Array) -> Scalar:
    return _sim_1(method, parts, x1, x2)[0]


def _phinet(method: Method, parts: Parts, x0: Array, x1: Array, x2: Array) -> Scalar:
    sim_1, p1, p2 = _sim_1(method, parts, x1, x2)
    g = {"learned": parts.g, "h": parts.h}.get(method.g, jnp.asarray)
    z0 = method.target((parts.slow if method.name == "x_phinet" else parts.f)(x0))
    similarity = squared_error if method.similarity == "mse" else cosine
    return sim_1 + method.weight * (similarity(g(p1), z0) + similarity(g(p2), z0)) / 2


def _byol(method: Method, parts: Parts, x0: Array, x1: Array, x2: Array) -> Scalar:
    p1, p2 = parts.h(parts.f(x1)), parts.h(parts.f(x2))
    u1, u2 = parts.slow(x1), parts.slow(x2)
    return (cosine(p1, u2) + cosine(p2, u1)) / 2


def _barlow_twins(method: Method, parts: Parts, x0: Array, x1: Array, x2: Array) -> Scalar:
    z1, z2 = (jax.nn.standardize(parts.f(x), axis=0, epsilon=1e-5) for x in (x1, x2))
    identity = jnp.eye(z1.shape[1])
    errors = (z1.T @ z2 / len(z1) - identity) ** 2
    return jnp.sum(errors * jnp.where(identity, 1, method.off_diagonal))


def _rm_simsiam(method: Method, parts: Parts, x0: Array, x1: Array, x2: Array) -> Scalar:
    sim_1, p1, _ = _sim_1(method, parts, x1, x2)
    return (
        sim_1 + (cosine(p1, parts.slow(x1)) + cosine(p1, parts.slow(x2))) / 2
    )  # p1 twice, as published


LOSSES = {
    "simsiam": _simsiam,
    "phinet": _phinet,
    "x_phinet": _phinet,
    "byol": _byol,
    "barlow_twins": _barlow_twins,
    "rm_simsiam": _rm_simsiam,
}
