from pathlib import Path

import pytest

import mechinterp as mi
from mechinterp.sweeps.spec.config import coerce_scalar
from mechinterp.sweeps.spec.points_file import read_points

TYPES = {"model.width": int, "task.noise": float}
CLEAN = "model.width,task.noise\n2,0.5\n3,0.25\n"


def read(content):
    Path("points.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    axis = read_points(Path("points.csv"), TYPES, lambda k, v: coerce_scalar(k, v, TYPES[k]))
    return axis.keys, axis.rows


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace(",", "   "),
        "Réglages;;\n\nmodel.width;task.noise;\n2;0,5;\n;;\n3;0,25;\n".encode("cp1252"),
        '" Model.Width ", "TASK.NOISE"\n"2.0", 5e-1\n3 ,.25',
        ",model.width,task.noise\n0,2,0.5\n1,3,0.25\n",
    ],
)
def test_every_ordinary_saving_gives_the_same_points(content):
    assert read(content) == (tuple(TYPES), [(2, 0.5), (3, 0.25)])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("model.width\n", "no points"),
        ("# widths\nmodel.width\n2\n#N/A\n", "line 4"),
        ("model.width,task.noise\n2,\n", "line 2: task.noise must be"),
        ("model.width,task.noise\n2,0,5\n", "line 2: it has a value in a column with no name"),
        ("model.width;task.noise\n2;1,500\n", "ambiguous"),
        ("model.width,model.width\n2,3\n", "twice"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_a_doubtful_file_gets_a_message(content, cause):
    with pytest.raises(mi.UsageError, match=cause):
        read(content)


def test_points_replace_the_studys_sweep_and_may_bring_seeds(toy):
    Path("points.csv").write_text("seed,task.noise\n7,0.5\n9,0.25\n")
    table = mi.run(toy, points="points.csv").table
    assert table[["seed", "task.noise"]].to_numpy().tolist() == [[7, 0.5], [9, 0.25]]
