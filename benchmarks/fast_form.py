"""Time a training step: the plain model under jit and scan, against the trainer's fast form.

Both train one run from the same weights on the same split. Usage: python benchmarks/fast_form.py
"""

import argparse
import math
from collections.abc import Callable

import jax
import optax
from timing import OPTIMIZER, hardware, median_seconds, modular_task, timed, trainer_workload

import mechinterp as mi
from mechinterp.training.trainer import Trainer


def plain_workload(trainer: Trainer, steps: int) -> Callable[[], float]:
    """The loop that one would write by hand, starting where the trainer's seed 0 starts."""
    task = trainer.task
    batch = trainer.init(trainer.population([(0, {})], 1), steps).state
    state = jax.tree.map(lambda leaf: leaf[0], batch)
    examples = jax.device_put([part[state.split.train] for part in task.data])
    adamw = optax.adamw(
        OPTIMIZER.learning_rate, b2=OPTIMIZER.beta2, weight_decay=OPTIMIZER.weight_decay
    )

    @jax.jit
    def train(params, inputs, labels):
        def loss(params):
            return mi.cross_entropy(task.model.apply({"params": params}, inputs), labels).mean()

        def step(carry, _):
            params, moments = carry
            updates, moments = adamw.update(jax.grad(loss)(params), moments, params)
            return (optax.apply_updates(params, updates), moments), None

        (params, _), _ = jax.lax.scan(step, (params, adamw.init(params)), length=steps)
        return loss(params)

    def work() -> float:
        with trainer.numerics():
            return float(train(state.params, *examples))

    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modulus", type=int, default=59)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    jax.config.update("jax_enable_compilation_cache", False)

    task = modular_task(options.modulus, options.width)
    workloads = {
        "plain": plain_workload(Trainer(task), options.steps),
        "fast": trainer_workload(Trainer(task), 1, options.steps),
    }
    first = {name: timed(work) for name, work in workloads.items()}
    losses = {name: loss for name, (_, loss) in first.items()}
    if not math.isclose(losses["plain"], losses["fast"], rel_tol=1e-3):
        raise SystemExit(f"The two forms reached different losses: {losses}")
    seconds = median_seconds(workloads, options.repeats)

    print(hardware())
    print(
        f"p = {options.modulus}, width {options.width}, one run, {options.steps} steps, "
        f"median of {options.repeats}"
    )
    print(f"{'form':<6}{'ms a step':>11}{'compile s':>11}{'final loss':>12}")
    for name, median in seconds.items():
        step_ms, compiling = 1000 * median / options.steps, first[name][0] - median
        print(f"{name:<6}{step_ms:>11.1f}{compiling:>11.1f}{losses[name]:>12.6f}")
    print(f"ratio {seconds['plain'] / seconds['fast']:.2f}")


if __name__ == "__main__":
    main()
