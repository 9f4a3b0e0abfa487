"""The linear probe: one dense layer on the frozen backbone, trained by the one trainer."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

import mechinterp as mi

from .augmentation import Recipe, random_views
from .learner import STATISTICS
from .task import features, learner_for

_BATCH = 256
_CROP_AND_MIRROR = Recipe(least_area=0.08, colour=0, grey=0, interpolation="cubic")


def probe_accuracy(run: mi.Run, variables: PyTree) -> float:
    """On the test images, after the last epoch of SGD on the bank. Features are not standardised.

    Without `probe.augment`, the features of the clean views are computed once.
    """
    learner, settings = learner_for(run.config), run.config.probe
    bank, test = run.data["bank"], run.data["test"]
    encode = jax.jit(features, static_argnums=0)
    data = {
        "inputs": bank["pixels"]
        if settings.augment
        else encode(learner, variables, bank["pixels"]),
        "labels": bank["labels"],
        "test_inputs": encode(learner, variables, test["pixels"]),
        "test_labels": test["labels"],
        "encoder": variables if settings.augment else {},
    }
    count, size = len(bank["labels"]), min(_BATCH, len(bank["labels"]))
    head = mi.vision.Linear(int(max(bank["labels"].max(), test["labels"].max())) + 1)
    optimizer = mi.Optimizer("sgd", settings.learning_rate, momentum=0.9, schedule="cosine")

    def init(context: mi.Context) -> mi.State:
        params = head.init(context.key, context.data["test_inputs"][:1])
        return mi.State(params, optimizer.init(params))

    def step(state: mi.State, context: mi.Context) -> mi.State:
        epoch, place = jnp.divmod(context.step, count // size)
        rows = mi.shuffled(
            jax.random.fold_in(context.data_key, epoch), place * size + jnp.arange(size), count
        )
        inputs, labels = context.data["inputs"][rows], context.data["labels"][rows]
        if settings.augment:
            recipe = _CROP_AND_MIRROR._replace(mirror=learner.recipe.mirror)
            inputs = learner.model.apply(
                context.data["encoder"], random_views(context.key, inputs, learner.side, recipe)
            )
        gradients = jax.grad(
            lambda p: mi.cross_entropy(jnp.asarray(head.apply(p, inputs)), labels).mean()
        )(state.params)
        return mi.State(*optimizer.update(gradients, state.optimizer, state.params, context))

    def evaluate(state: mi.State, context: mi.Context) -> dict[str, Array]:
        logits = jnp.asarray(head.apply(state.params, context.data["test_inputs"]))
        return {"accuracy": mi.accuracy(logits, context.data["test_labels"])}

    task, steps = (
        mi.Task(init, step, evaluate, data=data, reads_total_steps=True),
        settings.epochs * (count // size),
    )
    trained = mi.train(
        task,
        [run.seed],
        steps,
        eval_every=steps,
        precision=run.config.train.precision,
        progress=settings.augment,
    )
    return float(trained.table["accuracy"].iloc[0])


def linear_probe(run: mi.Run) -> dict[str, float]:
    """Of the fast encoder, of the same before training, and if asked of the slow encoder."""
    if not run.config.probe.epochs:
        return {}
    runs = {"probe_accuracy": run} | (
        {"probe_accuracy_untrained": run.at(0)} if 0 in run.steps else {}
    )
    encoders = {
        name: {"params": each.params, STATISTICS: each.extras[STATISTICS]}
        for name, each in runs.items()
    }
    if run.config.probe.slow and "slow" in run.extras:
        encoders["probe_accuracy_slow"] = run.extras["slow"]
    backbones = {
        name: {k: {"backbone": v["backbone"]} for k, v in own.items()}
        for name, own in encoders.items()
    }
    return {name: probe_accuracy(run, variables) for name, variables in backbones.items()}
