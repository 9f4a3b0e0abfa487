"""NumPy's .npz: one file with both splits, or the six parts of CIFAR-5m."""

import math
import struct
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import UsageError
from ...machine import format_bytes, host_memory
from ..names import choose, find_name
from ..tables.table import Table
from .flat import from_tables
from .sets import Images, ImageSet, checked_labels, checked_pixels, published, split_for_testing

_NAMES = {
    split: [
        form.format(word).split()
        for word in words
        for form in ("x_{0} y_{0}", "{0}_x {0}_y", "{0}_images {0}_labels")
    ]
    for split, words in (("train", ["train"]), ("test", ["test", "val"]))
}
_NAMES["train"] += [["x", "y"], ["images", "labels"], ["data", "target"]]
_CIFAR_5M_TEST_IMAGES = 10_000
_MOST_BYTES_VERIFIED = 1_000_000_000


def read_npz(file: Path, label: str = "", name: str = "") -> ImageSet:
    keys = _keys(file)
    prefixes = _prefixes(keys)
    if not prefixes and len(keys) == 1:
        _require_memory([(file, keys[0])])
        if (rows := _member(file, keys[0])).ndim == 2 and rows.dtype.kind in "iuf":
            frame = pd.DataFrame(rows, copy=False).rename(columns=str)
            table = Table(frame, dict.fromkeys(frame.columns, "number"), "")
            return from_tables([table], [str(file)], label)
    if not prefixes:
        raise UsageError(f"{file} needs x_train and y_train, or x and y. It has {keys}.")
    chosen = "" if "" in prefixes and not name else choose(name, prefixes, "image set", "data.set")
    train = _images([file], "train", prefixes[chosen], label)
    if train is None:
        raise UsageError(f"{file} has no training images.")
    test = _images([file], "test", prefixes[chosen], label.replace("train", "test"))
    return ImageSet(".npz file", train, test) if test else split_for_testing(".npz file", train)


def read_cifar_5m(parts: Sequence[Path]) -> ImageSet:
    """The last part gives the test images, and the others the training images."""
    train, test = _images(parts[:-1], "train"), _images(parts[-1:], "train")
    if train is None or test is None:
        raise UsageError(f"Each part in {parts[0].parent} needs X and Y.")
    return published("CIFAR-5m", len(parts) >= 6, train, test.subset(slice(_CIFAR_5M_TEST_IMAGES)))


def _prefixes(keys: Sequence[str]) -> dict[str, str]:
    """The sets in a file, by name: `mnist_x` and `mnist_y` are the set "mnist"."""
    found = {
        key.removesuffix(images)
        for key in map(str.lower, keys)
        for images, _ in _NAMES["train"]
        if key == images or key.endswith(f"_{images}")
    }
    sets = (each for each in sorted(found) if not each.endswith(("train_", "test_", "val_")))
    return {prefix.removesuffix("_"): prefix for prefix in sets}


def _keys(file: Path) -> list[str]:
    try:
        with zipfile.ZipFile(file) as archive:
            return [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
    except zipfile.BadZipFile as error:
        raise UsageError(f"{file} is truncated, or is not an .npz file.") from error


def _images(files: Sequence[Path], split: str, prefix: str = "", label: str = "") -> Images | None:
    arrays = []
    for file in files:
        keys = {key.lower(): key for key in _keys(file)}
        pairs = ((prefix + x, prefix + y) for x, y in _NAMES[split] if prefix + x in keys)
        if (pair := next(pairs, None)) is None:
            return None
        if not label and pair[1] not in keys:
            raise UsageError(
                f"{file} has {keys[pair[0]]}, but no {pair[1]}. Name the labels with data.label."
            )
        arrays.append((file, keys[pair[0]], find_name(label or pair[1], keys.values(), "array")))
    _require_memory([(file, key) for file, x, y in arrays for key in (x, y)])
    parts, labels = list[np.ndarray](), []
    for file, x, y in arrays:
        parts.append(checked_pixels(_member(file, x), f"{x} in {file}"))
        labels.append(checked_labels(_member(file, y), len(parts[-1]), f"{y} in {file}"))
        if parts[-1].shape[1:] != parts[0].shape[1:]:
            raise UsageError(f"{file} has images of {parts[-1].shape[1:]}, unlike {files[0]}.")
    return Images(parts, np.concatenate(labels))


def _require_memory(arrays: Sequence[tuple[Path, str]]) -> None:
    """Compressed arrays cannot stay on disk."""
    size, limit = 0, host_memory() // 2
    for file, key in arrays:
        with zipfile.ZipFile(file) as archive:
            entry = archive.getinfo(f"{key}.npy")
        size += 0 if entry.compress_type == zipfile.ZIP_STORED else entry.file_size
        if size > limit:
            raise UsageError(
                f"With {key} in {file}, the set unpacks to {format_bytes(size)}, over the limit "
                f"of {format_bytes(limit)}, half of the memory. Save it with np.savez."
            )


def _member(file: Path, key: str) -> np.ndarray:
    """A memory map if it is stored as `np.savez` does, without compression."""
    try:
        with (
            zipfile.ZipFile(file) as archive,
            archive.open(entry := archive.getinfo(f"{key}.npy")) as stream,
        ):
            if entry.compress_type != zipfile.ZIP_STORED:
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
