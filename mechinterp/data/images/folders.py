"""A folder for each class, as ImageNet has. Files are decoded when they are read."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ...errors import UsageError
from .sets import Images, ImageSet, split_for_testing

_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
_LARGEST_DEFAULT_SIDE = 256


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
    """With `train` and `test` or `val` inside, or with the classes themselves. None if neither."""
    inside = {each.name.lower(): each for each in _visible(folder) if each.is_dir()}
    test_folder = next(
        (inside[name] for name in ("val", "valid", "validation", "test") if name in inside), None
    )
    if not (train := _by_class(inside.get("train", folder))):
        return None
    side = side or min(*_opened(next(iter(train.values()))[0]).size, _LARGEST_DEFAULT_SIDE)
    names = sorted(train)

    def images(by_class: dict[str, list[Path]]) -> Images:
        files = [file for own in by_class.values() for file in own]
        labels = [np.full(len(own), names.index(name)) for name, own in by_class.items()]
        return Images([_Files(files, side)], np.concatenate(labels))

    if "train" not in inside or test_folder is None:
        return split_for_testing("folder of classes", images(train))
    if not (test := _by_class(test_folder)) or not test.keys() <= train.keys():
        raise UsageError(f"{test_folder} must hold a folder for each class, named as in train.")
    return ImageSet("folder of classes", images(train), images(test))


def _visible(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not each.name.startswith((".", "__MACOSX")))


def _by_class(folder: Path) -> dict[str, list[Path]]:
    found = {
        each.name: sorted(f for f in each.rglob("[!.]*") if f.suffix.lower() in _SUFFIXES)
        for each in _visible(folder)
        if each.is_dir()
    }
    return {name: files for name, files in found.items() if files}


def _opened(file: Path) -> Image.Image:
    try:
        with Image.open(
            file, formats=["JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM"]
        ) as image:
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I"):  # 16 bits, which a plain conversion would clip
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return upright.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UsageError(f"{file} is truncated or is not an image: {error}.") from error
