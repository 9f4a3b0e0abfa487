"""What one run costs, and how many runs go in a batch. Nothing here compiles or allocates."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jaxtyping import PyTree

from ..errors import Bounds, UsageError, require_integer
from ..machine import format_bytes, host_memory
from .trainer import Trainer

# A CPU gains nothing from a batch that has outgrown its caches: see docs/performance.md.
_CPU_BATCH_BYTES = 32_000_000
_MAX_WIDTH = 4096


@dataclass(frozen=True)
class Cost:
    """Estimates for one run, from the shapes in its traced step and evaluation."""

    run_bytes: int
    state_bytes: int
    shared_bytes: int
    step_flops: float | None

    def batch_bytes(self, width: int) -> int:
        return self.shared_bytes + width * self.run_bytes


@dataclass(frozen=True)
class Budget:
    """A user's limits on one batch. Without them, they follow from the device."""

    memory_gb: float | None = None
    runs_per_batch: int | None = None

    def __post_init__(self) -> None:
        if self.memory_gb is not None:
            Bounds(0).check("The memory budget in GB", self.memory_gb)
        if self.runs_per_batch is not None:
            require_integer("The number of runs per batch", self.runs_per_batch, 1)

    @property
    def bytes(self) -> int:
        if self.memory_gb is not None:
            return int(self.memory_gb * 1e9)
        limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
        return int(0.8 * limit) if limit else host_memory() // 2

    def width(self, cost: Cost, run_count: int) -> int:
        """The one width for all the batches of a program: the evenest that fits."""
        fits = (self.bytes - cost.shared_bytes) // cost.run_bytes
        if fits < 1:
            raise UsageError(
                f"One run needs about {format_bytes(cost.batch_bytes(1))} of memory, and the "
                f"budget is {format_bytes(self.bytes)}. Make the model or the data smaller, or "
                "raise the budget with --memory-gb."
            )
        wanted = _MAX_WIDTH
        if jax.default_backend() == "cpu":
            wanted = min(wanted, max(1, _CPU_BATCH_BYTES // cost.run_bytes))
        batches = math.ceil(run_count / min(fits, self.runs_per_batch or wanted))
        return math.ceil(run_count / batches)


def estimate_cost(trainer: Trainer) -> Cost:
    task = trainer.task
    run = jax.tree.map(lambda column: column[0], trainer.population([(0, {})], 1))
    step = np.int32(0)
    with trainer.numerics():
        state = jax.eval_shape(trainer.init_one, run, task.data, step)
        updates = [task.step, *(phase.step for phase in task.phases if phase.step)]
        functions: list[Any] = [partial(trainer.update_one, update) for update in updates]
        traces = [
            jax.jit(function).trace(state, run, task.data, step, step)
            for function in (*functions, trainer.evaluate_one)
        ]
        flops = (traces[0].lower().cost_analysis() or {}).get("flops")
    working_bytes = max(_peak_bytes(trace.jaxpr.jaxpr) for trace in traces)
    state_bytes = _tree_bytes(state)
    return Cost(max(state_bytes + working_bytes, 1), state_bytes, _tree_bytes(task.data), flops)


def _tree_bytes(tree: PyTree) -> int:
    arrays = [leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "shape")]
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in arrays)


def _peak_bytes(jaxpr: core.Jaxpr) -> int:
    """The most bytes of intermediate values alive at once, were no operations fused."""
    needed = {var for var in jaxpr.outvars if isinstance(var, core.Var)}
    given = {*jaxpr.invars, *jaxpr.constvars}
    alive = peak = _tree_bytes([var.aval for var in needed - given])
    for equation in reversed(jaxpr.eqns):
        inputs = {var for var in equation.invars if isinstance(var, core.Var)} - given - needed
        alive += _tree_bytes([var.aval for var in inputs])
        inner = max(map(_peak_bytes, core.jaxprs_in_params(equation.params)), default=0)
        peak = max(peak, alive + inner)
        alive -= _tree_bytes([var.aval for var in equation.outvars if var in needed])
        needed |= inputs
    return peak
