"""Comparisons of folders, and what the tests run in processes of their own."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import mechinterp as mi
from mechinterp import pipeline
from mechinterp.cli.main import main
from mechinterp.sweeps.store import checkpoints
from mechinterp.sweeps.work import execute
from mechinterp.training.trainer import Trainer

STAGES = {
    "training": (Trainer, "_run_chunk"),
    "saving": (checkpoints, "save"),
    "measuring": (execute, "measure_group"),
    "reporting": (pipeline, "write_outputs"),
}


def assert_same_results(folder, expected, tolerance=0):
    ours, theirs = mi.load(folder), mi.load(expected)
    if not tolerance:
        assert Path(folder, "runs.csv").read_bytes() == Path(expected, "runs.csv").read_bytes()
    closeness = {"rtol": tolerance, "atol": tolerance / 10}
    pd.testing.assert_frame_equal(ours.table, theirs.table, **closeness)
    pd.testing.assert_frame_equal(ours.curves, theirs.curves, **closeness)
    assert ours.steps == theirs.steps
    for step in ours.steps:
        for a, b in zip(ours.at(step), theirs.at(step), strict=True):
            trees = (a.params, a.extras), (b.params, b.extras)
            jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, **closeness), *trees)


def progress(folder):
    """Each batch's progress.json, by its name."""
    files = sorted(Path(folder).glob("batches/*/progress.json"))
    return {file.parent.name: json.loads(file.read_text()) for file in files}


def exit_status(process):
    process.join(600)
    return process.exitcode


def command(words, devices=1):
    jax.config.update("jax_num_cpu_devices", devices)
    sys.exit(main(list(map(str, words))))


def command_that_logs_its_saves(words, log):
    save = checkpoints.save

    def logged(batch, step, *rest):
        with Path(log).open("a") as file:
            file.write(f"{batch.name} {step}\n")
        save(batch, step, *rest)

    checkpoints.save = logged
    command(words)


def command_that_is_killed(words, stage, entry, delay):
    """SIGKILL comes `delay` seconds into the `entry`th call of a stage. `killed in` says where."""
    inside, entries = [], []

    def kill():
        Path("killed in").write_text(inside[-1] if inside else "between")
        os.kill(os.getpid(), signal.SIGKILL)

    def watched(name, function):
        def wrapper(*arguments, **options):
            inside.append(name)
            entries.append(name)
            if name == stage and entries.count(name) == entry:
                if not delay:
                    kill()
                threading.Timer(delay, kill).start()
            result = function(*arguments, **options)
            inside.remove(name)
            return result

        return wrapper

    for name, (owner, attribute) in STAGES.items():
        setattr(owner, attribute, watched(name, getattr(owner, attribute)))
    command(words)
