"""Sweeps at an address. A machine is a cache folder, so a new one starts with nothing."""

import itertools
import json
import random
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import pytest
import stand_in_bucket
from stand_in_bucket import WRITES, StandIn, command_on_a_host, copy_down, put, stored
from sweep_helpers import assert_same_results, command, exit_status, progress

import mechinterp as mi
from mechinterp.pipeline import run_plan
from mechinterp.sweeps.bucket import mirror
from mechinterp.sweeps.bucket.opening import open_folder
from mechinterp.sweeps.store import checkpoints
from mechinterp.sweeps.store.group import RunGroup

ADDRESS = "gs://lab/my sweep"
OUT = f"--out={ADDRESS}"


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """Move to the machine of this name, or to a new one."""
    (tmp_path / "bucket").mkdir()
    stand_in_bucket.install(tmp_path / "bucket", monkeypatch)
    numbers = itertools.count()

    def move(name=None):
        cache = tmp_path / "machines" / (name or str(next(numbers)))
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        return cache

    move("first")
    return move


@pytest.fixture
def requests(monkeypatch):
    """Have this function called before each request, or after it."""
    return lambda function, when="before": monkeypatch.setattr(StandIn, when, function)


@pytest.fixture
def saves(monkeypatch):
    """The group and step of each checkpoint that is written."""
    written, save = [], checkpoints.save

    def logged(group, step, *rest):
        written.append((group.name, step))
        save(group, step, *rest)

    monkeypatch.setattr(checkpoints, "save", logged)
    return written


def steps(count):
    return f"--config.train.steps={count}"


def anything(kind, key):
    pass


def no_uploads_of_groups(kind, key):
    if kind in WRITES and "/batches/" in key:
        raise ConnectionError("The network is down")


def objects():
    return {name: file.read_bytes() for name, file in stored(ADDRESS).items()}


def saved_steps():
    files = [file for name, file in stored(ADDRESS).items() if name.endswith("progress.json")]
    return sorted(json.loads(file.read_text())["step"] for file in files)


def assert_same_as(folder, machine, *, is_pruned=True):
    machine()
    shutil.rmtree("copied", ignore_errors=True)
    copy_down(ADDRESS, "copied")
    assert_same_results("copied", folder)
    for name, saved in progress("copied").items():
        kept = {each.name for each in Path("copied/batches", name, "checkpoints").iterdir()}
        assert kept == set(saved["sizes"]) or not is_pruned
    assert mi.load(ADDRESS).table.equals(mi.load(folder).table)


def test_a_fresh_machine_goes_on_from_the_bucket_alone(cli, toy, machine, saves):
    cli("run", toy, "--out=whole")
    cli("run", toy, "--out=whole", steps(40))
    status, printed = cli("run", toy, OUT)
    assert status == 0
    assert f"Report:  {ADDRESS}/report.html" in printed
    machine()
    saves.clear()
    runs = mi.run(toy, out=ADDRESS, config={"train.steps": 40}, progress=False)
    assert [step for _, step in saves] == [30, 40]
    assert list(runs.table["step"]) == [40] * 4
    assert_same_as("whole", machine)
    assert [path.name for path in Path().iterdir() if path.name.startswith("gs")] == []
    assert not [name for name in objects() if Path(name).name.startswith(".")]


def test_only_weights_that_are_asked_for_are_downloaded(cli, toy, machine, requests):
    cli("run", toy, OUT)
    expected = mi.load(ADDRESS).params(5)["w"]
    machine()
    seen = []
    requests(lambda kind, key: seen.append((kind, key)))
    status, printed = cli("status", ADDRESS)
    assert (status, printed.splitlines()[1], "damaged" in printed) == (0, "4 runs: 4 done", False)
    runs = mi.load(ADDRESS)
    assert len([key for kind, key in seen if kind == "get" and key.endswith("curves.npz")]) == 1
    assert not [key for kind, key in seen if kind in WRITES]
    assert cli("plot", ADDRESS, f"--study={toy}")[0] == cli("run", toy, OUT)[0] == 0
    assert not [key for _, key in seen if "/checkpoints/" in key]
    assert (runs.params(5)["w"] == expected).all()
    assert {key.split("/")[5] for _, key in seen if "/checkpoints/" in key} == {"5"}


