"""What one more seed of `approximate_crt/frequencies` costs, in time and memory. Linux only.

Usage: python benchmarks/seeds.py
"""

import os
from collections.abc import Callable

from commands import measured_run

STUDY, REPEATS = "approximate_crt/frequencies", 5


def plain_workload(config, task) -> Callable[[], float]:
    """One run as one would write it by hand: jit, scan, and the L2 term in the loss."""
    import jax
    import optax

    inputs, labels = jax.device_put(tuple(task.data))
    count, size = int(config.task.train_fraction * len(labels)), config.train.batch_size
    steps, adam = config.train.steps, optax.adam(config.optimizer.learning_rate)

    def loss(params, rows):
        logits = task.model.apply({"params": params}, inputs[rows])
        fit = optax.softmax_cross_entropy_with_integer_labels(logits, labels[rows]).mean()
        return fit + config.optimizer.weight_decay * optax.tree.norm(params, squared=True)

    def step(carry, rows):
        params, moments = carry
        updates, moments = adam.update(jax.grad(loss)(params, rows), moments)
        return (optax.apply_updates(params, updates), moments), None

    @jax.jit
    def train(key):
        epochs = jax.random.split(key, -(-steps // (count // size)))
        orders = jax.vmap(lambda each: jax.random.permutation(each, count))(epochs)
        batches = orders[:, : count // size * size].reshape(-1, size)[:steps]
        params = task.model.init(key, inputs[:1])["params"]
        (params, _), _ = jax.lax.scan(step, (params, adam.init(params)), batches)
        return loss(params, batches[0])

    return lambda: float(train(jax.random.key(0)))


def report_time() -> None:
    from mechinterp.experiments.approximate_crt.configs.frequencies import STUDY, get_config
    from timing import hardware, median_seconds, trainer_workload

    from mechinterp.training.costs import estimate_cost
    from mechinterp.training.packing import Budget
    from mechinterp.training.trainer import Trainer

    config = get_config("cpu")
    trainer = Trainer(STUDY.task(config))
    width = Budget().width(estimate_cost(trainer), config.seeds)
    workloads = {
        ("plain", 1): plain_workload(config, trainer.task),
        ("ours", width): trainer_workload(trainer, width, config.train.steps),
    }
    for work in workloads.values():
        work()  # compiles
    print(f"{hardware()}\nn = {config.task.modulus}, {config.train.steps} steps")
    for (name, runs), seconds in median_seconds(workloads, REPEATS).items():
        print(f"{name:<6} {runs} at a time: {seconds / runs:.2f} s a run, median of {REPEATS}")


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before JAX sizes its thread pool
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    for seeds in (64, 256, 1_024):
        # Few steps, since memory does not depend on them.
        flags = [f"--seeds={seeds}", "--config.task.modulus=59", "--config.train.steps=10"]
        print(f"{seeds:>5,} seeds: a peak of {measured_run(STUDY, *flags)[1] / 1e6:.0f} MB")
    report_time()


if __name__ == "__main__":
    main()
