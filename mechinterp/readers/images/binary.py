"""Formats of plain bytes: CIFAR's and STL-10's records, and MNIST's IDX."""

import gzip
import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import UsageError
from .sets import UNLABELED, Images, ImageSet, checked_labels, checked_pixels

_MAX_UNPACKED_BYTES = 4_000_000_000


def read_cifar_binary(files: Sequence[Path], classes: int) -> Images:
    """A record is a label, in CIFAR-100 a coarse and a fine one, and three planes of 32 × 32."""
    lead, parts, labels = 1 if classes == 10 else 2, [], []
    for file in files:
        records = _records(file, lead + 3072)
        labels.append(checked_labels(records[:, lead - 1], len(records), str(file), classes))
        parts.append(records[:, lead:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
    return Images(parts, np.concatenate(labels))


def read_stl10(folder: Path) -> ImageSet:
    """Planes are column-major, and labels count from 1. Unlabeled images join the training set."""

    def images(*names: str) -> Images:
        parts, labels = [], []
        for name in names:
            planes = _records(folder / f"{name}_X.bin", 3 * 96 * 96).reshape(-1, 3, 96, 96)
            parts.append(planes.transpose(0, 3, 2, 1))
            if name == "unlabeled":
                labels.append(np.full(len(planes), UNLABELED))
            else:
                file = folder / f"{name}_y.bin"
                labels.append(
                    checked_labels(
                        _records(file, 1).astype(int) - 1, len(planes), f"{file}, less 1,", 10
                    )
                )
        return Images(parts, np.concatenate(labels))

    extra = ["unlabeled"] if (folder / "unlabeled_X.bin").exists() else []
    return ImageSet("STL-10", images("train", *extra), images("test"))


def read_idx(images: Path, labels: Path) -> Images:
    pixels = checked_pixels(_idx(images), str(images))
    return Images([pixels], checked_labels(_idx(labels), len(pixels), str(labels)))


def _records(file: Path, size: int) -> np.ndarray:
    count, rest = divmod(file.stat().st_size, size)
    if rest or not count:
        raise UsageError(
            f"{file} is truncated or of another format: its {count * size + rest:,} bytes are not "
            f"a whole number of records of {size:,}."
        )
    return np.memmap(file, np.uint8, "r", shape=(count, size))


def _idx(file: Path) -> np.ndarray:
    with file.open("rb") as raw:
        is_gzip = raw.read(2) == b"\x1f\x8b"
    try:
        with gzip.open(file) if is_gzip else file.open("rb") as stream:
            magic = stream.read(4)
            if len(magic) < 4 or magic[:3] != b"\0\0\x08" or not 1 <= magic[3] <= 4:
                raise UsageError(f"{file} is not an IDX file of bytes.")
            shape = [int.from_bytes(stream.read(4)) for _ in range(magic[3])]
            if math.prod(shape) > _MAX_UNPACKED_BYTES:
                raise UsageError(f"{file} is over the limit of {_MAX_UNPACKED_BYTES // 10**9} GB.")
            content = stream.read(math.prod(shape) + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(f"{file} is truncated or damaged: {error}.") from error
    if len(content) != math.prod(shape) or not content:
        raise UsageError(f"{file} is truncated or too long for its shape, {tuple(shape)}.")
    return np.frombuffer(content, np.uint8).reshape(shape)
