import multiprocessing
import shutil
from pathlib import Path

import pytest

from mechinterp.cli.main import main


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture
def toy(tmp_path):
    """The config of a private copy of the toy study, which a test may edit."""
    shutil.copytree(Path(__file__).parent / "toy", tmp_path / "my study")
    return tmp_path / "my study" / "configs" / "toy.py"


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Return its exit status and all that it printed."""

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return call


@pytest.fixture
def contents():
    """Every file and folder under a path, with each file's bytes."""
    return lambda root: {p: p.is_file() and p.read_bytes() for p in Path(root).rglob("*")}


@pytest.fixture
def forked():
    """Call a module's function in a process of its own, whose slow imports are done already."""
    context = multiprocessing.get_context("forkserver")
    ours = ["mechinterp.cli.main", "mechinterp.pipeline", "mechinterp.training.supervised.task"]
    libraries = ["orbax.checkpoint", "pandas", "matplotlib.figure", "hypothesis", "pytest"]
    context.set_forkserver_preload([*ours, *libraries])
    processes = []

    def start(function, *arguments):
        processes.append(context.Process(target=function, args=arguments))
        processes[-1].start()
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.join()
