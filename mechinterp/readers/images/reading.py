"""`read_images`: the reader is picked from what is found."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ...data.downloads import download
from ...errors import UsageError, require_choice, require_integer
from ..names import choose
from ..tables.table import is_named_as_table, table_files
from .archives import read_cifar_5m, read_npz
from .binary import read_cifar_binary, read_idx, read_stl10
from .flat import read_image_tables
from .folders import folders_of_splits, read_class_folders
from .pickled import read_cifar_python
from .sets import MAX_SIDE, Images, ImageSet, MismatchError, published, split_for_testing

Reader = Callable[[], ImageSet]

PUBLIC = {
    "cifar10": (
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    ),
    "cifar100": (
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        "md5:03b5dce01913d631647c71ecec9e9cb8",
    ),
    "stl10": (
        "https://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz",
        "md5:91f7769df0f17e558f3565bffb0c7dfb",
    ),
}


def public_images(name: str) -> ImageSet:
    """One of "digits", from scikit-learn, and "cifar10", "cifar100" and "stl10", downloaded."""
    require_choice("A public set of images", name, ("digits", *PUBLIC))
    if name in PUBLIC:
        return read_images(download(*PUBLIC[name], f"{name}.tar.gz"))
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.rint(digits.images * 255 / 16).astype(np.uint8)[..., None]
    return split_for_testing("digits", Images([pixels], digits.target))


def read_images(
    path: str | Path, *, side: int | None = None, label: str = "", name: str = ""
) -> ImageSet:
    """Read an .npz file, a table, or a folder of CIFAR, STL-10, CIFAR-5m, IDX files or classes.

    Args:
        path: the file or the folder.
        side: the size at which a folder's pictures are read. By default a typical one's, up to 256.
        label: a table's column of labels, by name or position, or their array in an .npz file.
        name: which set, if the file or the folder has several.
    """
    if side is not None:
        require_integer("The side of an image", side, 4, MAX_SIDE)
    place, label = Path(path).expanduser(), str(label)
    try:
        if place.is_file():
            return _read_file(place, label, name)
        if sets := _sets_in(place, side, label):
            return sets[choose(name, sets, f"image set in {path}", "data.set")]()
    except MismatchError as error:
        raise UsageError(f"Cannot use {path}: {error}.") from error
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    raise UsageError(
        f"{path} has no files of CIFAR, STL-10, CIFAR-5m or IDX, no folders of pictures, and no "
        ".npz file or table."
    )


def _read_file(file: Path, label: str, name: str) -> ImageSet:
    if file.suffix.lower() == ".npz":
        return read_npz(file, label, name)
    if not is_named_as_table(file) and file.suffix.lower() not in (".txt", ".data"):
        raise UsageError(f"{file} is no .npz file or table. Name the folder of a set, unpacked.")
    if name:
        raise UsageError(f"{file} is one set, so data.set has no meaning for it. Leave it out.")
    return read_image_tables([file], label)


def _sets_in(folder: Path, side: int | None, label: str) -> dict[str, Reader]:
    """By name. Tables come last, since one often lies beside the pictures that it describes."""
    sets = _sets_with_their_own_labels(folder, side)
    if sets and label:
        raise UsageError(f"The images in {folder} have no column of labels. Leave data.label out.")
    return sets or _tables_and_arrays(folder, label)


def _sets_with_their_own_labels(folder: Path, side: int | None) -> dict[str, Reader]:
    if sets := _published_sets(folder):
        return sets
    for inner in sorted([*folder.glob("[!.]*/"), *folder.glob("[!.]*/raw/")]):
        own, place = _published_sets(inner), inner.relative_to(folder).as_posix()
        sets |= {f"{place}/{name}" if len(own) > 1 else place: own[name] for name in own}
    if sets:
        return sets
    if len(inner_sets := folders_of_splits(folder)) > 1:
        return {each.name: partial(read_images, each, side=side) for each in inner_sets}
    if pictures := read_class_folders(folder, side):
        return {folder.name: lambda: pictures}
    return {}


def _tables_and_arrays(folder: Path, label: str) -> dict[str, Reader]:
    sets: dict[str, Reader] = {
        file.name: partial(read_npz, file, label) for file in sorted(folder.glob("[!.]*.npz"))
    }
    tables = {file.name: file for file in table_files(folder)}
    for name in sorted(tables, key=lambda name: "train" not in name):
        if name in tables:  # mnist_train.csv takes mnist_test.csv with it
            pair = tables.pop(name), tables.pop(name.replace("train", "test"), None)
            sets[name] = partial(read_image_tables, [file for file in pair if file], label)
    return sets


def _published_sets(folder: Path) -> dict[str, Reader]:
    """The same set in two formats counts once."""
    sets: dict[str, Reader] = {}
    for suffix in (".bin", ""):
        if any(file.is_file() for file in folder.glob(f"data_batch_[1-9]{suffix}")):
            sets.setdefault("CIFAR-10", partial(_cifar_10, folder, suffix))
        if (folder / f"train{suffix}").is_file():
            sets.setdefault("CIFAR-100", partial(_cifar_100, folder, suffix))
    if (folder / "train_X.bin").exists():
        sets["STL-10"] = partial(read_stl10, folder)
    if len(parts := sorted(folder.glob("*part[0-9].npz"))) > 1:
        sets["CIFAR-5m"] = partial(read_cifar_5m, parts)
    for file in sorted(folder.glob("*train-images*ubyte*")):  # EMNIST has six in one folder
        prefix = file.name.partition("train-images")[0]
        if file.is_file() and not prefix.startswith("."):
            sets[prefix.strip("-_") or "IDX"] = partial(_idx_set, folder, prefix)
    return sets


def _cifar_10(folder: Path, suffix: str) -> ImageSet:
    read = read_cifar_binary if suffix else read_cifar_python
    count = len(list(folder.glob(f"data_batch_[1-9]{suffix}")))
    files = [folder / f"data_batch_{n}{suffix}" for n in range(1, count + 1)]
    train, test = read(files, 10), read([folder / f"test_batch{suffix}"], 10)
    if suffix and len({file.stat().st_size for file in files}) > 1:
        shortest = min(files, key=lambda file: file.stat().st_size)
        raise UsageError(f"{shortest} is truncated: it is shorter than the other batches.")
    return published("CIFAR-10", len(train) >= 50_000, train, test)


def _cifar_100(folder: Path, suffix: str) -> ImageSet:
    read = read_cifar_binary if suffix else read_cifar_python
    train, test = (read([folder / f"{name}{suffix}"], 100) for name in ("train", "test"))
    return published("CIFAR-100", len(train) >= 50_000, train, test)


def _idx_set(folder: Path, prefix: str) -> ImageSet:
    test = _idx_split(folder, f"{prefix}t10k", f"{prefix}test")
    return ImageSet("set of IDX files", _idx_split(folder, f"{prefix}train"), test)


def _idx_split(folder: Path, *names: str) -> Images:
    def find(what: str) -> Path:
        files = (file for name in names for file in sorted(folder.glob(f"{name}-{what}*ubyte*")))
        if file := next((file for file in files if file.is_file()), None):
            return file
        raise UsageError(f"{folder} has no file like {names[0]}-{what}-idx-ubyte.")

    return read_idx(find("images"), find("labels"))
