"""A folder for each class, as ImageNet has. Files are decoded when they are read."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ...errors import UsageError
from .sets import Images, ImageSet, split_for_testing

_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".gif",
    ".ppm",
    ".pgm",
}
_LARGEST_DEFAULT_SIDE = 256
_CLASSES_SIZED = 15


class _Files:
    """Each is cut to its central square, and resized."""

    def __init__(self, files: Sequence[Path], side: int) -> None:
        self._files, self.shape = files, (len(files), side, side, 3)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        with ThreadPoolExecutor() as pool:
            return np.stack(list(pool.map(self._decoded, rows)))

    def _decoded(self, row: int) -> np.ndarray:
        return np.asarray(ImageOps.fit(_opened(self._files[row]), self.shape[1:3]))


def read_class_folders(folder: Path, side: int | None) -> ImageSet | None:
    """With folders for training and testing inside, or with the classes themselves."""
    train_folder, train = _split(folder, "train") or (None, _by_class(folder))
    testing = train_folder and (_split(folder, "test") or _split(folder, "val"))
    if not train:
        return None
    if len(train) == 1:  # a wrapper, as an archive unpacks
        only = folder / next(iter(train))
        if not (inner := read_class_folders(only, side)):
            raise UsageError(f"{only} is the only class. Each class needs a folder of its own.")
        return inner
    sides = [min(_opened(own[0]).size) for own in list(train.values())[:_CLASSES_SIZED]]
    side, names = side or int(np.clip(np.median(sides), 4, _LARGEST_DEFAULT_SIDE)), sorted(train)
    kind = f"folder of the classes {', '.join(names[:5])}{' and others' * (len(names) > 5)}"

    def images(by_class: dict[str, list[Path]]) -> Images:
        files = [file for own in by_class.values() for file in own]
        labels = [np.full(len(own), names.index(name)) for name, own in by_class.items()]
        return Images([_Files(files, side)], np.concatenate(labels))

    if not testing:
        return split_for_testing(kind, images(train))
    test_folder, test = testing
    if not test.keys() <= train.keys():
        raise UsageError(f"{test_folder} has classes that {train_folder} lacks.")
    return ImageSet(f"{kind}, tested on {test_folder.name}", images(train), images(test))


def _split(folder: Path, word: str) -> tuple[Path, dict[str, list[Path]]] | None:
    """A folder that is named so and holds classes, unlike a class of trains or unlabelled tests."""
    for each in _visible(folder):
        if word in each.name.lower() and each.is_dir():
            is_doubled = _visible(each) == [each / each.name]
            inner = each / each.name if is_doubled else each
            if len(classes := _by_class(inner)) > 1:
                return inner, classes
    return None


def _visible(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not each.name.startswith((".", "__MACOSX")))


def _by_class(folder: Path) -> dict[str, list[Path]]:
    found = {each.name: _pictures(each) for each in _visible(folder) if each.is_dir()}
    return {name: files for name, files in found.items() if files}


def _pictures(place: Path) -> list[Path]:
    if place.suffix.lower() in _SUFFIXES:
        return [place]
    return [file for each in _visible(place) for file in _pictures(each)] if place.is_dir() else []


def _opened(file: Path) -> Image.Image:
    try:
        with Image.open(
            file, formats=["JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM"]
        ) as image:
            upright = ImageOps.exif_transpose(image)
            if upright.mode[0] in "IF":  # more than 8 bits, which a plain conversion would clip
                values = np.asarray(upright, float)
                full = next((top for top in (1, 255, 4095) if values.max() <= top), 65535)
                upright = Image.fromarray(np.clip(values * 255 / full, 0, 255).astype(np.uint8))
            white = Image.new("RGBA", upright.size, "white")
            return Image.alpha_composite(white, upright.convert("RGBA")).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UsageError(f"{file} is truncated or is not an image: {error}.") from error
