"""Edits to the study in lab/, and damage to a folder."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import mechinterp as mi

ACCURACY = '{"accuracy": mi.accuracy}'
EDITS = {  # the file, what stands there, and what takes its place
    "comment": ("lab.py", "class Net", "# a remark\nclass Net"),
    "docstring": ("lab.py", "def task(config):\n", 'def task(config):\n    """About it."""\n'),
    "figure": ("lab.py", '"o")', '"x")'),
    "claim": ("lab.py", ".mean() < 5", ".mean() < 0"),
    "variable's name": ("lab.py", "labels", "targets"),
    "enum": ("lab.py", "NORM = 2", "NORM = 1"),
    "dataclass default": ("lab.py", "shift: float = 0.0", "shift: float = 1.0"),
    "imported module": ("units.py", "1 * value", "3 * value"),
    "measure": ("lab.py", "[:, 0].mean()", "[:, 1].mean()"),
    "activation": ("lab.py", "nn.tanh", "nn.relu"),
    "weight decay": ("lab.py", "weight_decay=0.1", "weight_decay=0.9"),
    "added metric": ("lab.py", ACCURACY, f'{ACCURACY} | {{"top": lambda y, _: y.max(-1)}}'),
    "removed metric": ("lab.py", ACCURACY, "dict()"),
    "renamed metric": ("lab.py", '"accuracy":', '"right":'),
    "redefined metric": ("lab.py", "mi.accuracy}", "lambda y, _: y.min(-1)}"),
}


def write_lab(folder, *edits):
    """The study with just these edits, of which "data" changes one number. Return its config."""
    shutil.copytree(Path(__file__).parent / "lab", folder, dirs_exist_ok=True)
    for edit in edits:
        if edit == "data":
            inputs = np.load(Path(folder, "x.npy"))
            inputs[3, 1] += 0.5
            np.save(Path(folder, "x.npy"), inputs)
        else:
            name, old, new = EDITS[edit]
            replace_in(Path(folder, name), old, new)
    return Path(folder, "lab.py").absolute()


def replace_in(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def stored_files(folder):
    """All but the locks, the empty markers, and the report, which nothing reads."""
    files = sorted(file for file in Path(folder).rglob("[!.]*") if file.is_file())
    return [file for file in files if file.stat().st_size and file.name != "report.html"]


def flip_bit(file, position):
    content = bytearray(file.read_bytes())
    content[position // 8 % len(content)] ^= 1 << position % 8
    file.write_bytes(content)


def assert_like(folder, fresh, *, but=()):
    """Runs that were packed in other ways differ by rounding."""
    ours, theirs = (
        mi.load(each)
        .table.sort_values("seed", ignore_index=True)
        .drop(columns=list(but), errors="ignore")
        for each in (folder, fresh)
    )
    pd.testing.assert_frame_equal(ours, theirs, check_like=True, rtol=1e-4, atol=1e-6)
