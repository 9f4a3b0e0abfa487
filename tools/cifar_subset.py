"""Remake the PhiNets studies' images from the public CIFAR-10.

They are the first 1,000 training and 200 test images of each class, through JPEG at quality 75.
"""

import argparse
import io
from pathlib import Path

import numpy as np
from PIL import Image

import mechinterp as mi

NAME = "cifar10_jpeg_10k_2k.npz"
PER_CLASS = {"train": 1_000, "test": 200}


def subset(pixels: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.concatenate([np.flatnonzero(labels == each)[:count] for each in np.unique(labels)])
    rows = np.random.default_rng(0).permutation(rows)
    return np.array([through_jpeg(each) for each in pixels[rows]]), labels[rows].astype(np.uint8)


def through_jpeg(pixels: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=75, subsampling="4:2:0")
    return np.asarray(Image.open(file))


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tools.cifar_subset", description=__doc__)
    parser.add_argument("cifar", type=Path, help="CIFAR-10, in any form that docs/images.md lists")
    parser.add_argument("folder", type=Path, help=f"where to write {NAME}")
    options = parser.parse_args(words)
    if (file := options.folder / NAME).exists():
        parser.error(f"{file} exists already.")
    try:
        images = mi.read_images(options.cifar)
    except mi.UsageError as error:
        parser.error(str(error))
    arrays = {}
    for part, count in PER_CLASS.items():
        own = getattr(images, part)
        if images.classes != 10 or np.bincount(own.labels, minlength=10).min() < count:
            parser.error(f"It takes 10 classes, with {count:,} {part} images of each.")
        every = own.read(np.arange(len(own)))
        arrays[f"x_{part}"], arrays[f"y_{part}"] = subset(every, own.labels, count)
    options.folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(file, **arrays)
    print(f"Wrote {file}.")


if __name__ == "__main__":
    main()
