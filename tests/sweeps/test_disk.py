"""A full disk, damaged checkpoints, and how many checkpoints are kept."""

import errno
import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from sweep_helpers import assert_same_results, progress

import mechinterp as mi
from mechinterp.sweeps.store import checkpoints

LONGER = "--config.train.steps=30"


def assert_same_end(folder, expected):
    assert Path(folder, "runs.csv").read_bytes() == Path(expected, "runs.csv").read_bytes()
    ours, theirs = mi.load(folder), mi.load(expected)
    assert (ours.params("all")["w"] == theirs.params("all")["w"]).all()


def saved(folder):
    return sorted(int(path.name) for path in Path(folder).glob("batches/*/checkpoints/*"))


@pytest.mark.slow
@pytest.mark.parametrize("room_kb", [0, 12])
def test_a_full_disk_fails_and_leaves_the_last_checkpoint_usable(cli, toy, room_kb):
    """On a real file system of 1 MB, mounted where only this command sees it."""
    private = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid()), "sh", "-c"]
    mount = "mount -t tmpfs -o size=1m none disk"
    Path("disk").mkdir()
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("a small file system cannot be mounted here")
    cli("run", toy, "--out=whole")
    shutil.copytree("whole", "before")
    cli("run", toy, "--out=whole", LONGER)
    script = (
        f"{mount} && cp -r before disk/out && head -c {room_kb}k /dev/zero > disk/room; "
        'cat /dev/zero > disk/filler 2> /dev/null; rm disk/room; "$@"; status=$?; '
        "cp -r disk/out after; exit $status"
    )
    words = [sys.executable, "-m", "mechinterp", "run", toy, "--out=disk/out", LONGER]
    result = subprocess.run([*private, script, "sh", *words], capture_output=True, text=True)
    assert result.returncode == 1
    assert "No space left on device" in result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    status, printed = cli("run", toy, "--out=after", LONGER)
    assert (status, "damaged" in printed) == (0, False)
    assert_same_results("after", "whole")


def test_a_write_that_is_collected_late_does_not_repeat_the_error(monkeypatch, caplog):
    full, logger = ValueError(os.strerror(errno.ENOSPC)), logging.getLogger("asyncio")
    monkeypatch.setattr(logger, "filters", [])
    monkeypatch.setattr(checkpoints, "_checkpointer", lambda: Mock(save=Mock(side_effect=full)))
    assert checkpoints._write(Path("unused"), {}) == errno.ENOSPC
    logger.error("the same again", exc_info=full)
    logger.error("news", exc_info=ValueError("another fault"))
    assert caplog.messages == ["news"]


def test_a_full_disk_stops_the_other_batches_too(cli, toy, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("mechinterp.sweeps.store.checkpoints.save", full)
    assert cli("run", toy, "--out=out", "--runs-per-batch=1")[0] == 1
    printed = cli("status", "out")[1]
    assert "4 runs: 1 failed, 3 pending" in printed
    assert "No space left on device" in printed


def truncate(checkpoint):
    for file in checkpoint.glob("**/d/*"):
        file.write_bytes(file.read_bytes()[:10])


def scramble(checkpoint):
    for file in checkpoint.glob("**/d/*"):
        file.write_bytes(file.read_bytes()[::-1])


@pytest.mark.parametrize(
    ("damage", "step", "flags", "restart"),
    [
        (truncate, 20, [LONGER], 10),
        (scramble, 20, [LONGER], 10),
        (shutil.rmtree, 20, [], 10),
        (truncate, 10, [], 20),
        (truncate, 5, [], 0),  # the snapshot
    ],
)
def test_a_damaged_checkpoint_is_named_and_one_before_it_is_used(
    cli, toy, damage, step, flags, restart
):
    cli("run", toy, "--out=whole", *flags)
    cli("run", toy, "--out=out")
    (batch,) = progress("out")
    assert "damaged" not in cli("status", "out")[1]
    damage(Path(f"out/batches/{batch}/checkpoints/{step}"))
    assert f"step {step} is missing or damaged" in cli("status", "out")[1]
    status, printed = cli("run", toy, "--out=out", *flags)
    assert status == 0
    assert (
        f"{batch}/checkpoints/{step} is missing or damaged. Going on from step {restart}."
        in printed
    )
    assert_same_end("out", "whole")


def test_a_whole_checkpoint_that_cannot_be_read_is_never_removed(cli, toy, monkeypatch):
    def unreachable(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    cli("run", toy, "--out=out")
    with monkeypatch.context() as patch:
        patch.setattr("orbax.checkpoint.Checkpointer.restore", unreachable)
        status, printed = cli("run", toy, "--out=out", LONGER)
    assert (status, "20 cannot be read" in printed, saved("out")) == (1, True, [5, 10, 20])
    status, printed = cli("run", toy, "--out=out", LONGER)
    assert (status, "Going on from" in printed) == (0, False)


def test_a_merge_refuses_curves_that_are_cut_short(cli, toy):
    cli("run", toy, "--out=out")
    (curves,) = Path("out").glob("batches/*/curves.npz")
    curves.write_bytes(curves.read_bytes()[:100])
    status, printed = cli("merge", "joint", "out")
    assert (status, "curves.npz is cut short" in printed, Path("joint").exists()) == (
        2,
        True,
        False,
    )


def test_retention_keeps_the_latest_and_can_be_lowered_later(cli, toy):
    def run(kept):
        flags = ["--config.train.steps=50", f"--config.train.keep_checkpoints={kept}"]
        assert cli("run", toy, "--out=out", *flags)[0] == 0
        return saved("out")

    assert run(4) == [5, 20, 30, 40, 50]
    table = Path("out/runs.csv").read_bytes()
    assert run(1) == [5, 50]
    assert run(0) == run(0) == []
    assert Path("out/runs.csv").read_bytes() == table
    with pytest.raises(mi.UsageError, match="weights were removed"):
        mi.load("out").params()


def test_without_checkpoints_more_steps_begin_again_and_end_the_same(cli, toy):
    cli("run", toy, "--out=whole", LONGER)
    cli("run", toy, "--out=out", "--config.train.keep_checkpoints=0")
    cli("run", toy, "--out=out", LONGER)
    assert_same_end("out", "whole")


@pytest.mark.parametrize("kept", [1, 3])
def test_the_dry_run_estimates_the_disk(cli, toy, kept):
    source = toy.parents[1] / "descent.py"  # random weights, which do not compress
    ones = "jnp.full(config.model.size, 1.0)"
    source.write_text(
        source.read_text().replace(ones, "jax.random.normal(context.key, (config.model.size,))")
    )
    flags = ["--config.model.width=50000", LONGER, f"--config.train.keep_checkpoints={kept}"]
    printed = cli("run", toy, "--out=out", *flags, "--dry-run")[1]
    estimate = 1e6 * float(re.search(r"disk: +about ([\d.]+) MB", printed)[1])
    cli("run", toy, "--out=out", *flags)
    files = Path("out").glob("batches/*/checkpoints/**/*")
    assert 0.85 * estimate < sum(f.stat().st_size for f in files if f.is_file()) < 1.02 * estimate
