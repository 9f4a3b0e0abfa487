"""What the command leaves to the interpreter's exit."""

import subprocess
import sys
from pathlib import Path

STUDY = """
from ml_collections import ConfigDict

import mechinterp as mi

class Log:  # a class is in a cycle, so only a collection closes its file
    file = open("own.log", "w")

def noted(run):
    return Log.file.write("measured")

STUDY = mi.Study(measures=[mi.Measure(noted, version=1)])

def get_config(scale):
    return ConfigDict({"seeds": 1})
"""


def test_a_file_that_a_study_leaves_open_is_flushed():
    Path("study.py").write_text(STUDY)
    subprocess.run([sys.executable, "-m", "mechinterp", "run", "study.py"], check=True)
    assert Path("own.log").read_text() == "measured"
