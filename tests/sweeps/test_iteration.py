"""A day's work in any order. MECHINTERP_DAYS=200 makes a soak of it."""

import contextlib
import functools
import io
import os
import shutil
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from lab_helpers import assert_like, flip_bit, stored_files, write_lab

import mechinterp as mi
from mechinterp.cli.main import main

OF_TRAINING = {"activation", "weight decay", "data"}
OF_RESULTS = {"claim", "enum", "dataclass default", "imported module", "measure"}
OTHERS = {"comment", "figure", "variable's name", "added metric"}


def command(*words):
    log = io.StringIO()
    with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
        return main(list(map(str, words))), log.getvalue()


@functools.cache
def fresh(root, edits, seeds, steps):
    folder = Path(tempfile.mkdtemp(dir=root))
    study = write_lab(folder / "lab", *edits)
    assert command("run", study, f"--out={folder}/out", *flags(seeds, steps))[0] == 0
    return folder / "out"


def flags(seeds, steps):
    return f"--seeds={seeds}", f"--config.train.steps={steps}", "--runs-per-batch=1"


class Day(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=Path.cwd()))
        self.out, self.edits, self.seeds, self.steps = self.root / "out", [], 2, 10
        self.study = write_lab(self.root / "lab")
        shutil.copytree(fresh(Path.cwd(), (), self.seeds, self.steps), self.out)
        self.damaged = set()

    @rule(edit=st.sampled_from(sorted(OF_TRAINING | OF_RESULTS | OTHERS)))
    def edit(self, edit):
        self.edits += [] if edit in self.edits else [edit]
        write_lab(self.study.parent, *self.edits)

    @rule()
    def undo(self):
        self.edits = self.edits[:-1]
        write_lab(self.study.parent, *self.edits)

    @rule(seeds=st.integers(0, 1), steps=st.sampled_from([0, 5]))
    def run_or_extend(self, seeds, steps):
        wanted = self.seeds + seeds, self.steps + steps
        status, printed = command("run", self.study, f"--out={self.out}", *flags(*wanted))
        if OF_TRAINING.intersection(self.edits):
            assert (status, "has changed" in printed) == (2, True), printed
            return
        assert status == 0, printed
        (self.seeds, self.steps), self.damaged = wanted, set()
        expected = self.assert_like_a_fresh_folder()
        assert (self.out / "claims.json").read_text() == (expected / "claims.json").read_text()

    @rule()
    def measure(self):
        status, printed = command("analyze", self.out, "--study", self.study)
        if status:
            assert "has changed" in printed or "is missing or damaged" in printed, printed
        elif set(self.table()["status"]) == {"done"}:
            self.assert_like_a_fresh_folder()

    @rule(seeds=st.integers(0, 1), steps=st.sampled_from([0, 5]), moment=st.floats(0, 0.99))
    def kill(self, seeds, steps, moment):
        """Leave the folder as it was just before one of a command's writes."""
        copies, replace = Path(tempfile.mkdtemp(dir=self.root)), Path.replace
        moments = []

        def copying(*arguments):
            with contextlib.suppress(shutil.Error, OSError):  # another thread moved a file
                moments.append(
                    shutil.copytree(self.out, tempfile.mkdtemp(dir=copies), dirs_exist_ok=True)
                )
            return replace(*arguments)

        with mock.patch.object(Path, "replace", copying):
            words = flags(self.seeds + seeds, self.steps + steps)
            command("run", self.study, f"--out={self.out}", *words)
        if moments:
            shutil.rmtree(self.out)
            Path(moments[int(moment * len(moments))]).rename(self.out)
            runs = self.opened()
            self.seeds, self.steps = len(runs), runs.config["train.steps"]
        shutil.rmtree(copies)

    @rule(choice=st.integers(0, 10_000), position=st.none() | st.integers(0, 100_000))
    def damage(self, choice, position):
        """Any file but the only whole copy of a record."""
        files = [
            file
            for file in stored_files(self.out)
            if file.with_name(file.name.removesuffix(".spare")) not in self.damaged
            and (file.suffix != ".json" or self.is_spared_or_derived(file))
        ]
        small = [file for file in files if "checkpoints" not in file.parts]
        files = small if choice % 3 else files
        file = files[choice % len(files)]
        self.damaged.add(file.with_name(file.name.removesuffix(".spare")))
        if position is None:
            file.unlink()
        else:
            flip_bit(file, position)

    @invariant()
    def it_opens(self):
        done = self.table().query("status == 'done'")
        assert done.empty or done["train_loss"].notna().all()
        assert command("status", self.out)[0] == 0

    def is_spared_or_derived(self, file):
        spare = file.with_name(f"{file.name}.spare")
        if file.name in ("claims.json", "summary.json", "figures.json", "outputs.json"):
            return True
        return spare.exists() and spare.read_bytes() == file.read_bytes()

    def opened(self):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return mi.load(self.out)

    def table(self):
        return self.opened().table

    def assert_like_a_fresh_folder(self):
        """Of the training that it had. A metric that came or went has gaps, so it is left out."""
        edits = tuple(sorted(OF_RESULTS.intersection(self.edits)))
        expected = fresh(Path.cwd(), edits, self.seeds, self.steps)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert_like(self.out, expected, but=["train_top", "test_top"])
        return expected

    def teardown(self):
        """Every day ends with the training as it was, and the folder brought up to date."""
        self.edits = [edit for edit in self.edits if edit not in OF_TRAINING]
        write_lab(self.study.parent, *self.edits)
        self.run_or_extend(0, 0)
        assert "damaged" not in command("status", self.out)[1]
        shutil.rmtree(self.root)


@pytest.mark.system
def test_the_folder_always_opens_and_ends_like_a_fresh_one():
    chosen = settings(
        max_examples=int(os.environ.get("MECHINTERP_DAYS", 5)),
        stateful_step_count=12,
        phases=[Phase.generate],  # a step takes a second, so shrinking would take hours
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Day, settings=chosen)