def test_the_bucket_is_whole_after_every_write(cli, toy, machine, requests, monkeypatch):
    """Each save is waited for. The bucket is copied at each write, as a cut would leave it."""
    commit, lock, cuts = RunGroup.commit, threading.Lock(), []

    def commit_and_wait(group, saved):
        commit(group, saved)
        while saved_steps() != [saved.step] and saved.step:
            time.sleep(0.005)

    def before(kind, key):
        if kind in WRITES:
            with lock:
                cuts.append(Path(f"cut{len(cuts)}"))
                copy_down(ADDRESS, cuts[-1])

    monkeypatch.setattr("mechinterp.sweeps.bucket.objects._TRANSFERS_AT_ONCE", 1)
    monkeypatch.setattr(RunGroup, "commit", commit_and_wait)
    requests(before)
    status, printed = cli("run", toy, OUT, steps(40))
    assert status == 0, printed
    reached = []
    for cut in filter(lambda cut: (cut / "sweep.json").exists(), cuts):
        for manifest in cut.glob("manifests/*"):  # a bucket has no empty folders
            (cut / "batches" / json.loads(manifest.read_text())[0]["batch"]).mkdir(
                0o777, True, True
            )
        status, printed = cli("status", cut)
        assert (status, "damaged" in printed) == (0, False), printed
        reached.append(max((saved["step"] for saved in progress(cut).values()), default=0))
        if "4 done" in printed:
            assert mi.load(cut).table["weight"].notna().all()
        elif reached[-1] and reached[-1] != reached[-2]:
            assert reached[-1] in set(mi.load(cut).curves["step"])
    assert reached == sorted(reached)
    assert set(reached) == {0, 5, 10, 20, 30, 40}
    assert not [name for name in objects() if "checkpoints/10/" in name]


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "after"])
def test_any_one_request_may_fail(cli, toy, machine, requests, when, tmp_path):
    """In uploading an extension, and in downloading it. `after`, a write's reply is lost."""
    cli("run", toy, OUT)
    shutil.copytree(tmp_path / "bucket", tmp_path / "bucket before")
    requests(no_uploads_of_groups)
    assert cli("run", toy, OUT, steps(40))[0] == 1
    ahead = open_folder_quietly().path
    shutil.copytree(tmp_path / "machines/first", tmp_path / "machine before")
    requests(anything)
    for failing in itertools.count():
        shutil.rmtree(tmp_path / "bucket")
        shutil.copytree(tmp_path / "bucket before", tmp_path / "bucket")
        shutil.copytree(tmp_path / "machine before", machine())
        count = itertools.count()

        def fail_once(kind, key, count=count, failing=failing):
            if (when == "before" or kind in WRITES) and next(count) == failing:
                raise ConnectionError("Connection reset")

        requests(fail_once, when)
        with open_folder_quietly().uploading(show_progress=False):
            pass
        machine()
        [group] = open_folder(ADDRESS).groups()
        group.fetch([40], saved := group.read_progress())
        assert saved == RunGroup(ahead / "batches" / group.name, (), 0).read_progress()
        assert group.damaged_steps(saved) == group.damaged_results(saved) == []
        assert {n.split("/")[3] for n in objects() if "/checkpoints/" in n} == set(saved.sizes)
        if next(count) <= failing:
            break
    assert failing > 20


def open_folder_quietly():
    with pytest.warns(UserWarning, match="lacks work that is in"):
        return open_folder(ADDRESS)


def test_a_failed_upload_is_an_error_and_loses_nothing(cli, toy, machine, requests, saves):
    cli("run", toy, "--out=whole")
    requests(no_uploads_of_groups)
    status, printed = cli("run", toy, OUT)
    assert status == 1
    assert f"{ADDRESS} is behind" in printed
    assert "The network is down" in printed
    assert "lacks work that is in" in cli("status", ADDRESS)[1]
    requests(anything)
    saves.clear()
    assert cli("run", toy, OUT)[0] == 0
    assert saves == []
    assert_same_as("whole", machine)


