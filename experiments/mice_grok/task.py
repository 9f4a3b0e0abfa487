"""Full-batch training on the odors, on and on after the training set is learned."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree
from ml_collections import ConfigDict

import mechinterp as mi

from . import odors
from .models import READOUT, OdorMLP, Piriform
from .settings import LOSS, SCALE

# Of the margin m = sign × logit.
LOSSES: dict[str, Callable[[Array], Array]] = {
    "cross_entropy": lambda margin: jax.nn.softplus(-margin),
    "hinge": lambda margin: jax.nn.relu(1 - margin),
}


@dataclass(frozen=True)
class OdorLearner:
    """The parts of the task, for overtraining and for reversal."""

    model: OdorMLP
    optimizer: mi.Optimizer
    task: ConfigDict

    def __post_init__(self) -> None:
        odors.check(self.task)
        mi.Bounds(2, 100_000).check("model.width", self.model.width)
        mi.Bounds(0).check(SCALE, self.model.init_scale)
        if self.task.loss not in LOSSES:
            raise mi.UsageError(f"{LOSS} must be {' or '.join(LOSSES)}; got {self.task.loss!r}.")

    def init(self, context: mi.Context) -> mi.State:
        split = odors.draw(context.data_key, self.task)
        extras = dict(self.model.init(context.key, split["train"]))
        params = extras.pop("params")
        return mi.State(params, self.optimizer.init(params), extras, split)

    def logits(self, state: mi.State, inputs: Array, key: Array | None = None) -> Array:
        """With a key, in training mode."""
        variables = {**(state.extras or {}), "params": state.params}
        return jnp.asarray(self.model.apply(variables, inputs, train=key is not None, rngs=key))

    def margins(self, state: mi.State, key: Array | None = None) -> Float[Array, "odor"]:
        return odors.signs(len(state.split["train"])) * self.logits(
            state, state.split["train"], key
        )

    def loss(self, margins: Float[Array, "odor"], name: str = "") -> Float[Array, ""]:
        losses = LOSSES[name or self.task.loss](margins)
        return (losses[0] + losses[1:].mean()) / 2 if self.task.balanced else losses.mean()

    def step(
        self, state: mi.State, context: mi.Context, *, frozen: bool, sign: int = 1, loss: str = ""
    ) -> mi.State:
        """`frozen` trains the readout alone, and a `sign` of −1 swaps the labels."""

        def objective(params: PyTree) -> Array:
            return self.loss(sign * self.margins(state._replace(params=params), context.key), loss)

        gradients = jax.grad(objective)(state.params)
        params, moments = self.optimizer.update(gradients, state.optimizer, state.params, context)
        if frozen:
            params = state.params | {name: params[name] for name in READOUT}
        return state._replace(params=self.model.constrained(params), optimizer=moments)

    def evaluate(self, state: mi.State, context: mi.Context) -> dict[str, Array]:
        margins, probes = self.margins(state), -self.logits(state, state.split["probes"])
        metrics = {
            "train_loss": self.loss(margins),
            "train_accuracy": _share(margins > 0),
            "target_accuracy": margins[0] > 0,
            "readout_margin": margins.min() / jnp.linalg.norm(state.params["a"]),
        }
        for overlap, own in enumerate(probes):
            metrics[f"probe_accuracy_{overlap}"] = _share(own > 0)
            metrics[f"probe_loss_{overlap}"] = LOSSES[self.task.loss](own).mean()
        return metrics


def overtraining_task(config: ConfigDict) -> mi.Task:
    model = (Piriform if "interneurons" in config.model else OdorMLP)(**config.model)
    if isinstance(model, Piriform):
        mi.Bounds(0, 1, include_high=False).check("model.dropout", model.dropout)
        mi.Bounds(1, 100_000).check("model.interneurons", model.interneurons)
    optimizer, frozen = mi.Optimizer(**config.optimizer), config.train.frozen_features
    learner = OdorLearner(model, optimizer, config.task)
    return mi.Task(
        learner.init,
        lambda state, context: learner.step(state, context, frozen=frozen),
        learner.evaluate,
        settings=optimizer.settings,
        bounds=optimizer.bounds,
        model=model,
    )


def _share(flags: Array) -> Array:
    """Exactly 0 and 1 at the ends, however the division is compiled."""
    return jnp.where(flags.all(), 1, flags.mean())
