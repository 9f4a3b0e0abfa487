"""However a command is stopped, giving it again ends in the results of an unbroken run."""

import json
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mechinterp as mi
from mechinterp.sweeps import checkpoints

LONG = ["--config.train.steps=600", "--config.train.checkpoint_every=50", "--runs-per-batch=2"]


def assert_same_results(folder, expected):
    assert Path(folder, "runs.csv").read_bytes() == Path(expected, "runs.csv").read_bytes()
    ours, theirs = mi.load(folder), mi.load(expected)
    pd.testing.assert_frame_equal(ours.curves, theirs.curves, check_exact=True)
    assert ours.steps == theirs.steps
    for step in ours.steps:
        np.testing.assert_array_equal(ours.params(step)["w"], theirs.params(step)["w"])


def saved_steps(folder):
    return sum(
        json.loads(f.read_text())["step"] for f in Path(folder).glob("batches/*/progress.json")
    )


@pytest.fixture
def start(toy):
    """Start the command in a process of its own."""
    processes = []

    def launch(*flags):
        command = [sys.executable, "-m", "mechinterp", "run", toy, "--out=out", *flags]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.communicate()


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_kill_at_any_write(toy, monkeypatch):
    """Copy the folder as a kill would leave it at each write, and resume every copy."""
    moments = []

    def copying(function):
        def wrapper(*arguments):
            moments.append(shutil.copytree("whole", f"killed {len(moments)}"))
            return function(*arguments)

        return wrapper

    settings = {"seeds": [0], "sweep": {"optimizer.learning_rate": [0.1, 0.2, 1000]}}
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying(Path.replace))
        patch.setattr(checkpoints, "keep_only", copying(checkpoints.keep_only))
        mi.run(toy, out="whole", **settings)
    assert len(moments) > 15
    for folder in moments:
        mi.run(toy, out=folder, **settings)
        assert_same_results(folder, "whole")
        assert not list(Path(folder).rglob("*tmp*"))


def test_real_kills_at_random_moments(cli, toy, start):
    cli("run", toy, "--out=whole", *LONG)
    generator = random.Random(0)
    for target in (100, 500, 900):
        process = start(*LONG)
        wait_until(lambda: saved_steps("out") >= target, process)  # noqa: B023
        time.sleep(generator.uniform(0, 0.1))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        assert "Nothing is running" in cli("status", "out")[1]
    assert cli("run", toy, "--out=out", *LONG)[0] == 0
    assert_same_results("out", "whole")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_between_checkpoints_and_exits(cli, start, number, status):
    process = start("--config.train.steps=2000000000", "--config.train.checkpoint_every=2000000000")
    wait_until(lambda: saved_steps("out") == 5, process)  # the snapshot
    assert "4 running" in cli("status", "out")[1]
    process.send_signal(number)
    assert process.wait(timeout=120) == status
    assert "Traceback" not in process.stderr.read()
    (progress,) = (json.loads(f.read_text()) for f in Path("out").glob("batches/*/progress.json"))
    assert progress["checkpoints"] == [progress["step"]]
    assert progress["step"] > 5
    assert set(pd.read_csv("out/runs.csv")["status"]) == {"pending"}


def test_ctrl_c_in_python_resumes_to_the_same_results(toy, monkeypatch):
    mi.run(toy, out="whole", runs_per_batch=3)
    save = checkpoints.save

    def save_then_interrupt(batch, step, state):
        save(batch, step, state)
        if step == 5:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save", save_then_interrupt)
        with pytest.raises(KeyboardInterrupt):
            mi.run(toy, out="out", runs_per_batch=3)
    assert 0 < saved_steps("out") < 20
    mi.run(toy, out="out")  # with the stored packing, not a new one
    assert_same_results("out", "whole")
    assert len(list(Path("out/batches").iterdir())) == 2


def test_two_commands_share_one_folder(cli, toy, start):
    cli("run", toy, "--out=whole", *LONG)
    assert [process.wait(timeout=300) for process in (start(*LONG), start(*LONG))] == [0, 0]
    assert_same_results("out", "whole")
    assert len(list(Path("out/batches").iterdir())) == 2


def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(cli, toy):
    cli("run", toy, "--out=whole", "--config.train.steps=30")
    cli("run", toy, "--out=out")
    for file in Path("out").glob("batches/*/checkpoints/20/**/d/*"):
        file.write_bytes(file.read_bytes()[:10])
    status, printed = cli("run", toy, "--out=out", "--config.train.steps=30")
    assert status == 0
    assert "checkpoints/20 is missing or damaged" in printed
    assert Path("out/runs.csv").read_bytes() == Path("whole/runs.csv").read_bytes()
