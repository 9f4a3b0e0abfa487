"""This checkout beside another, such as the last release, in turns."""

import contextlib
import dataclasses
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from .cases import CASES

_CASES = ("clock_pizza", "two_layers", "crt", "phinet")
# Each checkout runs its own `Ours`, on its first group, for as many steps as it is sent.
_TRAINER = """
import json, sys, time
from benchmarks.cases import Case
from benchmarks.ours import Ours

ours = Ours(Case(**json.loads(sys.argv[1])))
del ours.populations[1:]
for steps in map(int, sys.stdin):
    began = time.perf_counter()
    ours.advance(steps)
    print((time.perf_counter() - began) / steps / len(ours.populations[0].seeds), flush=True)
"""
_FIRST_STEP = "from benchmarks.whole_sweep import _UNTIL_THE_FIRST_STEP as script; print(script)"


class _Checkout(NamedTuple):
    python: str | Path
    folder: Path

    def begin(self, script: str, *arguments: str) -> subprocess.Popen:
        words, pipe = [self.python, "-c", script, *arguments], subprocess.PIPE
        return subprocess.Popen(words, cwd=self.folder, stdin=pipe, stdout=pipe, text=True)

    def output(self, script: str, *arguments: str) -> str:
        words = [self.python, "-c", script, *arguments]
        return subprocess.check_output(words, cwd=self.folder, text=True)


def tables(options, machine):
    if options.against is None or not (other := options.against / ".venv/bin/python").exists():
        raise SystemExit("Name the other checkout with --against=FOLDER. It needs its own .venv.")
    checkouts = [
        _Checkout(sys.executable, Path(__file__).parents[1]),
        _Checkout(other.absolute(), options.against),
    ]
    cases = [CASES[name] for name in options.cases if name in _CASES]
    rows = [_row(case.title, _steps(case, checkouts, options)) for case in cases]
    rows.append(_row("A warm start, to the first step", _starts(checkouts, options.repeats)))
    yield f"Seconds a run-step or a start, beside {options.against}", rows


def _row(title, turns):
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    ratios = [other / own for own, other in turns]
    row = {"work": title, "ours": ours, "theirs": theirs, "× ours": statistics.median(ratios)}
    return row | {"least": min(ratios), "most": max(ratios)}


def _steps(case, checkouts, options):
    def turn(trainer, steps):
        print(steps, file=trainer.stdin, flush=True)
        return float(trainer.stdout.readline())

    print(f"{case.title}: beside the other checkout", file=sys.stderr, flush=True)
    given = json.dumps(dataclasses.asdict(case))
    with contextlib.ExitStack() as stack:
        trainers = [stack.enter_context(each.begin(_TRAINER, given)) for each in checkouts]
        steps = case.checked_steps
        for trainer in trainers:
            turn(trainer, steps)  # compiles
        for _ in range(2):
            began = time.perf_counter()
            turn(trainers[0], steps)
            steps = math.ceil(steps * options.seconds / (time.perf_counter() - began))
        return [[turn(trainer, steps) for trainer in trainers] for _ in range(options.repeats)]


def _starts(checkouts, repeats):
    def start(checkout, script, out):
        began = time.perf_counter()
        checkout.output(script, out)
        return time.perf_counter() - began

    scripts = [each.output(_FIRST_STEP) for each in checkouts]
    with tempfile.TemporaryDirectory() as folder:
        turns = [
            [start(checkouts[i], scripts[i], f"{folder}/{turn}_{i}") for i in range(2)]
            for turn in range(1 + repeats)
        ]
    return turns[1:]  # the first fills the compile cache
