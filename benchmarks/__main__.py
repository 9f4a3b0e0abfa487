"""Benchmarks, on whichever device JAX finds. Run them on an idle machine."""

import argparse
import importlib
import json
import time
from pathlib import Path

import pandas as pd

from .cases import CASES
from .contest import CONTENDERS
from .processes import apart

PARTS = {
    "training": "training steps, against plain JAX and PyTorch",
    "whole_sweep": "the wall time of whole commands, and what it goes to",
    "growth": "cost against seeds, modulus and width",
    "tenfold": "time and memory at ten times the seeds, steps and evaluations",
    "cache": "activations of 256 networks",
    "measures": "vmapped measures, against a Python loop",
    "patching": "a patching map, against TransformerLens",
    "learning_coefficient": "those of 64 runs, against devinterp",
    "known_answers": "the estimators of dynamics, against exact values",
    "ablation_grid": "batched least squares",
    "large_table": "a table of a million rows",
    "against": "steps and starts, beside the checkout of --against; not run unless named",
    "accelerator": "agreement with the CPU, batch sizes, and TF32; not run unless named",
}


def names(text: str) -> list[str]:
    return text.split(",")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="parts:\n" + "".join(f"  {name:<22}{text}\n" for name, text in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    flag = parser.add_argument
    flag("parts", nargs="*", default=list(PARTS)[:-2], metavar="PART")
    flag("--json", type=Path, metavar="FILE", help="write every number there too")
    flag("--cases", type=names, default=list(CASES), help=f"of {','.join(CASES)}")
    flag("--contenders", type=names, default=list(CONTENDERS), help=f"of {', '.join(CONTENDERS)}")
    flag("--seconds", type=float, default=4, help="of one contender's turn; default: 4")
    flag("--repeats", type=int, default=3, help="turns for each; default: 3")
    flag("--scales", type=names, default=["quick"], help="for whole_sweep; cpu takes half an hour")
    flag("--against", type=Path, metavar="FOLDER", help="for against: another checkout")
    flag("--measure-runs", type=int, default=256, help="for measures; default: 256")
    flag("--largest-group", type=int, default=512, help="for accelerator; default: 512")
    flag("--phase-runs", type=int, default=16, help="for accelerator; the paper has 2381")
    flag("--phase-steps", type=int, default=20_000, help="for accelerator; the paper has 20000")
    options = parser.parse_args()
    for given, known in (
        (options.parts, PARTS),
        (options.cases, CASES),
        (options.scales, ["quick", "cpu"]),
        (options.contenders, CONTENDERS),
    ):
        if unknown := set(given) - set(known):
            parser.error(f"unknown: {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    counts = (options.repeats, options.measure_runs, options.phase_runs, options.phase_steps)
    if min(options.seconds, options.largest_group, *counts) <= 0:
        parser.error("seconds, repeats, runs and steps must be above 0.")
    return options


def main() -> None:
    options, began = parse(), time.perf_counter()
    machine = apart("hardware", "describe")
    print(", ".join(f"{key}: {value}" for key, value in machine.items()), flush=True)
    if not machine["devices"].startswith("1 "):
        print("Ours trains on all of these devices, and each baseline on one.")
    results = {"machine": machine, "tables": {}}
    for part in options.parts:
        for title, rows in importlib.import_module(f"benchmarks.{part}").tables(options, machine):
            table = pd.DataFrame(rows).to_string(
                index=False, float_format="{:.4g}".format, na_rep=""
            )
            print(f"\n{title}\n{table}", flush=True)
            results["tables"][title], results["seconds"] = rows, time.perf_counter() - began
            if options.json:  # after each table, so that a later failure loses none
                options.json.write_text(json.dumps(results, indent=1, default=float))
    print(f"\nAll of this took {time.perf_counter() - began:.0f} s.")


if __name__ == "__main__":
    main()
