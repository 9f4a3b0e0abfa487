"""The linear probe of each frozen backbone."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

import mechinterp as mi

from .learner import STATISTICS, Pixels
from .task import features, learner_for


def _accuracy(run: mi.Run, variables: PyTree, *, rescale: bool) -> float:
    """On the test images, after training on the bank.

    Without `probe.augment`, the features of the clean views are computed once.
    """
    learner, settings = learner_for(run.config), run.config.probe
    bank, test = run.data["bank"], run.data["test"]
    clean_features = jax.jit(features, static_argnums=0)
    crop_and_mirror = mi.Augmentation(
        least_area=0.08, mirror=learner.augmentation.mirror, colour=0, grey=0, interpolation="cubic"
    )

    def augmented_features(weights: PyTree, key: PRNGKeyArray, pixels: Pixels) -> Array:
        views = crop_and_mirror.random_views(key, pixels, learner.side)
        return jnp.asarray(learner.model.apply(weights, views))

    if settings.augment:
        inputs, encode = bank["pixels"], augmented_features
    else:
        inputs, encode = clean_features(learner, variables, bank["pixels"]), None
    tested = clean_features(learner, variables, test["pixels"])
    if rescale and (size := jnp.sqrt(jnp.mean(inputs**2))) > 0:
        inputs, tested = inputs / size, tested / size
    return mi.probe_accuracy(
        (inputs, bank["labels"]),
        (tested, test["labels"]),
        epochs=settings.epochs,
        learning_rate=settings.learning_rate,
        seed=run.seed,
        encode=encode,
        weights=variables,
        precision=run.config.train.precision,
    )


def linear_probe(run: mi.Run) -> dict[str, float]:
    """Of the fast encoder, of the same before training, and if asked of the slow encoder."""
    return _of_each_encoder(run, "probe_accuracy", rescale=False)


def rescaled_probe(run: mi.Run) -> dict[str, float]:
    """The same, with the features divided by their root mean square over the bank.

    Weight decay shrinks the features, and a probe with a fixed rate then underfits, which looks
    like a worse encoder. The paper's own probe, with `probe.augment`, is left as it is.
    """
    if run.config.probe.augment:
        return {}
    return _of_each_encoder(run, "rescaled_probe_accuracy", rescale=True)


def _of_each_encoder(run: mi.Run, column: str, *, rescale: bool) -> dict[str, float]:
    if not run.config.probe.epochs:
        return {}
    runs = {column: run}
    if 0 in run.steps:
        runs[f"{column}_untrained"] = run.at(0)
    encoders = {
        name: {"params": each.params, STATISTICS: each.extras[STATISTICS]}
        for name, each in runs.items()
    }
    if run.config.probe.slow and "slow" in run.extras:
        encoders[f"{column}_slow"] = run.extras["slow"]
    backbones = {
        name: {k: {"backbone": v["backbone"]} for k, v in own.items()}
        for name, own in encoders.items()
    }
    return {name: _accuracy(run, own, rescale=rescale) for name, own in backbones.items()}
