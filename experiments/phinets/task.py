"""Pretraining without labels, with the kNN accuracy and the measures of collapse as it goes."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from ml_collections import ConfigDict

import mechinterp as mi

from .augmentation import RECIPES, Pixels, clean_views
from .feeding import Feed, image_set, sample
from .learner import RECENT, STATISTICS, Learner
from .losses import Method
from .networks import siamese

_IMAGES_AT_ONCE = 250
_IMAGES_FOR_STATISTICS = 512


def learner_for(config: ConfigDict) -> Learner:
    images = image_set(config.data)
    name = config.data.augmentation or ("digits" if images.kind == "digits" else "photos")
    if name not in RECIPES:
        raise mi.UsageError(f"data.augmentation must be one of {', '.join(RECIPES)}; got {name!r}.")
    mi.Bounds(0, 1024).check("data.side", config.data.side)
    side = config.data.side or min(*images.train.shape[:2], 224)
    optimizer = mi.Optimizer(**config.optimizer)
    return Learner(siamese(config.model), Method(**config.method), optimizer, RECIPES[name], side)


def features(learner: Learner, variables: PyTree, pixels: Pixels) -> Array:
    """The backbone's, on clean views and with the running statistics."""

    def encode(part: Pixels) -> Array:
        return jnp.asarray(
            learner.model.apply(variables, clean_views(part, learner.side, learner.recipe))
        )

    size = min(_IMAGES_AT_ONCE, len(pixels))
    padded = jnp.pad(pixels, [(0, -len(pixels) % size), *[(0, 0)] * 3])
    encoded: Array = jax.lax.map(encode, padded.reshape(-1, size, *pixels.shape[1:]))
    return encoded.reshape(len(padded), -1)[: len(pixels)]


def pretraining_task(config: ConfigDict) -> mi.Task:
    images, learner, tasks = image_set(config.data), learner_for(config), config.task.count
    task_steps = max(1, config.train.steps // tasks) if tasks > 1 else 2**30
    feed = Feed(
        images,
        config.train.batch_size,
        tasks,
        task_steps,
        config.data.stream,
        config.data.stream_seed,
    )
    if tasks > 1 and config.train.steps != tasks * config.task.get("steps", 0):
        raise mi.UsageError(
            "Several tasks are for phinets/continual, whose length is set by task.steps."
        )
    if "steps" in config.task and tasks < 2:
        raise mi.UsageError("task.count must be at least 2.")
    for key in ("bank", "test", "neighbours"):
        mi.Bounds(1).check(f"evaluation.{key}", config.evaluation[key])
    bank, test = (
        sample(images.train, config.evaluation.bank),
        sample(images.test, config.evaluation.test),
    )
    spread_out = np.linspace(0, len(bank["labels"]) - 1, _IMAGES_FOR_STATISTICS).astype(int)
    neighbours = config.evaluation.neighbours

    def init(context: mi.Context) -> mi.State:
        return learner.init(context.key, context.data["bank"]["pixels"][spread_out])

    def step(state: mi.State, context: mi.Context) -> mi.State:
        views = learner.views(context.key, feed.batch(context))
        return learner.step(state, context, views, context.step >= task_steps)

    def evaluate(state: mi.State, context: mi.Context) -> dict[str, Array]:
        assert state.extras
        variables = {"params": state.params, STATISTICS: state.extras[STATISTICS]}
        pixels = [context.data[part]["pixels"] for part in ("bank", "test")]
        encoded = features(learner, variables, jnp.concatenate(pixels))
        known, asked = jnp.split(encoded, [len(pixels[0])])

        def hits(allowed: np.ndarray | None) -> Array:
            labels = context.data["bank"]["labels"]
            found = mi.analysis.knn_predictions(
                known, labels, asked, images.classes, neighbours=neighbours, allowed=allowed
            )
            return jnp.asarray(found == context.data["test"]["labels"])

        z = jnp.asarray(learner.model.apply(variables, "projector", asked, False, method="part"))
        metrics = {
            "knn_accuracy": hits(None).mean(),
            "objective": state.extras[RECENT]["loss"],  # NaN before the first step
            "effective_rank": mi.analysis.effective_rank(z),
            "feature_rank": mi.analysis.effective_rank(asked),
            "spread": mi.analysis.normalized_spread(z),
        }
        if tasks > 1:
            own = feed.task_of(test["labels"])
            right = hits(feed.task_of(np.arange(images.classes)) == own[:, None])
            metrics |= {f"task_accuracy_{task}": right[own == task].mean() for task in range(tasks)}
        return metrics

    optimizer = learner.optimizer
    return mi.Task(
        init,
        step,
        evaluate,
        settings=optimizer.settings,
        bounds=optimizer.bounds,
        data=feed.data | {"bank": bank, "test": test},
        model=learner.model,
        reads_total_steps=optimizer.reads_total_steps,
        stream=feed.stream,
    )
