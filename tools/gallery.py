"""Redraw figures/ and docs/results.md from the committed tables, or run every study again."""

import argparse
import json
import shlex
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.cluster import KMeans

from mechinterp.cli.main import main as mechinterp
from mechinterp.sweeps.origins.digests import content_digest

from . import cifar_subset, results_page, scoreboard

CHECKOUT = Path(__file__).parents[1]
_COLOURS = 96
_LARGEST_CSV = 500_000  # bytes


def exports(gallery: Path) -> dict[str, Path]:
    folders = sorted(file.parent for file in gallery.glob("*/*/sweep.json"))
    return {folder.relative_to(gallery).as_posix(): folder for folder in folders}


def redraw(folder: Path) -> None:
    """The gallery keeps small files alone. `mechinterp plot` makes the others again."""
    _call("plot", str(folder))
    derived = (*folder.glob("figures/*.pdf"), folder / "outputs.json")  # its checksums will not fit
    for file in (*derived, folder / "report.html", folder / ".lock"):
        file.unlink(missing_ok=True)
    if (folder / "runs.csv").stat().st_size > _LARGEST_CSV:
        (folder / "runs.csv").unlink()
    for file in folder.glob("figures/*.png"):
        _reduce_colours(file)
    scoreboard.write_corrected(folder)


def commands(folder: Path, data: Path | None) -> list[list[str]]:
    """Those that made an export, with each input found under `data` by its name and content."""
    sweep = json.loads((folder / "sweep.json").read_text())
    paths = {}
    for name, digest in sweep["inputs"].items():
        named = list(data.rglob(name)) if data else []
        found = [path for path in named if content_digest(path) == digest]
        if named and not found and name == cifar_subset.NAME:
            print(f"{named[0]} is not the very file that we used, so results will differ a little.")
            found = named
        if not found:
            sys.exit(
                f"{sweep['study']} was run on {name!r}, and no copy of that is under DATA. "
                "docs/credits.md has the sources. ONLY selects other studies."
            )
        paths[name] = found[0]

    def with_path(word: str) -> str:
        flag, _, value = word.partition("=")
        return f"{flag}={paths[value]}" if flag.endswith(".path") and value in paths else word

    lines = [each["command"] for each in (sweep, *sweep["extensions"])]
    return [list(map(with_path, shlex.split(line)[1:])) for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.gallery", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help="papers or exports; default: all")
    parser.add_argument("--from-nothing", action="store_true", help="train into runs/gallery first")
    parser.add_argument("--data", metavar="DIR", help="holds the data that is not ours to commit")
    options = parser.parse_args()
    chosen = {
        name: folder
        for name, folder in exports(CHECKOUT / "figures").items()
        if not options.only or {name, folder.parent.name} & set(options.only)
    }
    if unknown := set(options.only) - {*chosen, *(each.parent.name for each in chosen.values())}:
        parser.error(f"figures/ has no {', '.join(sorted(unknown))}.")
    data = Path(options.data).expanduser() if options.data else None
    work = {name: commands(each, data) for name, each in chosen.items() if options.from_nothing}
    for number, (name, folder) in enumerate(chosen.items(), 1):
        print(f"\n=== {number} of {len(chosen)}: {name}", flush=True)
        if options.from_nothing:
            out = str(CHECKOUT / "runs" / "gallery" / name)
            for words in work[name]:
                _call(*words, f"--out={out}")
            _call("export", out, str(folder))
        redraw(folder)
    for file, text in results_page.pages(CHECKOUT).items():
        file.write_text(text, "utf-8")
    print("\nThe gallery keeps no report.html. `mechinterp report FOLDER --out=FILE` makes one.")


def _call(*words: str) -> None:
    if status := mechinterp(words):
        sys.exit(status)


def _reduce_colours(file: Path) -> None:
    """Each cluster of colours becomes its commonest member, so flat areas keep theirs exactly."""
    pixels = np.asarray(Image.open(file).convert("RGB"), np.int32)
    codes, indices, counts = np.unique(
        pixels @ [1 << 16, 1 << 8, 1], return_inverse=True, return_counts=True
    )
    colours = (codes[:, None] >> [16, 8, 0]) & 255
    clusters = KMeans(min(_COLOURS, len(codes)), random_state=0)
    labels = clusters.fit_predict(colours, sample_weight=np.sqrt(counts))
    palette = [colours[np.argmax(counts * (labels == k))] for k in range(labels.max() + 1)]
    image = Image.fromarray(labels[indices].reshape(pixels.shape[:2]).astype(np.uint8))
    image.putpalette(np.ravel(palette).tolist())
    image.save(file, optimize=True)


if __name__ == "__main__":
    main()
