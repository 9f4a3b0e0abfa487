"""`read_images`: the reader is picked from what is found."""

from pathlib import Path

import numpy as np

from ...data.downloads import download
from ...errors import UsageError, require_choice, require_integer
from .archives import read_cifar_5m, read_npz
from .binary import read_cifar_binary, read_idx, read_stl10
from .folders import read_class_folders
from .pickled import read_cifar_python
from .sets import MAX_SIDE, Images, ImageSet, MismatchError, split_for_testing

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


def read_images(path: str | Path, *, side: int | None = None) -> ImageSet:
    """Read an .npz file, or a folder of CIFAR, STL-10, CIFAR-5m, IDX files or classes.

    `side` is the size at which a folder's pictures are read. By default it is a typical one's,
    up to 256.
    """
    if side is not None:
        require_integer("The side of an image", side, 4, MAX_SIDE)
    place = Path(path).expanduser()
    try:
        if place.is_file() and place.suffix.lower() == ".npz":
            return read_npz(place)
        if place.is_file():
            raise UsageError(f"{path} is no .npz file. Name the folder of a set, unpacked.")
        if found := _known_set(place):
            return found
        nearby = [
            each for pattern in ("[!.]*/", "[!.]*/raw/") for each in sorted(place.glob(pattern))
        ]
        if len(known := [each for each in nearby if _is_known(each)]) > 1:
            raise UsageError(f"{path} holds several sets. Name one: {', '.join(map(str, known))}.")
        if found := _known_set(known[0]) if known else read_class_folders(place, side):
            return found
    except MismatchError as error:
        raise UsageError(f"Cannot use {path}: {error}.") from error
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    raise UsageError(
        f"{path} has no files of CIFAR, STL-10, CIFAR-5m or IDX, and no folders of pictures. "
        "An .npz file must be named itself."
    )


def _is_known(folder: Path) -> bool:
    signs = (
        "data_batch_[1-9]*",
        "train.bin",
        "train",
        "train_X.bin",
        "*part0.npz",
        "*train-images*ubyte*",
    )
    return any(file.is_file() for sign in signs for file in folder.glob(sign))


def _known_set(folder: Path) -> ImageSet | None:
    """A set with fewer images than the published one is called a part of it."""
    for suffix, read in ((".bin", read_cifar_binary), ("", read_cifar_python)):
        if batches := sorted(folder.glob(f"data_batch_[1-9]{suffix}")):
            files = [folder / f"data_batch_{n}{suffix}" for n in range(1, len(batches) + 1)]
            train, test = read(files, 10), read([folder / f"test_batch{suffix}"], 10)
            if suffix and len({file.stat().st_size for file in files}) > 1:
                shortest = min(files, key=lambda file: file.stat().st_size)
                raise UsageError(f"{shortest} is truncated: it is shorter than the other batches.")
            return ImageSet("part of " * (len(train) < 50_000) + "CIFAR-10", train, test)
        if (folder / f"train{suffix}").is_file():
            train, test = (read([folder / f"{name}{suffix}"], 100) for name in ("train", "test"))
            return ImageSet("part of " * (len(train) < 50_000) + "CIFAR-100", train, test)
    if (folder / "train_X.bin").exists():
        return read_stl10(folder)
    if len(parts := sorted(folder.glob("*part[0-9].npz"))) > 1:
        return read_cifar_5m(parts)
    if any(folder.glob("*train-images*ubyte*")):
        return ImageSet(
            "set of IDX files", _idx_split(folder, "train"), _idx_split(folder, "t10k", "test")
        )
    return None


def _idx_split(folder: Path, *names: str) -> Images:
    def find(what: str) -> Path:
        files = (file for name in names for file in sorted(folder.glob(f"*{name}-{what}*ubyte*")))
        if file := next((file for file in files if file.is_file() and file.name[0] != "."), None):
            return file
        raise UsageError(f"{folder} has no file like {names[0]}-{what}-idx-ubyte.")

    return read_idx(find("images"), find("labels"))
