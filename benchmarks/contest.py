"""Contenders train the same runs, must reach the same losses, and are then timed in turns."""

import contextlib
import importlib
import math
import os
import statistics
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from .cases import Case, Start
from .processes import Process, together

_JAX, _TORCH = ("baselines.plain_jax", "PlainJax"), ("baselines.pytorch", "PyTorch")
CONTENDERS = {
    "ours": (("ours", "Ours"), {}),
    "jax": (_JAX, {"vmapped": False}),
    "jax_vmap": (_JAX, {"vmapped": True}),
    "torch": (_TORCH, {"vmapped": False, "compiled": False}),
    "torch_compile": (_TORCH, {"vmapped": False, "compiled": True}),
    "torch_vmap": (_TORCH, {"vmapped": True, "compiled": False}),
    "torch_vmap_compile": (_TORCH, {"vmapped": True, "compiled": True}),
}
_PER_CORE = "_per_core"  # one process a core, each with its share of the runs
CONTENDERS |= {name + _PER_CORE: CONTENDERS[name] for name in list(CONTENDERS)[1:]}
_FOR_PHINET = ("ours", "torch", "torch_compile")
TOLERANCE = 1e-3

_held: dict[str, Any] = {}  # in a contender's own process


def build(name: str, given: Case | Start) -> Any:
    (module, kind), options = CONTENDERS[name]
    return getattr(importlib.import_module(f"benchmarks.{module}"), kind)(given, **options)


def hold(name: str, given: Case | Start) -> Any:
    """Build the contender that `turn` times."""
    _held[name] = build(name, given)
    return _held[name]


def enter(name: str, given: Case | Start, steps: int) -> dict[str, Any]:
    importlib.import_module(f"benchmarks.{CONTENDERS[name][0][0]}")  # not compilation
    began = time.perf_counter()
    contender = hold(name, given)
    built = time.perf_counter() - began
    start = contender.start() if name == "ours" else None
    first, losses = built + turn(name, steps), contender.losses()
    if name == "ours":
        contender.keep_one_group()
    return {
        "start": start,
        "first": first,
        "losses": losses,
        "runs": contender.runs,
        "flops": contender.step_flops,
    }


def turn(name: str, steps: int) -> float:
    began = time.perf_counter()
    _held[name].advance(steps)
    return time.perf_counter() - began


def loss_gap(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.max(np.abs(theirs / ours[: len(theirs)] - 1)))


def contest(case: Case, names: Sequence[str], options: Any, machine: Any) -> list[dict[str, Any]]:
    names = [
        name
        for name in dict.fromkeys(["ours", *names])
        if (case.network != "phinet" or name.removesuffix(_PER_CORE) in _FOR_PHINET)
        and (machine["backend"] == "cpu" or not name.endswith(_PER_CORE))
        and (machine["torch backend"] == machine["backend"] or "torch" not in name)
    ]
    precision, block = case.config.get("train.precision", "highest"), case.checked_steps
    entries: dict[str, dict[str, Any]] = {}
    with contextlib.ExitStack() as stack:
        # A TPU serves one process at a time.
        only = stack.enter_context(Process()) if machine["backend"] == "tpu" else None

        def start(name: str) -> list[Process]:
            cores = sorted(os.sched_getaffinity(0))[: case.runs] if _PER_CORE in name else [None]
            return [only or stack.enter_context(Process(core)) for core in cores]

        def timed(name: str, steps: int) -> float:
            calls = [(name, steps)] * len(processes[name])
            return max(together(processes[name], "contest", "turn", calls))

        processes = {name: start(name) for name in names}
        for name, own in processes.items():
            print(f"{case.title}: preparing {name}", file=sys.stderr, flush=True)
            shares = np.array_split(np.arange(case.runs), len(own))
            given = [case] if name == "ours" else map(entries["ours"]["start"].part, shares)
            parts = together(own, "contest", "enter", [(name, each, block) for each in given])
            entry = entries[name] = parts[0] | {"runs": sum(part["runs"] for part in parts)}
            ours = [entries["ours"]["losses"][rows] for rows in shares]
            entry["gap"] = np.max(list(map(loss_gap, ours, [part["losses"] for part in parts])))
            if not entry["gap"] < TOLERANCE * (1 if precision == "highest" else 10):
                raise SystemExit(
                    f"After {block} steps, {name}'s losses are {entry['gap']:.2%} from ours."
                )
            entry["second"] = timed(name, block)
            # So few steps are mostly the cost of a call, so a longer trial sets a turn's length.
            trial = math.ceil(options.seconds / 4 / entry["second"])
            seconds = timed(name, block * trial) if trial > 1 else entry["second"]
            entry["steps"] = block * math.ceil(trial * options.seconds / seconds)
        # In turns, so that a slow spell of the machine falls on all of them.
        rounds = [
            {name: timed(name, entries[name]["steps"]) for name in names}
            for _ in range(options.repeats)
        ]
    each = {
        name: [seconds[name] / entry["steps"] / entry["runs"] for seconds in rounds]
        for name, entry in entries.items()
    }
    medians = {name: statistics.median(seconds) for name, seconds in each.items()}
    plain = entries.get("ours" if case.network == "phinet" else "jax", {}).get("flops")
    rate = 1e9 * machine["matmul GFLOP/s"][precision]
    return [
        {
            "contender": name,
            "µs a run-step": 1e6 * medians[name],
            "spread": (max(each[name]) - min(each[name])) / medians[name],
            "× ours": medians[name] / medians["ours"],
            "share of matmul rate": (flops := entry["flops"] or plain)
            and flops / medians[name] / rate,
            "set-up and compile s": max(entry["first"] - entry["second"], 0),
            "loss gap": entry["gap"],
        }
        for name, entry in sorted(entries.items(), key=lambda item: medians[item[0]])
    ]
