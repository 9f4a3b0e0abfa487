"""The experiment that `new` writes works as its README says, from outside the checkout."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.slow
def test_the_commands_of_its_readme_work(cli, monkeypatch):
    status, printed = cli("new", "my work")
    assert (status, "cd 'my work'" in printed) == (0, True)
    monkeypatch.chdir("my work")
    first, scaled = re.findall(r"```sh\n(.*?)```", Path("README.md").read_text(), re.DOTALL)
    for line in first.splitlines():
        assert cli(*shlex.split(line)[1:])[0] == 0
    table = pd.read_csv("runs/first/runs.csv")
    assert list(table["status"]) == ["done"] * 72
    assert table["test_accuracy"].median() > 0.95
    assert json.loads(Path("runs/first/claims.json").read_text())[0]["verdict"] == "holds"
    assert "share of weight that ends on" in Path("runs/first/report.html").read_text()
    assert cli(*shlex.split(scaled.splitlines()[0], comments=True)[1:], "--dry-run")[0] == 0


@pytest.mark.parametrize("target", ["notes.txt", ".", "notes.txt/inside"])
def test_nothing_is_overwritten(cli, contents, target):
    Path("notes.txt").write_text("mine")
    before = contents(".")
    assert (cli("new", target)[0], contents(".")) == (2, before)


@pytest.mark.parametrize("name", ["my-paper", "Mine", "2026", "lambda"])
def test_a_paper_needs_the_name_of_a_package(cli, monkeypatch, name):
    monkeypatch.setattr("mechinterp.cli.scaffold.papers_folder", lambda: Path("experiments"))
    status, printed = cli("new", f"experiments/{name}")
    assert (status, "as in my_paper" in printed, Path("experiments").exists()) == (2, True, False)


def test_a_paper_needs_its_checkout_to_be_the_installed_one(cli):
    Path("experiments").mkdir()
    Path("experiments/keys.toml").touch()
    status, printed = cli("new", "experiments/mine")
    assert (status, "--editable" in printed, Path("experiments/mine").exists()) == (2, True, False)
