import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--help"], "exit status"),
        (["run", "--help"], "--config.KEY"),
        (["list"], "clock_pizza/phase"),
        (["status", str(CHECKOUT / "figures/clock_pizza/phase")], "done"),
    ],
)
def test_quick_commands_answer_without_jax(arguments, expected):
    script = (
        "import atexit, sys; from mechinterp.cli.main import main\n"
        "atexit.register(lambda: print({'jax', 'orbax', 'pandas', 'fsspec'} & set(sys.modules)))\n"
        "sys.exit(main())"
    )
    printed = python(script, *arguments)
    assert expected in printed
    assert printed.endswith("set()\n")


def test_importing_every_public_name_changes_no_global_setting():
    script = (
        "import jax, matplotlib\n"
        "read = lambda: {**jax.config.values, **dict(dict.items(matplotlib.rcParams))}\n"
        "before = read()\n"
        "from mechinterp import *\n"
        "print([key for key, value in before.items() if read()[key] != value])"
    )
    assert python(script) == "[]\n"


@pytest.mark.parametrize(
    ("file", "planted", "contract"),
    [
        ("experiments/other/a.py", "import mechinterp.experiments.clock_pizza.task", "another"),
        ("experiments/other/a.py", "from ..clock_pizza import task", "another"),
        ("mechinterp/training/a.py", "from ..sweeps.store import folder", "one way"),
        ("mechinterp/sweeps/a.py", "from ..experiments.clock_pizza import task", "no paper"),
    ],
)
def test_a_forbidden_import_is_caught(tmp_path, file, planted, contract):
    for name in ("mechinterp", "experiments"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    (tmp_path / "experiments/other").mkdir()
    (tmp_path / "experiments/other/__init__.py").touch()
    (tmp_path / file).write_text(planted)
    command = [sys.executable, CHECKOUT / ".ci/lint_imports.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert f"{contract} BROKEN" in result.stdout


def test_training_begins_without_the_libraries_of_figures_and_claims():
    script = (
        "import sys, mechinterp.pipeline, mechinterp.experiments.clock_pizza.configs.phase\n"
        "slow = {'matplotlib', 'scipy.special', 'sklearn', 'orbax', 'pandas', 'jinja2'}\n"
        "print(slow & set(sys.modules))"
    )
    assert python(script) == "set()\n"
