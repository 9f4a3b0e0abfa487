"""One process on all cores, against one process pinned to each core. Linux only.

Usage: python benchmarks/cores.py
"""

import multiprocessing
import os
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Barrier

MODULUS, WIDTH, RUNS, STEPS = 31, 64, 5, 200


def steps_per_second(cores: set[int], start: Barrier, rates: Queue) -> None:
    os.sched_setaffinity(0, cores)  # before JAX sizes its thread pool
    from timing import median_seconds, modular_task, trainer_workload

    from mechinterp.training.trainer import Trainer

    work = trainer_workload(Trainer(modular_task(MODULUS, WIDTH)), RUNS, STEPS)
    work()  # compiles
    start.wait()
    rates.put(RUNS * STEPS / median_seconds({"": work}, repeats=5)[""])


def main() -> None:
    cores, context = sorted(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")
    layouts = {"one process": [set(cores)], "one process a core": [{core} for core in cores]}
    print(f"p = {MODULUS}, width {WIDTH}, {RUNS} runs a batch, {len(cores)} cores, median of 5")
    for name, shares in layouts.items():
        start, rates = context.Barrier(len(shares)), context.Queue()
        workers = [
            context.Process(target=steps_per_second, args=(share, start, rates)) for share in shares
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        print(f"{name:<20}{sum(rates.get(timeout=1) for _ in workers):>6.0f} run-steps a second")


if __name__ == "__main__":
    main()