@pytest.mark.parametrize(("is_down", "expected"), [(False, 143), (True, 1)])
def test_a_signal_uploads_what_it_saved(toy, cli, requests, monkeypatch, is_down, expected):
    save = checkpoints.save
    monkeypatch.setattr(mirror, "_SECONDS_BETWEEN_UPLOADS", 600)
    monkeypatch.setattr(checkpoints, "save", lambda *a: (save(*a), signal.raise_signal(15)))
    requests(no_uploads_of_groups if is_down else anything)
    assert cli("run", toy, OUT, steps(1000))[0] == expected
    assert [0 < step < 1000 for step in saved_steps()] == ([] if is_down else [True])


def test_a_stale_copy_never_overwrites_newer_work(cli, toy, machine, requests):
    cli("run", toy, OUT)
    requests(no_uploads_of_groups)
    assert cli("run", toy, OUT, steps(30))[0] == 1
    opened_long_ago = open_folder_quietly()
    requests(anything)
    machine()
    cli("run", toy, OUT, steps(50))
    newer = objects()
    with pytest.warns(UserWarning, match="Another machine has taken"), opened_long_ago.uploading():
        pass
    assert objects() == newer
    machine("first")
    assert list(mi.load(ADDRESS).table["step"]) == [50] * 4


def test_work_that_arrives_during_an_upload_is_not_overwritten(cli, toy, machine, requests):
    cli("run", toy, OUT)
    for name, count in (("first", 30), ("second", 50)):
        machine(name)
        requests(no_uploads_of_groups)
        cli("run", toy, OUT, steps(count))
    further = open_folder_quietly()
    machine("first")
    slow, once = open_folder_quietly(), threading.Lock()

    def overtake(kind, key):
        if kind == "put" and "/checkpoints/30/" in key and once.acquire(blocking=False):
            with further.uploading():
                pass

    requests(overtake)
    with pytest.warns(UserWarning, match="Another machine has taken"), slow.uploading():
        pass
    machine()
    assert mi.load(ADDRESS).curves["step"].max() == saved_steps()[0] == 50


def test_of_two_machines_that_trained_the_same_steps_the_further_wins(cli, toy, machine, requests):
    cli("run", toy, "--out=whole", steps(40), "--config.train.snapshot_steps=(5,20)")
    flags = [OUT, "--config.train.snapshot_steps=(5,20)"]
    requests(no_uploads_of_groups)
    cli("run", toy, *flags, steps(40))
    requests(anything)
    machine()
    cli("run", toy, *flags, steps(20))
    machine("first")
    assert cli("run", toy, *flags, steps(40))[0] == 0
    assert_same_as("whole", machine)


@pytest.mark.parametrize(("is_unsent", "is_reused"), [(False, False), (True, True)])
def test_a_deleted_sweep_does_not_come_back(cli, toy, machine, requests, is_unsent, is_reused):
    requests(no_uploads_of_groups if is_unsent else anything)
    cli("run", toy, OUT)
    requests(anything)
    for file in stored(ADDRESS).values():
        file.unlink()
    other = ["run", toy, OUT, "--config.task.noise=0.5", "--seeds=1"]
    if is_reused:
        machine()
        cli(*other)
    cache = machine("first")
    status, printed = cli(*other)
    assert (status, "2 runs: 2 done" in printed, len(saved_steps())) == (0, True, 1)
    aside = list(cache.glob("mechinterp/buckets/my sweep-*"))
    assert [len(mi.load(each)) for each in aside] == ([4] if is_unsent else [])
    assert all(str(each) in printed for each in aside)


