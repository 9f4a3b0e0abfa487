"""The package, installed outside the checkout, runs the main job."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

CHECKOUT = Path(__file__).parents[2]
pytestmark = pytest.mark.system


def call(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


@pytest.fixture
def source(tmp_path):
    """A copy to build from, since a build leaves files behind."""
    copy = tmp_path / "source"
    for name in ("mechinterp", "experiments"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, copy)
    return copy


def install(requirement, folder):
    """A new environment that borrows our dependencies, but not our editable install."""
    call(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    python = folder / "env/bin/python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    call(*pip, "install", "--no-deps", requirement, cwd=folder)
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    found = call(python, "-c", "import mechinterp.experiments as e; print(e.__file__)", cwd=folder)
    assert Path(found).is_relative_to(packages)
    assert not (packages / "experiments").exists()
    return folder / "env/bin/mechinterp"


def test_from_a_wheel_the_main_job_shows_the_transition_and_a_new_study_passes(
    source, tmp_path, monkeypatch
):
    call(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=source)
    (wheel,) = tmp_path.glob("*.whl")
    command = install(wheel, tmp_path)
    with monkeypatch.context() as patch:
        patch.delenv("XLA_FLAGS")
        patch.delenv("JAX_DISABLE_MOST_OPTIMIZATIONS", raising=False)
        call(command, "run", "clock_pizza/phase", "--seeds=2", cwd=tmp_path)

    (folder,) = tmp_path.glob("runs/*")
    table = pd.read_csv(folder / "runs.csv")
    assert list(table["status"]) == ["done"] * 10
    assert table["test_accuracy"].min() > 0.95
    means = table.groupby("model.attention_rate").mean(numeric_only=True)
    assert means.loc[0, "gradient_symmetricity"] > 0.98
    assert means.loc[1, "gradient_symmetricity"] < 0.7
    assert means.loc[1, "distance_irrelevance"] > means.loc[0, "distance_irrelevance"] + 0.1
    assert len(list(folder.glob("figures/*.png"))) == 9

    call(command, "new", "mine", cwd=tmp_path)
    assert "4 passed" in call(command.with_name("python"), "-m", "pytest", cwd=tmp_path / "mine")


def test_a_small_job_from_a_git_url_records_its_commit(source, tmp_path):
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        call(*git, *step, cwd=source)
    command = install(f"git+{source.as_uri()}", tmp_path)
    small = ("--config.task.modulus=6", "--config.model.width=8", "--config.train.steps=5")
    pinned = ("--config.model.attention_rate=1", "--seeds=1")
    call(command, "run", "clock_pizza/phase", "--out=out", *small, *pinned, cwd=tmp_path)
    assert list(pd.read_csv(tmp_path / "out/runs.csv")["status"]) == ["done"]
    commit = json.loads((tmp_path / "out/sweep.json").read_text())["commit"]
    assert commit == call("git", "rev-parse", "HEAD", cwd=source)
