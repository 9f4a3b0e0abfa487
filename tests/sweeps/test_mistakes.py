"""A mistake exits with status 2 and a few lines that name its cause, and changes nothing."""

import json
from pathlib import Path

import pytest

import mechinterp as mi

MISTAKES = {
    "--config.model.widht=8": "Did you mean 'model.width'?",
    "--config.learning_rate=1": "Did you mean 'optimizer.learning_rate'?",
    "--sweep.model.attention=0,1": "Did you mean 'model.attention_rate'?",
    "--sedes=3": "Did you mean '--seeds'?",
    "--model.width=8": "--config.KEY",
    "--config.model.width": "needs a value",
    "--config.model.width=wide": "must be a whole number",
    "--config.model.width=8.5": "must be a whole number",
    "--config.task.equals_token=maybe": "true or false",
    "--config.optimizer.learning_rate=nan": "finite",
    "--config.optimizer.learning_rate=-1": "at least 0",
    "--config.optimizer.name=lion": "adamw, adam, sgd",
    "--config.model.attention_rate=1.5": "at most 1",
    "--sweep.model.attention_rate=0,1.5": "at most 1",
    "--sweep.model.attention_rate=": "a list of 1 to",
    "--sweep.train.eval_every=1,2": "the same run",
    "--config.model.width=8 --sweep.model.width=8,16": "both pinned",
    "--config.task.train_fraction=1.0": "leaves no test",
    "--config.task.train_fraction=0.0001": "leaves no training",
    "--config.task.modulus=1": "at least 2",
    "--config.task.modulus=1000003": "at most 10,000",
    "--config.train.steps=0": "at least 1",
    "--config.train.precision=exact": "highest",
    "--config.task.data_seed=-1": "at least 0",
    "--seeds=0": "at least 1",
    "--seeds=5:5": "at least 1",
    "--seeds=-1:2": "at least 0",
    "--seeds=many": "A:B",
    "--seeds=99999999999999999999": "at most 1,000,000",
    "--seeds=900000": "4,500,000 runs",
    "--scale=huge": "quick",
    "--config.model.width=500000": "of memory",
    "--memory-gb=0.0001": "of memory",
    "--runs-per-batch=0": "at least 1",
    "--points=absent.csv": "absent.csv",
    "--out=/proc/nowhere": "Cannot write",
}


@pytest.mark.parametrize(("flags", "cause"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_bad_flag(cli, contents, flags, cause):
    status, printed = cli("run", "clock_pizza/phase", *flags.split())
    assert status == 2
    assert cause in printed
    assert len(printed.splitlines()) <= 4
    assert not contents(".")


def test_a_misspelt_study(cli):
    status, printed = cli("run", "clock_pizza/phases")
    assert status == 2
    assert "Did you mean 'clock_pizza/phase'?" in printed


@pytest.mark.parametrize(
    ("file", "out", "cause"),
    [
        ("theirs/thesis.tex", "theirs", "holds other files (thesis.tex)"),
        ("theirs/sweep.json", "theirs", "not one of mechinterp's"),
        ("theirs/file", "theirs/file", "is not a folder"),
        ("theirs/file", "theirs/file/inside", "is not a folder"),
    ],
)
def test_other_peoples_files_are_left_alone(cli, contents, toy, file, out, cause):
    Path("theirs").mkdir()
    Path(file).write_text("{}")
    before = contents(".")
    status, printed = cli("run", toy, "--out", out)
    assert (status, contents(".")) == (2, before)
    assert cause in printed


@pytest.mark.parametrize("command", ["status", "analyze", "plot"])
def test_a_folder_that_is_no_sweep(cli, contents, command):
    status, printed = cli(command, ".")
    assert (status, contents(".")) == (2, {})
    assert "no sweep.json" in printed


def test_a_newer_format_is_refused(cli):
    Path("sweep.json").write_text(json.dumps({"format": 2}))
    assert "Upgrade mechinterp" in cli("status", ".")[1]


def test_an_error_in_a_users_study_names_its_line(cli, contents, toy):
    toy.write_text(toy.read_text().replace("config.seeds = 2", "config.seeds = 1 / 0"))
    status, printed = cli("run", toy)
    assert (status, contents(".")) == (2, {})
    assert "ZeroDivisionError: division by zero (toy.py, line" in printed


def test_python_gets_the_same_error_as_an_exception():
    with pytest.raises(mi.UsageError, match="whole number"):
        mi.run("clock_pizza/phase", config={"model.width": True})


def test_a_builder_cannot_silently_rescale_a_vmapped_setting(toy):
    source = toy.parents[1] / "descent.py"
    source.write_text(source.read_text().replace(": config.task.noise", ": 2 * config.task.noise"))
    with pytest.raises(
        mi.UsageError, match=r"task\.noise = 0\.01, but the task was built with 0\.02"
    ):
        mi.run(toy, sweep={"task.noise": [0, 0.01]})
