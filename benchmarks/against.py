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


def tables(options, machine):
    if options.against is None:
        raise SystemExit("Name the other checkout with --against=FOLDER.")
    checkouts = (Path(__file__).parents[1], options.against)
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
    words = [sys.executable, "-c", _TRAINER, json.dumps(dataclasses.asdict(case))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        trainers = [stack.enter_context(subprocess.Popen(words, cwd=c, **pipes)) for c in checkouts]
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
        words = [sys.executable, "-c", script, out]
        subprocess.run(words, cwd=checkout, check=True, capture_output=True)
        return time.perf_counter() - began

    words = [sys.executable, "-c", _FIRST_STEP]
    scripts = [subprocess.check_output(words, cwd=each, text=True) for each in checkouts]
    with tempfile.TemporaryDirectory() as folder:
        turns = [
            [start(checkouts[i], scripts[i], f"{folder}/{turn}_{i}") for i in range(2)]
            for turn in range(1 + repeats)
        ]
    return turns[1:]  # the first fills the compile cache
