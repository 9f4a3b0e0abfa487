"""The demo's whole command, and the same with ten times its seeds, steps or evaluations."""

import sys
import tempfile

import mechinterp as mi
from mechinterp.sweeps.spec.config import StudyConfig
from mechinterp.sweeps.spec.loading import load_study

from .processes import command

_STUDY = "clock_pizza/phase"


def tables(options, machine):
    file = load_study(_STUDY)
    usual, seeds = StudyConfig(file, "quick").values(), file.get_config("quick").seeds
    changes = {
        "nothing": [],
        "seeds": [f"--seeds={10 * seeds}"],
        "steps": [
            f"--config.train.{key}={10 * usual[f'train.{key}']}" for key in ("steps", "eval_every")
        ],
        "evaluations": [f"--config.train.eval_every={usual['train.eval_every'] // 10}"],
    }
    yield f"`run {_STUDY}`, from an empty compile cache", [_row(*each) for each in changes.items()]


def _row(name, flags):
    print(f"{_STUDY}: ten times {name}", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as out:
        seconds, peak = command("run", _STUDY, f"--out={out}", *flags)
        runs = mi.load(out)
        counts = {"runs": len(runs), "steps": runs.curves["step"].max()}
        counts["evaluations a run"] = len(runs.curves) // len(runs)
    return {"ten times": name, **counts, "wall s": seconds, "peak MB": peak / 1e6}
