"""The images that a config names, and the samples of them that a run is tested on."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

import mechinterp as mi

_SAMPLE_BYTES = 2_000_000_000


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

    The cache lets all of a sweep's compile groups share one copy.
    """
    rows = np.flatnonzero(images.labels >= 0)
    count = min(count, _SAMPLE_BYTES // int(np.prod(images.shape)))
    if len(rows) > count:
        is_sorted = np.mean(np.diff(images.labels[rows]) == 0) > 0.9
        rows = rows[np.linspace(0, len(rows) - 1, count).astype(int)] if is_sorted else rows[:count]
    return {"pixels": images.read(rows), "labels": images.labels[rows]}
