"""A launch on a TPU, with local folders for its hosts and a script in place of gcloud."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest
from sweep_helpers import assert_same_results

GCLOUD = """#!/bin/bash
[[ "$1 $2 $3" == "compute tpus tpu-vm" && " $* " == *" --zone=nowhere-1a "* ]] || exit 64
for word in "$@"; do
    case $word in
        --worker=*) worker=${word#*=} ;;
        --command=*) script=${word#*=} ;;
    esac
done
case $4 in
    describe) [[ $5 == pod ]] && echo '{"state": "READY", "networkEndpoints": [{}, {}]}' ||
        { echo NOT_FOUND >&2; exit 1; } ;;
    ssh) for host in "$HOSTS"/${worker/all/*}; do (cd "$host" && bash -c "$script") || exit; done ;;
    scp) cp -r "$HOSTS/$worker/${6#pod:}" "$7" ;;
esac
"""
TPU = ["--tpu.name=pod", "--tpu.zone=nowhere-1a", f"--tpu.python={sys.executable}"]
ODD_TEXT = "--config.task.label=it's $(touch injected); `touch injected`"


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    for name in ("bin", "hosts/0", "hosts/1"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "bin/gcloud").write_text(GCLOUD)
    (tmp_path / "bin/gcloud").chmod(0o755)
    folders = [tmp_path / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.setenv("HOSTS", str(tmp_path / "hosts"))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    return tmp_path / "hosts"


@pytest.mark.system
def test_the_printed_commands_run_the_sweep_and_bring_it_together(cli, toy, hosts):
    cli("run", toy, "--out=whole", ODD_TEXT)
    status, printed = cli("launch", toy, *TPU, "--out=runs/my sweep", ODD_TEXT, "--dry-run")
    assert (status, list(hosts.glob("*/*"))) == (0, [])
    lines = [line for line in printed.splitlines() if not line.startswith("#")]
    starts, look, gathering = lines[:2], lines[2], lines[3:]
    for number, line in enumerate(starts):
        assert f"--worker={number}" in shlex.split(line)
        assert f"--shard={number}/2" in line
        assert "TPU_PROCESS_BOUNDS=1,1,1" in line
        subprocess.run(["bash", "-c", line], check=True)
    deadline = time.monotonic() + 300
    while sum("has finished" in log.read_text() for log in hosts.glob("*/runs/*.log")) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert subprocess.check_output(["bash", "-c", look], text=True).count("2 done, 2 pending") == 2
    for line in gathering:
        subprocess.run(["bash", "-c", line], check=True)
    assert_same_results("my sweep", "whole", tolerance=1e-6)
    assert not list(hosts.parent.rglob("injected"))


def test_a_mistake_is_reported_by_the_first_host_and_nothing_starts(cli, toy, hosts):
    status, printed = cli("launch", toy, *TPU, "--config.task.noize=1")
    assert (status, list(hosts.glob("*/*"))) == (1, [])
    assert "Did you mean 'task.noise'" in printed
    assert "0 of 2 hosts are running" in printed


def test_a_single_host_keeps_all_its_chips_and_needs_no_gcloud_for_a_dry_run(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "gcloud is not on the PATH" in cli("launch", "clock_pizza/phase", *TPU, "--dry-run")[1]
    status, printed = cli("launch", "clock_pizza/phase", *TPU, "--tpu.hosts=1", "--dry-run")
    assert (status, "TPU_PROCESS_BOUNDS" in printed) == (0, False)
    assert "--out=runs/clock_pizza-phase-quick --shard=0/1" in printed


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "Say where to launch"),
        (["--tpu.name=pod"], "needs --tpu.name and --tpu.zone"),
        ([*TPU, "--tpu.host=2"], "Did you mean '--tpu.hosts'"),
        (["--tpu.name=--help", TPU[1]], "no name that Google Cloud allows"),
        (["--tpu.name=other", TPU[1]], "NOT_FOUND"),
        ([*TPU, "--slurm.partition=a"], "Say where to launch"),
    ],
)
def test_mistakes(cli, hosts, flags, cause):
    status, printed = cli("launch", "clock_pizza/phase", *flags)
    assert status == 2
    assert cause in printed
