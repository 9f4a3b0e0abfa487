"""In a fork, `mechinterp new experiments/NAME` is all that a paper needs."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PAPER = "added_by_a_test"  # a real fork has papers of its own
COPIED = ("mechinterp", "experiments", "tools", "tests", "docs", "figures")
LISTING_PAPERS = ("surface", "structure", "gallery", "built_in_studies", "docs")
pytestmark = pytest.mark.system


@pytest.fixture
def python(tmp_path, monkeypatch):
    """Enter a copy of the checkout that is installed as editable, with our dependencies."""
    for name in COPIED:
        shutil.copytree(CHECKOUT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.pyc.*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    python = tmp_path / ".venv/bin/python"
    call(sys.executable, "-m", "venv", "--without-pip", ".venv")
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--editable", ".")
    (packages,) = tmp_path.glob(".venv/lib/*/site-packages")
    ours = [folder for folder in sys.path if folder.endswith("-packages")]
    (packages / "borrowed.pth").write_text("\n".join(ours))
    return python


def call(*command, status=0):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_a_new_paper_runs_is_guarded_and_passes_every_check(python):
    command, paper = python.with_name("mechinterp"), Path("experiments", PAPER)
    assert f"mechinterp run {PAPER}/parity" in call(command, "new", paper)
    assert re.search(rf"{PAPER}/parity +Sparse parity", call(command, "list"))

    commands = re.search(r"```sh\n(.*?)```", (paper / "README.md").read_text(), re.DOTALL)[1]
    run, _, plot = (shlex.split(line)[1:] for line in commands.splitlines())
    assert re.search(r"“The first layer's weight.*” holds", call(command, *run))
    call(command, *plot)

    call(sys.executable, "-m", "ruff", "check", paper)
    call(sys.executable, "-m", "ruff", "format", "--check", paper)
    call(sys.executable, CHECKOUT / ".ci/lint_imports.py", Path.cwd())
    call(python, "-m", "tools.reference_page")
    call(python, "-m", "tools.gallery", "double_descent/polynomial")
    for page in ("docs/reference.md", "docs/results.md"):
        assert Path(page).read_text() == (CHECKOUT / page).read_text()
    affected = f"{PAPER} or test_surface or test_structure or is_exported or results_page"
    files = [f"tests/project/test_{name}.py" for name in LISTING_PAPERS]
    passed = call(python, "-m", "pytest", "-v", "-m", "not system", "-k", affected, *files, paper)
    assert f"{PAPER}/test_study.py" in passed
    assert f"{PAPER}/parity-paper] PASSED" in passed

    model = paper / "model.py"
    model.write_text(model.read_text().replace("nn.relu", "nn.tanh"))
    assert "the training has changed" in call(command, *run, status=2)


def test_a_paper_is_checked_once_it_is_published_and_cannot_be_withdrawn(python):
    call(python.with_name("mechinterp"), "new", f"experiments/{PAPER}")
    Path("experiments/phinets/published.toml").rename(f"experiments/{PAPER}/published.toml")
    files = ("tests/project/test_surface.py", "tests/project/test_gallery.py")
    failed = call(python, "-m", "pytest", "-k", f"pinned or {PAPER}", *files, status=1)
    assert "Programs rely on these" in failed
    assert "2 failed" in failed
