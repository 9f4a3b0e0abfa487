"""NumPy's .npz: one file with both splits, or the six parts of CIFAR-5m."""

import math
import struct
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import UsageError
from ...machine import format_bytes, host_memory
from .sets import Images, ImageSet, checked_labels, checked_pixels, split_for_testing

_NAMES = {
    split: [
        form.format(word).split()
        for word in words
        for form in ("x_{0} y_{0}", "{0}_x {0}_y", "{0}_images {0}_labels")
    ]
    for split, words in (("train", ["train"]), ("test", ["test", "val"]))
}
_NAMES["train"] += [["x", "y"], ["images", "labels"]]
_CIFAR_5M_TEST_IMAGES = 10_000
_MOST_BYTES_VERIFIED = 1_000_000_000


def read_npz(file: Path) -> ImageSet:
    train, test = (_images([file], split) for split in _NAMES)
    if train is None:
        raise UsageError(f"{file} needs x_train and y_train, or x and y. It has {_keys(file)}.")
    return ImageSet(".npz file", train, test) if test else split_for_testing(".npz file", train)


def read_cifar_5m(parts: Sequence[Path]) -> ImageSet:
    """The last part gives the test images, and the others the training images."""
    train, test = _images(parts[:-1], "train"), _images(parts[-1:], "train")
    if train is None or test is None:
        raise UsageError(f"Each part in {parts[0].parent} needs X and Y.")
    return ImageSet(
        "part of " * (len(parts) < 6) + "CIFAR-5m", train, test.subset(slice(_CIFAR_5M_TEST_IMAGES))
    )


def _keys(file: Path) -> list[str]:
    try:
        with zipfile.ZipFile(file) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    except zipfile.BadZipFile as error:
        raise UsageError(f"{file} is truncated, or is not an .npz file.") from error


def _images(files: Sequence[Path], split: str) -> Images | None:
    parts, labels = list[np.ndarray](), []
    for file in files:
        keys = {key.lower(): key for key in _keys(file)}
        pair = next((pair for pair in _NAMES[split] if pair[0] in keys), None)
        if pair is None:
            return None
        if pair[1] not in keys:
            raise UsageError(f"{file} has {keys[pair[0]]}, but no {pair[1]}.")
        x, y = (keys[name] for name in pair)
        parts.append(checked_pixels(_member(file, x), f"{x} in {file}"))
        labels.append(checked_labels(_member(file, y), len(parts[-1]), f"{y} in {file}"))
        if parts[-1].shape[1:] != parts[0].shape[1:]:
            raise UsageError(f"{file} has images of {parts[-1].shape[1:]}, unlike {files[0]}.")
    return Images(parts, np.concatenate(labels))


def _member(file: Path, key: str) -> np.ndarray:
    """A memory map if it is stored as `np.savez` does, without compression."""
    try:
        with (
            zipfile.ZipFile(file) as archive,
            archive.open(entry := archive.getinfo(f"{key}.npy")) as stream,
        ):
            if entry.compress_type != zipfile.ZIP_STORED:
                if entry.file_size > host_memory() // 2:
                    raise ValueError(
                        f"it unpacks to {format_bytes(entry.file_size)}; save it with np.savez"
                    )
                return np.asarray(np.lib.format.read_array(stream, allow_pickle=False))
            is_old = np.lib.format.read_magic(stream) == (1, 0)
            header = (
                np.lib.format.read_array_header_1_0
                if is_old
                else np.lib.format.read_array_header_2_0
            )
            shape, is_fortran, kind = header(stream)
            if (
                kind.hasobject
                or stream.tell() + math.prod(shape) * kind.itemsize != entry.file_size
            ):
                raise ValueError("it is truncated, or holds Python objects")
            start = _offset(file, entry) + stream.tell()
            while entry.file_size <= _MOST_BYTES_VERIFIED and stream.read(1 << 24):
                pass  # zipfile compares the checksum at the end
        return np.memmap(file, kind, "r", start, shape, "F" if is_fortran else "C")
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"Cannot read {key} in {file}: {error}.") from error


def _offset(file: Path, entry: zipfile.ZipInfo) -> int:
    """Of an entry's content, which follows a header of 30 bytes, its name and an extra field."""
    with file.open("rb") as raw:
        raw.seek(entry.header_offset + 26)
        return entry.header_offset + 30 + int(sum(struct.unpack("<HH", raw.read(4))))
