"""What the benchmarks share: the workload, a stopwatch and a description of the machine."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import TypeVar

import jax

import mechinterp as mi
from mechinterp.training.timetable import Timetable
from mechinterp.training.trainer import Trainer

ATTENTION_RATE = 0.5
OPTIMIZER = mi.Optimizer("adamw", learning_rate=1e-3, weight_decay=2.0, beta2=0.98)

Name = TypeVar("Name", bound=Hashable)


def modular_task(modulus: int, width: int) -> mi.Task:
    model = mi.Transformer(modulus, width, attention_rate=ATTENTION_RATE)
    return mi.supervised(model, mi.modular_arithmetic(modulus), OPTIMIZER)


def trainer_workload(trainer: Trainer, runs: int, steps: int) -> Callable[[], float]:
    """A function that trains one batch as a sweep does, and returns seed 0's last training loss.

    It includes initialisation, every return to Python between chunks, and two evaluations.
    """
    population = trainer.population([(seed, {}) for seed in range(runs)], runs)
    timetable = Timetable(steps, eval_every=steps, checkpoint_every=steps)

    def work() -> float:
        *_, last = trainer.chunks(trainer.init(population, steps), population, timetable)
        return float(last.metrics["train_loss"][-1, 0])

    return work


def timed(work: Callable[[], float]) -> tuple[float, float]:
    """Seconds taken, and the result."""
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def median_seconds(
    workloads: Mapping[Name, Callable[[], float]], repeats: int
) -> dict[Name, float]:
    """The workloads take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [{name: timed(work)[0] for name, work in workloads.items()} for _ in range(repeats)]
    return {name: statistics.median(seconds[name] for seconds in rounds) for name in workloads}


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{names[0] if names else platform.machine()}, {cores} cores; "
        f"jax {jax.__version__} on {jax.devices()[0].device_kind}"
    )
