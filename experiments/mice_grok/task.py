"""Full-batch training on the odors, on and on after the training set is learned."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree
from ml_collections import ConfigDict

import mechinterp as mi

from . import odors
from .models import OdorMLP, Piriform, ScaledMLP
from .settings import LOSS, OUTPUT_SCALE, SCALE

# Of the margin m = sign × logit.
LOSSES: dict[str, Callable[[Array], Array]] = {
    "cross_entropy": lambda margin: jax.nn.softplus(-margin),
    "hinge": lambda margin: jax.nn.relu(1 - margin),
}


@dataclass(frozen=True)
class OdorLearner:
    """The parts of the task, for overtraining and for reversal."""

    model: OdorMLP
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
        return mi.State(params, extras=extras, split=split)

    def logits(self, params: PyTree, context: mi.Context, part: str, train: bool = False) -> Array:
        """Of the run's "train" odors or its "probes"."""
        variables = {"params": params, "wiring": context.extras.get("wiring", {})}
        inputs = context.split[part]
        return jnp.asarray(self.model.apply(variables, inputs, train=train, rngs=context.key))

    def margins(
        self, params: PyTree, context: mi.Context, train: bool = False
    ) -> Float[Array, "odor"]:
        logits = self.logits(params, context, "train", train)
        return odors.signs(len(logits)) * logits

    def average(self, losses: Float[Array, "odor"]) -> Float[Array, ""]:
        return (losses[0] + losses[1:].mean()) / 2 if self.task.balanced else losses.mean()

    def loss(self, params: PyTree, context: mi.Context, train: bool = False) -> Float[Array, ""]:
        return self.average(LOSSES[self.task.loss](self.margins(params, context, train)))

    def evaluate(self, state: mi.State, context: mi.Context) -> dict[str, Array]:
        margins = self.margins(state.params, context)
        probes = -self.logits(state.params, context, "probes")
        metrics = {
            "train_loss": self.loss(state.params, context),  # without the step's dropout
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
    learner = OdorLearner(model, config.task)
    task = mi.minimize(
        learner.init,
        partial(learner.loss, train=True),
        mi.Optimizer(**config.optimizer),
        evaluate=learner.evaluate,
        frozen=model.FEATURE_WEIGHTS if config.train.frozen_features else (),
        constrain=model.constrained,
        model=model,
    )
    return replace(task, loss=learner.loss)


def scaled_task(config: ConfigDict) -> mi.Task:
    """The loss is descended over α², so that the outputs begin to move alike at every scale."""
    model = ScaledMLP(**config.model)
    mi.Bounds(1e-3, 1e3).check(OUTPUT_SCALE, model.output_scale)
    learner = OdorLearner(model, config.task)
    task = mi.minimize(
        learner.init,
        lambda params, context: learner.loss(params, context) / model.output_scale**2,
        mi.Optimizer(**config.optimizer),
        evaluate=learner.evaluate,
        model=model,
    )
    return replace(task, loss=learner.loss)


def search_task(config: ConfigDict) -> mi.Task:
    """It logs only what the search reads, so that a thousand runs stay small."""
    learner = OdorLearner(OdorMLP(**config.model), config.task)

    def evaluate(state: mi.State, context: mi.Context) -> dict[str, Array]:
        inputs = jnp.concatenate([context.split["train"][:1], context.split["probes"][1]])
        network = mi.Network(learner.model, state.params)
        logits, sites = network.with_sites(inputs, read=["hidden"])
        target, probes = sites["hidden"][0], sites["hidden"][1:]
        line = target - probes.mean(axis=0)
        return {
            "train_accuracy": _share(learner.margins(state.params, context) > 0),
            "probe_accuracy_1": _share(logits[1:] < 0),
            "fisher_1": (line @ line) ** 2 / jnp.var(probes @ line, ddof=1),
        }

    optimizer = mi.Optimizer(**config.optimizer)
    return mi.minimize(
        learner.init, learner.loss, optimizer, evaluate=evaluate, model=learner.model
    )


def _share(flags: Array) -> Array:
    """Exactly 0 and 1 at the ends, however the division is compiled."""
    return jnp.where(flags.all(), 1, flags.mean())
