"""What is submitted, and what a job does on a SIGTERM, with scripts in place of Slurm."""

import os
import pickletools
import signal
import subprocess
import sys
import time
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import stand_in_bucket
from one_node_slurm import wait_for

from mechinterp.launching import gpu
from mechinterp.launching.slurm_options import Slurm, asks_for_gpu

SCRIPTS = {
    "sbatch": '[ "$1" = --test-only ] || { echo >> "$0.count"; echo job $(wc -l < "$0.count"); }',
    "scontrol": """case $1 in
        show) cat job 2> /dev/null; : ;;
        requeue) test ! -e refused ;;
    esac
    status=$?; echo "$*" >> "$0.asked"; exit $status""",
    "squeue": "cat queue 2> /dev/null; :",
    "srun": "",
}
# Found before the real package, by a job's `python -m mechinterp`.
SLOW_TO_SAVE = """
import pathlib, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: pathlib.Path("saving").touch())
pathlib.Path("began").touch()
while not pathlib.Path("saved").exists():
    time.sleep(0.02)
sys.exit(143)
"""
JOB = "from mechinterp.launching.slurm_job import Command; Command([])()"


@pytest.fixture
def commands(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name, script in SCRIPTS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return tmp_path / "bin"


def test_a_buckets_address_reaches_the_jobs_as_it_is(cli, toy, commands, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    address, launch = f"file://{tmp_path}/bucket/my sweep", ["launch", toy, "--slurm.jobs=2"]
    # Not in this process, where importing submitit would close pytest's log streams.
    words = [sys.executable, "-m", "mechinterp", *launch, f"--out={address}"]
    assert f"`mechinterp status '{address}'`" in subprocess.check_output(words, text=True)
    (logs,) = Path().glob("*/*")
    assert logs.match("runs/my-sweep-*.slurm")
    first, second, closing = (
        {value for _, value, _ in pickletools.genops(file.read_bytes())}
        for file in sorted(logs.glob("*_submitted.pkl"))
    )
    assert first >= {"run", f"--out={address}", "--shard=0/2"}
    assert second >= {"run", f"--out={address}", "--shard=1/2"}
    assert closing >= {"plot", address, f"--study={toy}"}

    Path("queue").write_text("1_1\n2\n")
    assert "1 in the queue, 1 to submit" in cli(*launch, f"--out={address}/", "--dry-run")[1]
    another = f"--out=file://{tmp_path}/another/my sweep"
    assert "0 in the queue" in cli(*launch, another, "--dry-run")[1]


def test_a_bad_address_is_refused_before_any_job(cli, toy, commands, tmp_path, monkeypatch):
    (tmp_path / "bucket").mkdir()
    stand_in_bucket.install(tmp_path / "bucket", monkeypatch)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first"))
    assert cli("run", toy, "--out=gs://lab/taken", "--config.task.noise=0.5")[0] == 0
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "login"))
    causes = {
        "gs:/lab/x": "is no address",
        "gs://absent/x": "bucket does not exist",
        "gs://lab/taken": "holds a different sweep",
    }
    for address, cause in causes.items():
        status, printed = cli("launch", toy, "--slurm.jobs=2", f"--out={address}")
        assert (status, cause in printed) == (2, True)
    assert not (commands / "sbatch.count").exists()
    assert list(Path().iterdir()) == []


def test_tensorboards_folder_is_checked_before_any_job(cli, toy, commands):
    status, printed = cli("launch", toy, "--slurm.jobs=2", "--tensorboard=gs://lab/x", "--dry-run")
    assert (status, "TensorBoard's folder" in printed) == (2, True)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"gpus": "1"}, True),
        ({"gpus": "1", "gres": "scratch:10"}, True),
        ({"gres": "gpu"}, True),
        ({"gres": "scratch:10,gpu:a100:2"}, True),
        ({"gres": "shard:1"}, True),
        ({"gpus_per_node": "a100:1"}, True),
        ({"gpus-per-task": "1"}, True),
        ({"tres_per_task": "cpu=2,gres/gpu=1"}, True),
        ({"gpus": "0", "partition": "gpu"}, False),
        ({"gres": "gpu:0"}, False),
        ({"gres": "gpumem:10"}, False),
    ],
)
def test_the_ways_to_ask_for_a_gpu(flags, expected):
    slurm = Slurm.parse(flags)
    assert (asks_for_gpu(slurm.shard), asks_for_gpu(slurm.closing)) == (expected, False)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, {"partition": "gpu", "qos": "long", "constraint": "a100", "mem": "32G"}),
        ({"closing_partition": "cpu"}, {"partition": "cpu", "mem": "32G"}),
        (
            {"closing_partition": "cpu", "closing_qos": "short", "closing_mem_per_cpu": "1G"},
            {"partition": "cpu", "qos": "short", "mem-per-cpu": "1G"},
        ),
        (
            {"closing_partition": "small", "closing_gpus": "1", "closing_minutes": "90"},
            {"partition": "small", "gres": "gpu:1", "mem": "32G", "time": "90"},
        ),
    ],
)
def test_the_closing_jobs_place(flags, expected):
    place = {"partition": "gpu", "qos": "long", "constraint": "a100", "account": "lab"}
    slurm = Slurm.parse(place | {"gpus": "4", "cpus": "8", "mem": "32G", "minutes": "240"} | flags)
    assert slurm.closing == {"account": "lab", "time": "60"} | expected


