"""The images that a config names, and the batch of them that each step gets."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from ml_collections import ConfigDict

import mechinterp as mi

_RESIDENT_BYTES = 4_000_000_000
_SAMPLE_BYTES = 2_000_000_000
_BLOCK_BYTES = 64_000_000
_MOST_BLOCK_STEPS = 100


def image_set(data: ConfigDict) -> mi.ImageSet:
    if data.path and data.public:
        raise mi.UsageError("Set data.path or data.public, not both.")
    side, modified = data.stored_side or None, mi.file_stamp(data.path)
    return _image_set(data.path, data.public, side, data.label, data.set, modified)


@functools.lru_cache(1)
def _image_set(
    path: str, public: str, side: int | None, label: str, name: str, _: int
) -> mi.ImageSet:
    if path:
        return mi.read_images(path, side=side, label=label, name=name)
    if label or name:
        raise mi.UsageError("data.label and data.set are for your own images: set data.path too.")
    return mi.public_images(public or "digits")


def describe(config: ConfigDict) -> str:
    images = image_set(config.data)
    source = f" in {Path(config.data.path).name}" if config.data.path else ""
    return (
        f"{images.kind}{source}: {len(images.train):,} training and {len(images.test):,} test "
        f"images of {' × '.join(map(str, images.train.shape))}, in {images.classes} classes. "
        f"{images.note}"
    ).strip()


@functools.lru_cache(3)
def sample(images: mi.Images, count: int) -> dict[str, np.ndarray]:
    """The first labelled images, or an even spread if they are in order of class.

    The cache lets all of a sweep's programs share one copy.
    """
    rows = np.flatnonzero(images.labels >= 0)
    count = min(count, _SAMPLE_BYTES // int(np.prod(images.shape)))
    if len(rows) > count:
        is_sorted = np.mean(np.diff(images.labels[rows]) == 0) > 0.9
        rows = rows[np.linspace(0, len(rows) - 1, count).astype(int)] if is_sorted else rows[:count]
    return {"pixels": images.read(rows), "labels": images.labels[rows]}


@functools.lru_cache(1)
def _everything(images: mi.Images) -> np.ndarray:
    return images.read()


@dataclass(frozen=True, eq=False)
class Feed:
    """Classes are cut into `tasks`, in order, and each task is shown for `task_steps`.

    An epoch is a new shuffle without its last partial batch. In memory, each run has its own. From
    disk, all runs get the same, which follows from `seed` and the step alone.
    """

    images: mi.ImageSet
    batch_size: int
    tasks: int
    task_steps: int
    always_stream: bool
    seed: int

    def __post_init__(self) -> None:
        if not 1 <= self.tasks <= self.images.classes or self.images.classes % self.tasks:
            raise mi.UsageError(
                f"task.count must divide the {self.images.classes} classes; got {self.tasks}."
            )
        mi.Bounds(2, self.rows.shape[1]).check("train.batch_size", self.batch_size)
        mi.Bounds(0).check("data.stream_seed", self.seed)

    @functools.cached_property
    def rows(self) -> Int[np.ndarray, "task image"]:
        """Each task's images, cut to the number that the smallest has."""
        labels = self.images.train.labels
        if self.tasks == 1:
            return np.arange(len(labels))[None]
        own = [np.flatnonzero(self.task_of(labels) == task) for task in range(self.tasks)]
        return np.stack([each[: min(map(len, own))] for each in own])

    def task_of(self, labels: np.ndarray) -> np.ndarray:
        return np.asarray(labels // (self.images.classes // self.tasks))

    @functools.cached_property
    def stream(self) -> mi.Stream | None:
        size = int(np.prod(self.images.train.shape))
        if not self.always_stream and size * len(self.images.train) <= _RESIDENT_BYTES:
            return None
        steps = int(np.clip(_BLOCK_BYTES // (size * self.batch_size), 1, _MOST_BLOCK_STEPS))
        return mi.Stream(steps, functools.partial(self._block, steps))

    @property
    def data(self) -> dict[str, np.ndarray]:
        if self.stream:
            shape = (self.stream.steps, self.batch_size, *self.images.train.shape)
            return {"block": np.zeros(shape, np.uint8)}
        return {"pixels": _everything(self.images.train), "rows": self.rows.astype(np.int32)}

    def batch(self, context: mi.Context) -> Array:
        if self.stream:
            return jnp.asarray(context.data["block"][context.step % self.stream.steps])
        task = jnp.minimum(context.step // self.task_steps, self.tasks - 1)
        epoch, place = jnp.divmod(context.step - task * self.task_steps, self._epoch_steps)
        key = jax.random.fold_in(jax.random.fold_in(context.data_key, task), epoch)
        places = mi.shuffled(
            key, place * self.batch_size + jnp.arange(self.batch_size), self.rows.shape[1]
        )
        return jnp.asarray(context.data["pixels"][context.data["rows"][task, places]])

    @property
    def _epoch_steps(self) -> int:
        return int(self.rows.shape[1] // self.batch_size)

    def _block(self, steps: int, block: int) -> dict[str, np.ndarray]:
        rows = []
        for step in range(block * steps, (block + 1) * steps):
            task = min(step // self.task_steps, self.tasks - 1)
            epoch, place = divmod(step - task * self.task_steps, self._epoch_steps)
            order = _order(self.seed, task, epoch, self.rows.shape[1])
            rows.append(self.rows[task, order[place * self.batch_size :][: self.batch_size]])
        pixels = self.images.train.read(np.concatenate(rows))
        return {"block": pixels.reshape(steps, self.batch_size, *pixels.shape[1:])}


@functools.lru_cache(2)
def _order(seed: int, task: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, task, epoch]).permutation(count)
