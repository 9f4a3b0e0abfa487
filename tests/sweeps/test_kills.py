"""Real SIGKILLs, and two commands on one folder. MECHINTERP_KILLS=1000 makes a soak of it."""

import os
import random
import signal
from collections import Counter
from pathlib import Path

import pytest
from sweep_helpers import (
    assert_same_results,
    command_that_is_killed,
    command_that_logs_its_saves,
    exit_status,
    progress,
)

import mechinterp as mi

KILLS = int(os.environ.get("MECHINTERP_KILLS", 25))  # for each study
FLAGS = ["--config.train.steps=60", "--runs-per-batch=2"]


def finished_work(folder):
    """What must never shrink: each batch's last checkpoint and end, and the measured values."""
    batches = progress(folder)
    reached = {name: max(saved["checkpoints"], default=0) for name, saved in batches.items()}
    steps = {(name, step) for name in batches for step in range(reached[name])}
    done = {name for name, saved in batches.items() if saved["finished_at"]}
    return steps | done | set(mi.load(folder)._results.records)


@pytest.mark.system
@pytest.mark.parametrize("name", ["toy.py", "normalized.py"])
def test_kills_at_random_moments_lose_no_finished_work(cli, toy, forked, name):
    study, generator = toy.with_name(name), random.Random(name)
    assert cli("run", study, "--out=whole", *FLAGS)[0] == 0
    places, folders, before = Counter(), 0, set()
    # A delayed kill may land in a later stage, by the machine's speed. These land in their own.
    certain = [("measuring", 1, 0), ("saving", 2, 0), ("training", 2, 0)]
    while certain or places.total() < KILLS:
        stage, most_entries, seconds = generator.choice(
            [("training", 6, 0.05), ("saving", 3, 0.05), ("saving", 3, 0.2), ("measuring", 1, 0.03)]
            + [("reporting", 1, 0.02)] * (places.total() % 10 == 9)
        )
        moment = stage, generator.randint(1, most_entries), generator.uniform(0, seconds)
        moment = certain.pop() if certain else moment
        words = ["run", study, f"--out=out{folders}", *FLAGS]
        status = exit_status(forked(command_that_is_killed, words, *moment))
        assert before <= (before := finished_work(f"out{folders}"))
        if status == -signal.SIGKILL:
            places[Path("killed in").read_text()] += 1
        else:
            assert status == 0
            assert_same_results(f"out{folders}", "whole")
            folders, before = folders + 1, set()
    assert cli("run", study, f"--out=out{folders}", *FLAGS)[0] == 0
    assert_same_results(f"out{folders}", "whole")
    assert not list(Path().glob("out*/**/*tmp*"))
    assert all(places[stage] for stage in ("training", "saving", "measuring")), places


def test_a_dead_process_shows_as_stale_and_blocks_nobody(cli, toy, forked):
    words = ["run", toy, "--out=out", *FLAGS]
    assert exit_status(forked(command_that_is_killed, words, "saving", 3, 0)) == -signal.SIGKILL
    printed = cli("status", "out")[1]
    assert "4 runs: 2 stale, 2 pending" in printed
    assert "is stale: its process died; last saved at step 10 of 60" in printed
    assert "left, for one process" in printed
    assert cli(*words)[0] == 0
    assert "4 runs: 4 done" in cli("status", "out")[1]


@pytest.mark.slow
def test_two_identical_commands_train_nothing_twice(cli, toy, forked):
    flags = [*FLAGS, "--seeds=4"]
    cli("run", toy, "--out=whole", *flags)
    words = ["run", toy, "--out=out", *flags]
    twins = [forked(command_that_logs_its_saves, words, log) for log in ("a.log", "b.log")]
    assert list(map(exit_status, twins)) == [0, 0]
    assert_same_results("out", "whole")
    saves = [line for log in Path().glob("*.log") for line in log.read_text().splitlines()]
    assert len(saves) == len(set(saves)) == 4 * 7  # batches × (the snapshot + 6 checkpoints)