def test_gpu_jobs_need_a_plugin_and_are_advised_to_ask_for_memory(cli, toy, commands, monkeypatch):
    launch = ["launch", toy, "--slurm.gres=gpu:a100:1"]
    monkeypatch.setattr(gpu.metadata, "entry_points", lambda **_: [])
    monkeypatch.setitem(sys.modules, "jax_plugins", None)
    status, printed = cli(*launch)
    assert (status, "no plugin" in printed, list(Path().iterdir())) == (2, True, [])
    monkeypatch.setattr(gpu.metadata, "entry_points", lambda **_: ["xla_cuda13"])
    assert "--slurm.mem=32G" in cli(*launch, "--dry-run")[1]
    assert "--slurm.mem=32G" not in cli(*launch, "--dry-run", "--slurm.mem=8G")[1]


@pytest.mark.parametrize(("backend", "expected"), [("cpu", 2), ("gpu", 0)])
def test_a_run_that_requires_a_gpu(cli, toy, monkeypatch, backend, expected):
    monkeypatch.setattr("jax.default_backend", lambda: backend)
    status, printed = cli("run", toy, "--require-gpu", "--dry-run")
    assert (status, "\n  JAX_PLATFORMS=" in printed) == (expected, bool(expected))


def test_the_cuda_extras_are_among_jaxs_own():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for name in ("cuda12", "cuda13"):
        assert project["optional-dependencies"][name] == [f"jax[{name}]"]
        assert name in metadata.metadata("jax").get_all("Provides-Extra")


def test_the_tests_leave_a_machines_gpus_alone():
    import jax

    assert jax.config.jax_platforms == os.environ["JAX_PLATFORMS"]  # set before JAX read it


def describe(state="RUNNING", grace=None):
    now = int(time.time())
    preempted, end = ("None", now + 600) if grace is None else (now, now + grace)
    Path("new").write_text(
        f"JobId=7 JobName=mechinterp\n   JobState={state} Reason=None\n   EndTime={end}\n"
        f"   PreemptTime={preempted}\n   Comment=see PreemptTime=1\n"
    )
    Path("new").replace("job")


@pytest.fixture
def job(commands):
    """Starts a job, and sends SIGTERM to all its processes, as Slurm does."""
    Path("mechinterp.py").write_text(SLOW_TO_SAVE)
    environment = os.environ | {"SUBMITIT_EXECUTOR": "slurm", "SLURM_JOB_ID": "7"}
    process = subprocess.Popen([sys.executable, "-Pc", JOB], env=environment, process_group=0)

    def terminate():
        wait_for(Path("began").exists, 60)
        os.killpg(process.pid, signal.SIGTERM)
        wait_for(lambda: Path("saving").exists() and asked(commands), 60)
        return process

    yield terminate
    Path("saved").touch()
    process.kill()
    process.wait()


def asked(commands):
    file = commands / "scontrol.asked"
    return file.read_text().splitlines() if file.exists() else []


def test_a_job_that_is_not_preempted_is_not_requeued(job, commands):
    describe()
    process = job()
    Path("saved").touch()
    assert (process.wait(60), asked(commands)) == (1, ["show job 7"])


def test_a_job_that_is_cancelled_during_its_grace_time_stays_cancelled(job, commands):
    describe(grace=600)
    process = job()
    describe("COMPLETING", grace=600)
    Path("saved").touch()
    assert (process.wait(60), asked(commands)) == (1, ["show job 7"] * 2)


def test_a_save_that_would_outlast_the_grace_time_does_not_prevent_the_requeue(job, commands):
    describe(grace=5)
    assert (job().wait(60), asked(commands)[-1]) == (143, "requeue 7")


def test_where_it_may_not_requeue_a_job_waits_for_slurm_to_do_so(job, commands):
    describe(grace=600)
    Path("refused").touch()
    process = job()
    Path("saved").touch()
    wait_for(lambda: asked(commands)[-2:] == ["requeue 7", "show job 7"], 60)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