def test_hosts_that_start_together_share_one_address(cli, toy, machine):
    cli("run", toy, "--out=whole")
    plans = []
    with pytest.MonkeyPatch.context() as patch:  # each has planned before any has written
        patch.setattr("mechinterp.pipeline.run_plan", lambda plan, *_, **__: plans.append(plan))
        for number in range(3):
            machine()
            mi.run(toy, out=ADDRESS, shard=f"{number}/3", progress=False)
    for plan in plans:
        run_plan(plan, None, progress=False)
    assert "runs.csv" not in objects()
    machine()
    assert "4 runs: 4 done" in cli("status", ADDRESS)[1]
    assert cli("plot", ADDRESS, f"--study={toy}")[0] == 0
    assert_same_as("whole", machine)


@pytest.mark.slow
def test_with_other_shards_no_group_is_trained_twice(cli, toy, machine, requests, saves):
    flags = [OUT, "--seeds=4", "--runs-per-batch=3"]
    cli("run", toy, *flags)
    saves.clear()
    requests(no_uploads_of_groups)  # so that neither sees what the other has done
    for number in range(2):
        machine(f"host {number}")
        cli("run", toy, *flags, steps(30), f"--shard={number}/2")
    assert len(saves) == len(set(saves)) == 3
    requests(anything)
    for number in range(2):
        machine(f"host {number}")
        status, printed = cli("run", toy, *flags, steps(30), f"--shard={number}/2")
    assert (status, "8 runs: 8 done" in printed) == (0, True)


def test_a_write_of_the_sweep_that_crossed_ours_is_joined(cli, toy, machine):
    cli("run", toy, "--out=other", "--seeds=2:3")

    def cross(rows):
        if (rows["step"] == 10).any():
            put("lab/my sweep/sweep.json", Path("other/sweep.json").read_bytes())

    mi.run(toy, out=ADDRESS, callback=cross, progress=False)
    machine()
    assert "6 runs: 4 done, 2 pending" in cli("status", ADDRESS)[1]
    put("lab/my sweep/sweep.json", Path("other/sweep.json").read_bytes())  # and nobody saw it
    machine()
    assert "2 runs: 2 pending" in cli("status", ADDRESS)[1]


def test_a_sweep_that_came_first_is_not_overwritten(cli, toy, requests, saves):
    cli("run", toy, "--out=other", "--config.task.label=other")
    saves.clear()
    theirs = Path("other/sweep.json").read_bytes()
    requests(lambda kind, key: ".probe" in key and put("lab/my sweep/sweep.json", theirs))
    status, printed = cli("run", toy, OUT)
    assert (status, "hold different sweeps" in printed, saves) == (2, True, [])
    assert objects() == {"sweep.json": theirs}


def test_two_machines_add_a_measure_each(cli, toy, machine):
    cli("run", toy, OUT)
    first = mi.load(ADDRESS, toy)
    machine()
    mi.load(ADDRESS, toy).measure(lambda run: 2.0, name="two")
    first.measure(lambda run: 1.0, name="one")
    machine()
    assert mi.load(ADDRESS).table[["one", "two"]].to_numpy().tolist() == [[1, 2]] * 4


def test_status_tells_a_live_host_from_a_dead_one(cli, toy, machine, monkeypatch):
    seen = []

    def look(rows):
        while (rows["step"] == 20).any() and not seen:
            if saved_steps() and saved_steps()[0]:
                machine()
                seen.append(cli("status", ADDRESS)[1])
                monkeypatch.setattr("mechinterp.sweeps.bucket.heartbeats._SECONDS_UNTIL_STALE", 0)
                seen.append(cli("status", ADDRESS)[1])

    mi.run(toy, out=ADDRESS, config={"train.steps": 30}, callback=look, progress=False)
    assert "4 runs: 4 running" in seen[0]
    assert "4 runs: 4 stale" in seen[1]


@pytest.mark.slow
def test_a_checkpoint_damaged_in_the_bucket_is_made_again(cli, toy, machine):
    cli("run", toy, "--out=whole")
    cli("run", toy, OUT)
    next(Path("whole").glob("batches/*/checkpoints/20/d/*")).write_bytes(b"")
    next(file for name, file in stored(ADDRESS).items() if "/20/d/" in name).write_bytes(b"")
    cli("run", toy, "--out=whole", steps(30))
    machine()
    status, printed = cli("run", toy, OUT, steps(30))
    assert (status, "Going on from step 10" in printed) == (0, True)
    assert_same_as("whole", machine)


