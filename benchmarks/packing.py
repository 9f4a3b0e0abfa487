"""Time one step of one run against the number of runs in a batch.

Usage: python benchmarks/packing.py [small] [quick] [paper]
"""

import argparse

from timing import hardware, median_seconds, modular_task, trainer_workload

from mechinterp.machine import format_bytes
from mechinterp.training.costs import estimate_cost
from mechinterp.training.packing import Budget
from mechinterp.training.trainer import Trainer

# modulus, width, steps, runs per batch
CASES = {
    "small": (11, 16, 500, (1, 4, 20, 64)),
    "quick": (31, 64, 40, (1, 2, 4, 8, 20)),
    "paper": (59, 128, 20, (1, 2, 4)),
}


def report(case: str, repeats: int) -> None:
    modulus, width, steps, sizes = CASES[case]
    task = modular_task(modulus, width)
    workloads = {runs: trainer_workload(Trainer(task), runs, steps) for runs in sizes}
    for work in workloads.values():
        work()  # compiles
    seconds = median_seconds(workloads, repeats)

    cost = estimate_cost(Trainer(task))
    print(
        f"\np = {modulus}, width {width}, {steps} steps, median of {repeats}. A run takes "
        f"{format_bytes(cost.run_bytes)}; {sizes[-1]} runs are packed "
        f"{Budget().width(cost, sizes[-1])} to a batch by default."
    )
    print(f"{'runs per batch':>14}{'ms per run-step':>17}")
    for runs, median in seconds.items():
        print(f"{runs:>14}{1000 * median / steps / runs:>17.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="all of them by default")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {list(CASES)}")

    print(hardware())
    for case in options.cases or CASES:
        report(case, options.repeats)


if __name__ == "__main__":
    main()
