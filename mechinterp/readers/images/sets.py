"""What every reader of images gives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Int, UInt8
from numpy.typing import ArrayLike

from ...errors import UsageError

UNLABELED = -1
MAX_SIDE = 1024
_TEST_EVERY = 5
_BLOCK_PIXELS = 10_000_000
SLACK = 0.2  # that resizing can add beyond 0 and 1


class MismatchError(UsageError):
    """Sound files that make no set together. The message does not say where they are."""


class Images:
    """Labelled images of one shape, which are read only when they are asked for.

    Args:
        parts: arrays, memory maps or lists of files, one after another. Each has a `shape` of
            images, height, width and channels, and is indexed with an array of rows.
        labels: each image's class, from 0; or −1 for none.
        rows: which of the parts' images these are. By default all.

    Attributes:
        shape: one image's height, width and channels.
    """

    def __init__(
        self, parts: Sequence[Any], labels: ArrayLike, rows: ArrayLike | None = None
    ) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *(part.shape[0] for part in parts)])
        self._rows = np.arange(self._starts[-1]) if rows is None else np.asarray(rows)
        self.labels: Int[np.ndarray, "image"] = np.asarray(labels, np.int32)
        self.shape: tuple[int, ...] = tuple(parts[0].shape[1:])

    def __len__(self) -> int:
        return len(self._rows)

    def subset(self, rows: ArrayLike | slice) -> "Images":
        """Some of these images, as `Images`. Nothing is read.

        Args:
            rows: indices, a mask or a slice.
        """
        index: Any = rows
        return Images(self._parts, self.labels[index], self._rows[index])

    def read(
        self, rows: ArrayLike | slice = slice(None)
    ) -> UInt8[np.ndarray, "image height width channel"]:
        """The pixels of some images, as uint8 [image, height, width, channel].

        Args:
            rows: indices, a mask or a slice. By default all.
        """
        index: Any = rows
        wanted = self._rows[index]
        pixels = np.empty((len(wanted), *self.shape), np.uint8)
        for part, start, end in zip(self._parts, self._starts, self._starts[1:], strict=False):
            if (inside := (start <= wanted) & (wanted < end)).any():
                pixels[inside] = part[wanted[inside] - start]
        return pixels


@dataclass(frozen=True)
class ImageSet:
    """Training and test images, as `read_images` and `public_images` return them.

    Attributes:
        kind: names the format or the set.
        train: the images to train on. Those that have no label are labelled −1.
        test: the images to test on, of the same shape.
        note: what a user should know of the reading, such as how the test images were chosen.
    """

    kind: str
    train: Images
    test: Images
    note: str = ""

    @property
    def classes(self) -> int:
        """The number of classes: one more than the largest label."""
        return int(max(self.train.labels.max(), self.test.labels.max())) + 1

    def __post_init__(self) -> None:
        if not len(self.train) or not len(self.test):
            raise MismatchError("it has too few images both to train and to test")
        if self.train.shape != self.test.shape:
            raise MismatchError(
                f"its training images are {self.train.shape}, and its test images {self.test.shape}"
            )


Reader = Callable[[], ImageSet]


def split_for_testing(kind: str, images: Images) -> ImageSet:
    """Every fifth image of each class, for a set that has no test images of its own."""
    is_test = np.zeros(len(images), bool)
    for label in np.unique(images.labels):
        is_test[np.flatnonzero(images.labels == label)[_TEST_EVERY - 1 :: _TEST_EVERY]] = True
    note = "Every fifth image of each class is kept for testing."
    return ImageSet(kind, images.subset(~is_test), images.subset(is_test), note)


def noted(images: ImageSet, notes: Sequence[str]) -> ImageSet:
    return replace(images, note=" ".join([*notes, images.note]).strip())


def checked_pixels(array: np.ndarray, name: str) -> np.ndarray:
    """As bytes, by image, height, width and channel. A memory map of bytes stays one."""
    shape = array.shape
    if array.ndim == 2:
        side = math.isqrt(shape[1])
        if side**2 != shape[1]:
            raise UsageError(
                f"{name} has the shape {shape}. A row must be the pixels of a square grey image, "
                "as 784 are of 28 × 28. Remove any other column, such as an id. Save other "
                "images as an .npz of images by height by width."
            )
        array = array.reshape(len(array), side, side)
    array = array[..., None] if array.ndim == 3 else array
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] not in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    if (
        array.ndim != 4
        or array.shape[3] not in (1, 3)
        or not 4 <= min(array.shape[1:3]) <= max(array.shape[1:3]) <= MAX_SIDE
    ):
        raise UsageError(
            f"{name} has the shape {shape}. It must be images by height by width, from 4 to "
            f"{MAX_SIDE} pixels, with one or three channels."
        )
    if not array.size or (array.dtype == np.uint8 and array[:1000].max() > 1):
        return array
    if array.dtype.kind not in "biuf" or not -SLACK <= array.min() <= array.max() < 255.5:
        raise UsageError(f"{name} must hold pixels from 0 to 255, or from 0 to 1.")
    scale = 255.0 if array.max() <= 1 + SLACK else 1.0
    pixels, step = np.empty(array.shape, np.uint8), _BLOCK_PIXELS // array[0].size
    for start in range(0, len(array), step):  # as floats, all of it could be eight times as large
        pixels[start : start + step] = np.rint(np.clip(array[start : start + step] * scale, 0, 255))
    return pixels


def checked_labels(array: ArrayLike, count: int, name: str, classes: int = 100_000) -> np.ndarray:
    labels = np.ravel(array) if np.shape(array)[1:] == (1,) else np.asarray(array)
    if labels.shape != (count,):
        raise UsageError(f"{name} has labels of shape {labels.shape} for {count:,} images.")
    if labels.dtype.kind not in "iuf" or not np.isin(labels, np.arange(classes)).all():
        raise UsageError(
            f"{name} must have labels that are whole numbers from 0 to {classes - 1:,}."
        )
    return labels.astype(np.int32)