def test_the_other_commands_take_an_address(cli, toy, machine):
    cli("run", toy, "--out=whole")
    cli("run", toy, "--out=host0", "--shard=0/2")
    cli("run", toy, "--out=gs://lab/my sweep 1", "--shard=1/2")
    Path("mine.py").write_text("def first(run):\n    return run.params['w'][0]\n")
    for words in (
        ["merge", ADDRESS, "host0", "gs://lab/my sweep 1/"],
        ["merge", "merged", ADDRESS],
        ["analyze", ADDRESS, "--measure=mine.py:first"],
        ["export", ADDRESS, "exported"],
        ["report", ADDRESS],
    ):
        machine()
        assert cli(*words)[0] == 0
    assert_same_results("merged", "whole")
    table = mi.load("exported").table
    assert table["first"].equals(table["weight"])
    assert Path("report.html").exists()
    assert "holds 4 runs" in cli("inspect", ADDRESS)[1]


def test_no_name_from_a_bucket_leads_outside_the_copy(cli, toy, machine, tmp_path):
    cli("run", toy, OUT)
    [name] = [name for name in objects() if name.endswith("progress.json")]
    group, victim = name.removesuffix("/progress.json"), tmp_path / "victim.npz"
    victim.write_text("mine")
    for start in ("figures", "manifests", f"{group}/measures", f"{group}/checkpoints/20"):
        for way in (str(tmp_path), "../" * 6 + "..", "../" * 7 + "..", "../" * 9 + ".."):
            put(f"lab/my sweep/{start}/{way}/escaped.npz"[:150], b"")
    saved = json.loads(objects()[name])
    del saved["checksum"]
    saved["measures"].append(str(victim.with_suffix("")))
    put(f"lab/my sweep/{name}", json.dumps(saved).encode())
    machine()
    assert cli("run", toy, OUT, steps(30))[0] == 0
    assert list(tmp_path.rglob("escaped*")) == []
    assert victim.read_text() == "mine"


def test_a_merge_keeps_the_buckets_save_until_it_has_a_better(cli, toy, machine, monkeypatch):
    cli("run", toy, OUT)
    cli("run", toy, "--out=longer", steps(30))
    commit, seen = RunGroup.commit, []

    def commit_and_look(group, saved):
        commit(group, saved)
        time.sleep(0.3)
        seen.extend(saved_steps())

    monkeypatch.setattr(RunGroup, "commit", commit_and_look)
    assert cli("merge", ADDRESS, "longer")[0] == 0
    assert (seen[0], saved_steps()) == (20, [30])
    assert mi.load(ADDRESS).params(5)["w"].shape == (4, 4)


def test_a_damaged_record_in_the_bucket_is_named(cli, toy, machine):
    cli("run", toy, OUT)
    stored(ADDRESS)["sweep.json"].write_text("{")
    machine()
    status, printed = cli("status", ADDRESS)
    assert (status, f"Cannot read {ADDRESS}: Its sweep.json is damaged" in printed) == (2, True)


def test_a_damaged_progress_in_the_bucket_is_restored_from_a_copy(cli, toy, machine, saves):
    cli("run", toy, OUT)
    (progress_file,) = (x for name, x in stored(ADDRESS).items() if name.endswith("progress.json"))
    progress_file.write_text("{")
    for name, expected in ((None, "4 runs: 4 pending"), ("first", "4 runs: 4 done")):
        machine(name)
        printed = cli("status", ADDRESS)[1]
        assert (expected in printed, "progress.json is damaged" in printed) == (True, True)
    saves.clear()
    assert (cli("run", toy, OUT)[0], saves) == (0, [])
    machine()
    assert len(mi.load(ADDRESS).params()["w"]) == 4


def denied(*kinds):
    def request(kind, key):
        if kind in kinds:
            raise PermissionError("Access denied")

    return request


