"""`read_images`: the reader is picked from what is found."""

from functools import partial
from pathlib import Path

import numpy as np

from ...data.downloads import download
from ...errors import UsageError, require_choice, require_integer, require_local
from ..names import choose
from ..tables.table import is_named_as_table, table_files
from .archives import read_npz
from .flat import read_image_tables
from .folders import folders_of_splits, read_class_folders
from .published import published_sets
from .sets import MAX_SIDE, Images, ImageSet, MismatchError, Reader, split_for_testing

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
    """A public set of images, by name.

    Args:
        name: "digits", which comes with scikit-learn; or "cifar10", "cifar100" or "stl10", which
            are downloaded once.
    """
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
    require_local("The images' path", path)
    source, label = Path(path).expanduser(), str(label)
    try:
        if source.is_file():
            return _read_file(source, label, name)
        if (sets := _sets_with_their_own_labels(source, side)) and label:
            raise UsageError(
                f"The images in {path} have no column of labels. Leave data.label out."
            )
        # Tables come last, since one often lies beside the pictures that it describes.
        if sets := sets or _tables_and_arrays(source, label):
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


def _sets_with_their_own_labels(folder: Path, side: int | None) -> dict[str, Reader]:
    if sets := published_sets(folder):
        return sets
    for inner in sorted([*folder.glob("[!.]*/"), *folder.glob("[!.]*/raw/")]):
        own, path = published_sets(inner), inner.relative_to(folder).as_posix()
        sets |= {f"{path}/{name}" if len(own) > 1 else path: own[name] for name in own}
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
    in_lower_case = {name.lower(): name for name in tables}
    for name in sorted(tables, key=lambda name: "train" not in name.lower()):
        if name in tables:  # mnist_train.csv takes mnist_test.csv with it
            test = in_lower_case.get(name.lower().replace("train", "test"), "")
            pair = tables.pop(name), tables.pop(test, None)
            sets[name] = partial(read_image_tables, [file for file in pair if file], label)
    return sets
