"""Optimisers and schedules whose learning rate and weight decay vmap."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree

from ..errors import Bounds, require_choice, require_integer
from .task import Context


@dataclass(frozen=True)
class Optimizer:
    """An update rule and its schedule. Decay covers every parameter, biases included.

    With learning rate η, weight decay λ and gradient g:

    - "adamw": θ ← θ − η (Adam(g) + λθ).
    - "adam": θ ← θ − η Adam(g + 2λθ), which is Adam on the loss plus λ Σθ².
    - "sgd": v ← momentum · v + g + λθ, then θ ← θ − ηv.

    η rises from 0 as step / warmup_steps. After that the schedule keeps it "constant", or takes it
    to 0 at the last step along a "linear" or a half-"cosine" path. "drop" divides it by ten for
    the last quarter.
    """

    name: str = "adamw"
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    momentum: float = 0.0
    schedule: str = "constant"
    warmup_steps: int = 0

    bounds: ClassVar[dict[str, Bounds]] = {
        "optimizer.learning_rate": Bounds(0),
        "optimizer.weight_decay": Bounds(0),
    }

    def __post_init__(self) -> None:
        require_choice("optimizer.name", self.name, ("adamw", "adam", "sgd"))
        require_choice(
            "optimizer.schedule", self.schedule, ("constant", "linear", "cosine", "drop")
        )
        require_integer("optimizer.warmup_steps", self.warmup_steps, 0)
        for name in ("beta1", "beta2", "momentum"):
            Bounds(0, 1, include_high=False).check(f"optimizer.{name}", getattr(self, name))
        for name in ("learning_rate", "weight_decay", "epsilon"):
            Bounds(0).check(f"optimizer.{name}", getattr(self, name))

    @property
    def settings(self) -> dict[str, float]:
        """What a task that uses this optimiser lists in `Task.settings`."""
        return {
            "optimizer.learning_rate": self.learning_rate,
            "optimizer.weight_decay": self.weight_decay,
        }

    @property
    def reads_total_steps(self) -> bool:
        """Whether the schedule depends on the length of the run, for `Task.reads_total_steps`."""
        return self.schedule != "constant"

    def init(self, params: PyTree) -> PyTree:
        """The optimiser's first state."""
        return self._rule(self.learning_rate, self.weight_decay).init(params)

    def update(
        self, gradients: PyTree, state: PyTree, params: PyTree, context: Context
    ) -> tuple[PyTree, PyTree]:
        """The parameters and the optimiser's state after one update."""
        settings: dict[str, float | Array] = {**self.settings, **context.settings}
        rate = settings["optimizer.learning_rate"] * self._share_of_peak(context)
        rule = self._rule(rate, settings["optimizer.weight_decay"])
        updates, state = rule.update(gradients, state, params)
        return optax.apply_updates(params, updates), state

    def _share_of_peak(self, context: Context) -> Float[Array, ""]:
        step, warmup = context.step.astype(float), self.warmup_steps
        rise = jnp.minimum(step / warmup, 1) if warmup else jnp.ones_like(step)
        if self.schedule == "constant":
            return rise
        if context.total_steps is None:
            raise TypeError(f"A {self.schedule} schedule needs Task(reads_total_steps=True).")
        elapsed = jnp.clip((step - warmup) / jnp.maximum(context.total_steps - warmup, 1), 0, 1)
        if self.schedule == "drop":
            return rise * jnp.where(elapsed < 0.75, 1, 0.1)
        fall = 1 - elapsed if self.schedule == "linear" else (1 + jnp.cos(jnp.pi * elapsed)) / 2
        return rise * fall

    def _rule(self, rate: float | Array, decay: float | Array) -> optax.GradientTransformation:
        if self.name == "sgd":
            sgd = optax.sgd(rate, momentum=self.momentum or None)
            return optax.chain(optax.add_decayed_weights(decay), sgd)
        moments = {"b1": self.beta1, "b2": self.beta2, "eps": self.epsilon}
        if self.name == "adam":
            return optax.chain(optax.add_decayed_weights(2 * decay), optax.adam(rate, **moments))
        return optax.adamw(rate, weight_decay=decay, **moments)