@pytest.mark.parametrize(
    ("address", "request_", "expected"),
    [
        ("gs://", anything, "is no address"),
        ("gs:/lab/x", anything, "is no address"),
        ("gs://lab/../x", anything, "is no address"),
        ("gs://lab/*", anything, "is no address"),
        ("simplecache::gs://lab/x", anything, "is no address"),
        ("gz://lab/x", anything, "begins gs:// or s3://"),
        ("gs://absent/x", anything, "bucket does not exist"),
        ("gs://lab/photos", anything, "holds other files (cat.png)"),
        ("gs://lab/x", denied("list"), "Cannot read gs://lab/x: PermissionError"),
        ("gs://lab/x", denied("put"), "Cannot write to gs://lab/x: PermissionError"),
        ("gs://lab/x", denied("remove"), "Cannot write to gs://lab/x: PermissionError"),
    ],
)
def test_a_bad_address_is_refused_before_training(
    cli, toy, requests, saves, address, request_, expected
):
    put("lab/photos/cat.png", b"")
    requests(request_)
    status, printed = cli("run", toy, f"--out={address}")
    assert (status, saves, list(Path().iterdir())) == (2, [], [])
    assert expected in printed


@pytest.mark.parametrize("fault", ["a file", "no locks"])
def test_a_cache_that_cannot_hold_the_copy_names_its_variable(cli, machine, monkeypatch, fault):
    def no_locks(*_):
        raise OSError("No locks available")

    if fault == "a file":
        machine().parent.touch()
    else:
        monkeypatch.setattr("fcntl.flock", no_locks)
    status, printed = cli("status", ADDRESS)
    assert (status, "Set XDG_CACHE_HOME" in printed) == (2, True)


@pytest.mark.parametrize(("protocol", "package"), [("gs", "gcsfs"), ("s3", "s3fs")])
def test_a_missing_extra_is_named(cli, monkeypatch, protocol, package):
    from fsspec.registry import _registry

    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(_registry, protocol, raising=False)
    status, printed = cli("status", f"{protocol}://lab/x")
    assert (status, f'pip install ".[{protocol}]"' in printed) == (2, True)


def test_what_takes_only_a_path_refuses_an_address(cli, toy):
    cli("run", toy, "--out=out")
    for words in (
        ["run", toy, "--tensorboard=gs://lab/x"],
        ["run", toy, "--points=gs://lab/x.csv"],
        ["run", toy, "--config.data.path=gs://lab/x.csv"],
        ["run", "gs://lab/x.py"],
        ["export", "out", "gs://lab/x"],
        ["report", "out", "--out=gs://lab/x.html"],
        ["inspect", "out", "--out=gs://lab/x.png"],
        ["new", "gs://lab/x"],
    ):
        status, printed = cli(*words)
        assert (status, "must be a local path, not an address" in printed) == (2, True), words
    assert [path.name for path in Path().iterdir()] == ["out"]


@pytest.mark.system
def test_hosts_that_are_killed_with_their_disks(cli, toy, machine, forked):
    """Two shards at a time. Each is killed at a random write, and never has its disk again."""
    flags = [steps(60), "--runs-per-batch=1"]
    assert exit_status(forked(command, ["run", toy, "--out=whole", *flags])) == 0
    generator, statuses, before = random.Random(0), [], 0
    for attempt in range(4):
        hosts = []
        for number in range(2):
            words = ["run", toy, OUT, *flags, f"--shard={number}/2"]
            write = generator.randint(20, 60) if attempt < 3 else None
            hosts.append(forked(command_on_a_host, words, StandIn.home, machine(), write))
        statuses += map(exit_status, hosts)
        machine()
        assert before <= (before := mi.load(ADDRESS).table["step"].sum())
        assert "damaged" not in cli("status", ADDRESS)[1]
    assert statuses.count(-signal.SIGKILL) >= 2
    assert set(statuses) == {0, -signal.SIGKILL}
    assert cli("plot", ADDRESS, f"--study={toy}")[0] == 0
    assert_same_as("whole", machine, is_pruned=False)  # a kill can follow a group's last commit
