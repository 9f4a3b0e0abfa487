"""Whole commands: how soon the first step comes, and what all but the steps costs."""

import dataclasses
import json
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from .cases import CASES
from .processes import apart, python

_STUDY = "clock_pizza/phase"
# The trainer is changed only once the command has imported it, in its own way.
_WATCHING = """
import os, sys
from mechinterp.cli import running
from mechinterp.cli.main import main

def planned(*given, plan=running._planned):
    from mechinterp.training.trainer import Trainer

    run_chunk = Trainer._run_chunk
    Trainer._run_chunk = lambda trainer, *given: watch(trainer, run_chunk(trainer, *given))
    return plan(*given)

running._planned = planned
"""
_UNTIL_THE_FIRST_STEP = f"""{_WATCHING}
def watch(trainer, chunk):
    return os._exit(0) if chunk.step else chunk

main(["run", "{_STUDY}", "--out", sys.argv[1]])
sys.exit(1)
"""
_NOTING_EACH_CHUNKS_WIDTH = f"""{_WATCHING}
def watch(trainer, chunk):
    print(trainer.task.model.width, file=log)
    return chunk

with open(sys.argv[1], "w") as log:
    sys.exit(main(sys.argv[2:]))
"""


def tables(options, machine):
    with tempfile.TemporaryDirectory() as folder:
        cache = {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
        starts = [
            python("-c", _UNTIL_THE_FIRST_STEP, f"{folder}/{n}", **cache)[0]
            for n in range(1 + options.repeats)
        ]
        row = {"cold s": starts[0], "warm s": statistics.median(starts[1:])}
        yield f"From the command `run {_STUDY}` to the end of its first step", [row]
        yield f"Where the time of {_STUDY} goes", [_shares(folder, s) for s in options.scales]


def overheads(scale, width):
    from .ours import Ours

    case = dataclasses.replace(CASES["clock_pizza"], scale=scale, config={"model.width": width})
    return Ours(case).overheads()


def _shares(folder, scale):
    """From an empty compile cache. A sweep counts evaluations and pauses with its steps, so
    their costs are timed apart, and taken off.
    """
    import mechinterp as mi

    out, log = Path(folder, scale), Path(folder, f"{scale}.log")
    words = ("run", _STUDY, f"--scale={scale}", f"--out={out}")
    wall, _ = python("-c", _NOTING_EACH_CHUNKS_WIDTH, log, *words)
    batches = [json.loads(file.read_text()) for file in out.glob("batches/*/progress.json")]
    runs, evaluating, pausing = mi.load(out), 0, 0
    for width, chunks in Counter(map(int, log.read_text().split())).items():
        evaluation, pause = apart("whole_sweep", "overheads", scale, width)
        evaluating += evaluation * len(runs.where({"model.width": width}).curves)
        pausing += pause * chunks
    steps = sum(batch["step_seconds"] for batch in batches) - evaluating - pausing
    return {
        "scale": scale,
        "wall s": wall,
        "steps s": steps,
        "evaluations s": evaluating,
        "pauses s": pausing,
        "the rest s": wall - steps - evaluating - pausing,
        "share that is not steps": 1 - steps / wall,
        "measures, mostly meanwhile, s": sum(batch["measure_seconds"] for batch in batches),
    }
