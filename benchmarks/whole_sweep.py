"""Whole commands: how soon the first step comes, and what all but the steps costs."""

import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .cases import CASES
from .processes import apart, command

_STUDY = "clock_pizza/phase"
_UNTIL_THE_FIRST_STEP = f"""
import os, sys
from mechinterp.cli.main import main
from mechinterp.training.trainer import Trainer

run_chunk = Trainer._run_chunk
Trainer._run_chunk = lambda *given: os._exit(0) if (chunk := run_chunk(*given)).step else chunk
main(["run", "{_STUDY}", "--out", sys.argv[1]])
sys.exit(1)
"""


def tables(options, machine):
    with tempfile.TemporaryDirectory() as folder:
        cache = {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
        starts = [_first_step(f"{folder}/{n}", cache) for n in range(1 + options.repeats)]
        row = {"cold s": starts[0], "warm s": statistics.median(starts[1:])}
        yield f"From the command `run {_STUDY}` to the end of its first step", [row]
        yield f"Where the time of {_STUDY} goes", [_shares(folder, s) for s in ("quick", "cpu")]


def _first_step(out, variables):
    began, words = time.perf_counter(), [sys.executable, "-c", _UNTIL_THE_FIRST_STEP, out]
    subprocess.run(words, env=os.environ | variables, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def evaluation_seconds(scale, config):
    from .ours import Ours

    return Ours(
        dataclasses.replace(CASES["clock_pizza"], scale=scale, config=config)
    ).evaluation_seconds()


def _shares(folder, scale):
    """From an empty compile cache. Evaluations are in the steps' program, so are timed apart."""
    import mechinterp as mi

    out = Path(folder, scale)
    wall, _ = command("run", _STUDY, f"--scale={scale}", f"--out={out}")
    batches = [json.loads(file.read_text()) for file in out.glob("batches/*/progress.json")]
    runs = mi.load(out)
    widths = runs.curves.get(
        "model.width", runs.curves["step"] * 0 + runs.config.get("model.width", 0)
    )
    evaluating = sum(
        count * apart("whole_sweep", "evaluation_seconds", scale, {"model.width": width})
        for width, count in widths.value_counts().items()
    )
    steps = sum(batch["step_seconds"] for batch in batches) - evaluating
    return {
        "scale": scale,
        "wall s": wall,
        "steps s": steps,
        "evaluations s": evaluating,
        "the rest s": wall - steps - evaluating,
        "share that is not steps": 1 - steps / wall,
        "measures, mostly meanwhile, s": sum(batch["measure_seconds"] for batch in batches),
    }
