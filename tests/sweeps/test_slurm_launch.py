"""`launch` on a real Slurm. With MECHINTERP_REQUIRE_PROGRAMS set, as in CI, it never skips."""

import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest
from one_node_slurm import UnavailableError, cluster, wait_for
from sweep_helpers import assert_same_results, progress

SLURM = ["--slurm.partition=test", "--slurm.minutes=20", "--slurm.jobs=3"]
GATE = """

def gate(run):
    \"\"\"Holds seed 0's job until the test has signalled it.\"\"\"
    import pathlib, time
    from mechinterp import interrupts

    while run.seed == 0 and pathlib.Path("closed").exists() and not interrupts.pending():
        pathlib.Path("waiting").write_text(__import__("os").environ["SLURM_JOB_ID"])
        time.sleep(0.1)
    return 1


STUDY = mi.Study(task=descent, measures=[gate, weight])
"""


@pytest.fixture
def slurm():
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # a socket's path is short
        try:
            run = stack.enter_context(cluster(home))
        except UnavailableError as reason:
            stop = pytest.fail if os.environ.get("MECHINTERP_REQUIRE_PROGRAMS") else pytest.skip
            stop(f"Slurm cannot start here: {reason}")
        yield run


@pytest.mark.system
def test_an_array_with_a_requeued_job_agrees_with_a_local_run(cli, toy, slurm):
    toy.write_text(toy.read_text() + GATE)
    flags = [toy, "--seeds=6", "--config.optimizer.learning_rate=0.1", "--runs-per-batch=1"]
    flags.append("--config.task.label=$(touch injected)")
    cli("run", *flags, "--out=local")

    def launch(*more):
        result = slurm(sys.executable, "-m", "mechinterp", "launch", *flags, "--out=out", *more)
        return result.returncode, result.stdout + result.stderr

    status, printed = launch("--slurm.partition=none")
    assert (status, "nvalid partition" in printed, Path("out").exists()) == (2, True, False)
    cli("run", *flags, "--out=out", "--shard=1/4")  # seeds 1 and 5: no whole share of three

    Path("closed").touch()
    status, printed = launch(*SLURM)
    assert status == 0, printed
    assert re.findall(r"of (\d) shards", printed) == ["2", "1"]  # the site's limit is 2
    job = wait_for(lambda: Path("waiting").exists() and Path("waiting").read_text())
    wait_for(lambda: "4 done, 2 running" in cli("status", "out")[1])
    assert "2 finished, 1 in the queue, 0 to submit" in launch(*SLURM)[1]
    assert "of an earlier launch is in the queue" in launch(*SLURM[:2], "--slurm.jobs=2")[1]

    slurm("scancel", "--signal=USR2", job)
    wait_for(lambda: "Restarts=1" in slurm("scontrol", "show", "job", job).stdout)
    Path("closed").unlink()
    wait_for(lambda: not slurm("squeue", "--noheader").stdout)
    logs = "".join(file.read_text() for file in Path("out.slurm").glob("*.out"))
    assert "interrupted. Progress is saved" in logs
    assert "Shard 0/3 has finished" in logs
    assert_same_results("out", "local")
    assert len(progress("out")) == 6
    assert Path("out/summary.json").exists()  # only the closing job writes it
    assert not [*Path().rglob("injected"), *Path("out").rglob("*.pkl")]

    flags[1] = "--seeds=7"
    assert "2 finished, 0 in the queue, 1 to submit" in launch(*SLURM, "--dry-run")[1]


def test_without_slurm_it_says_so_and_runs_nothing(cli, toy, contents, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, printed = cli("launch", toy, *SLURM)
    assert (status, contents(".")) == (2, {})
    assert "There is no Slurm here" in printed


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--slurm.gpus=one", "must be a whole number"),
        ("--slurm.time=1:00", "Use --slurm.minutes"),
        ("--slurm.comment=a\ntouch injected", "one-line value"),
    ],
)
def test_mistakes(cli, toy, flag, cause):
    status, printed = cli("launch", toy, flag)
    assert status == 2
    assert cause in printed
