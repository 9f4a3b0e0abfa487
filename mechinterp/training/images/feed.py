"""The batch of training images that each step gets, from memory or from disk."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, UInt8

from ...errors import UsageError, require_integer
from ...readers.images.sets import Images, ImageSet
from ..minibatches import reshuffled_minibatch
from ..task import Context, Stream

_RESIDENT_BYTES = 4_000_000_000
_BLOCK_BYTES = 64_000_000
_MOST_BLOCK_STEPS = 100


@dataclass(frozen=True, eq=False)
class ImageFeed:
    """Batches of training images without their labels. Give its `data` and `stream` to a `Task`.

    An epoch is a new shuffle without its last partial batch. In memory, each run has its own. From
    disk, all runs get the same, which follows from `stream_seed` and the step alone.

    Args:
        images: the set whose `train` images are shown.
        batch_size: the images in each step.
        tasks: for continual learning, the classes are cut into this many equal tasks, in order.
        task_steps: how many steps each task is shown for. The last goes on to the end.
        always_stream: read from disk even a set of up to 4 GB, which is otherwise held in memory.
        stream_seed: chooses the order of the images that are read from disk.
    """

    images: ImageSet
    batch_size: int
    tasks: int = 1
    task_steps: int = 0
    always_stream: bool = False
    stream_seed: int = 0

    def __post_init__(self) -> None:
        require_integer("tasks", self.tasks, 1)
        require_integer("task_steps", self.task_steps, 1 if self.tasks > 1 else 0)
        if self.images.classes % self.tasks:
            raise UsageError(f"{self.tasks} tasks cannot share {self.images.classes} classes.")
        require_integer("batch_size", self.batch_size, 1, self._rows.shape[1])
        require_integer("stream_seed", self.stream_seed, 0, 2**64)

    def task_of(self, labels: Int[np.ndarray, "*shape"]) -> Int[np.ndarray, "*shape"]:
        """The task in which each of some classes is shown, counted from 0.

        Args:
            labels: classes, in an array of any shape.
        """
        return np.asarray(labels // (self.images.classes // self.tasks))

    @functools.cached_property
    def stream(self) -> Stream | None:
        """What to give as `Task.stream`: None for a set that is held in memory."""
        size = int(np.prod(self.images.train.shape))
        if not self.always_stream and size * len(self.images.train) <= _RESIDENT_BYTES:
            return None
        steps = int(np.clip(_BLOCK_BYTES // (size * self.batch_size), 1, _MOST_BLOCK_STEPS))
        return Stream(steps, functools.partial(self._block, steps))

    @property
    def data(self) -> dict[str, np.ndarray]:
        """What to give as `Task.data`: a dict, to which you may add entries of your own."""
        if self.stream:
            shape = (self.stream.steps, self.batch_size, *self.images.train.shape)
            return {"block": np.zeros(shape, np.uint8)}
        return {"pixels": _all_pixels(self.images.train), "rows": self._rows.astype(np.int32)}

    def batch(self, context: Context) -> UInt8[Array, "batch height width channel"]:
        """This step's pixels, as uint8 [batch, height, width, channel].

        Args:
            context: the one that the task's `step` is given.
        """
        if self.stream:
            return jnp.asarray(context.data["block"][context.step % self.stream.steps])
        task = jnp.minimum(context.step // max(self.task_steps, 1), self.tasks - 1)
        key, step = (
            jax.random.fold_in(context.data_key, task),
            context.step - task * self.task_steps,
        )
        chosen = reshuffled_minibatch(key, step, self._rows.shape[1], self.batch_size)
        return jnp.asarray(context.data["pixels"][context.data["rows"][task, chosen]])

    @functools.cached_property
    def _rows(self) -> Int[np.ndarray, "task image"]:
        """Each task's images, cut to the number that the smallest has."""
        labels = self.images.train.labels
        if self.tasks == 1:
            return np.arange(len(labels))[None]
        own = [np.flatnonzero(self.task_of(labels) == task) for task in range(self.tasks)]
        return np.stack([each[: min(map(len, own))] for each in own])

    @property
    def _epoch_steps(self) -> int:
        return int(self._rows.shape[1] // self.batch_size)

    def _block(self, steps: int, block: int) -> dict[str, np.ndarray]:
        rows = []
        for step in range(block * steps, (block + 1) * steps):
            task = min(step // max(self.task_steps, 1), self.tasks - 1)
            epoch, index = divmod(step - task * self.task_steps, self._epoch_steps)
            order = _order(self.stream_seed, task, epoch, self._rows.shape[1])
            rows.append(self._rows[task, order[index * self.batch_size :][: self.batch_size]])
        pixels = self.images.train.read(np.concatenate(rows))
        return {"block": pixels.reshape(steps, self.batch_size, *pixels.shape[1:])}


@functools.lru_cache(1)
def _all_pixels(images: Images) -> UInt8[np.ndarray, "image height width channel"]:
    """Cached, so that all of a sweep's compile groups share one copy."""
    return images.read()


@functools.lru_cache(2)
def _order(seed: int, task: int, epoch: int, count: int) -> Int[np.ndarray, "image"]:
    return np.random.default_rng([seed, task, epoch]).permutation(count)
