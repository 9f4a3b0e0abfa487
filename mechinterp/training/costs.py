"""What one run costs, read from its traced step. Nothing here compiles or allocates."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
from jax.extend import core
from jaxtyping import PyTree

from .trainer import Trainer


@dataclass(frozen=True)
class Cost:
    run_bytes: int
    state_bytes: int
    shared_bytes: int
    step_flops: int
    """In matrix products and convolutions."""
    optimizer_bytes: int = 0
    """The part of the state that a snapshot leaves out."""
    step_bytes: int = 1
    """What a step touches, as against an evaluation, which may need far more."""

    def batch_bytes(self, width: int) -> int:
        return self.shared_bytes + width * self.run_bytes


def estimate_cost(trainer: Trainer) -> Cost:
    task, state = trainer.task, trainer.shapes
    traces = [each.program.jaxpr for each in (*trainer.step_traces, trainer.evaluation_trace)]
    return Cost(
        run_bytes=max(_tree_bytes(state) + max(map(_peak_bytes, traces)), 1),
        state_bytes=_tree_bytes(state),
        shared_bytes=_tree_bytes(task.data),
        step_flops=product_flops(traces[0]),
        optimizer_bytes=_tree_bytes(state.optimizer),
        step_bytes=_tree_bytes(state) + _peak_bytes(traces[0]),
    )


def step_flops(trainer: Trainer, shortcuts: Collection[str] = ()) -> int:
    step = trainer.trace(partial(trainer.update_one, trainer.task.step), shortcuts)
    return product_flops(step.program.jaxpr)


def product_flops(jaxpr: core.Jaxpr) -> int:
    """Two for each multiply-add. A loop of unknown length counts once, a branch at its dearest."""
    total = 0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name in ("dot_general", "conv_general_dilated"):
            left, right, result = (_shape(var) for var in (*equation.invars, *equation.outvars))
            dimensions = params["dimension_numbers"]
            if name == "dot_general":
                total += 2 * math.prod(result) * math.prod(left[i] for i in dimensions[0][0])
            else:  # the gradient of a strided convolution is mostly zeros, which cost nothing
                terms = math.prod(right) // right[dimensions.rhs_spec[0]]
                total += 2 * math.prod(result) * terms // math.prod(params["lhs_dilation"])
        elif inner := list(map(product_flops, core.jaxprs_in_params(params))):
            total += max(inner) if name == "cond" else sum(inner) * params.get("length", 1)
    return total


def _shape(var: Any) -> tuple[int, ...]:
    return tuple(var.aval.shape)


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
