"""Prove from its traces that a function treats each row of its inputs apart from the others.

The function is traced on all rows and on a few. The two traces must be one program, with the same
constants, which rules out any use of the number of rows. An axis whose length differs between them
runs over the rows, and every operation must be known to carry that axis through untouched. So the
answer can be a needless no, but a yes holds for all values.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jaxtyping import PyTree

# These can mix rows only by losing the row axis, or by making a second one.
_SAFE_IF_THE_AXIS_SURVIVES = frozenset(
    """
    abs add and argmax argmin atan2 broadcast_in_dim ceil clamp convert_element_type copy cos cosh
    device_put div dot_general eq erf erfc exp exp2 expm1 floor ge gt integer_pow is_finite le log
    log1p logistic lt max min mul ne neg not or pow reduce_and reduce_max reduce_min reduce_or
    reduce_prod reduce_sum rem round rsqrt select_n sign sin sinh sqrt square squeeze stack
    stop_gradient sub tan tanh transpose xor
    """.split()  # noqa: SIM905
)
# These are as safe as the programs inside them. A scan over the rows differs in its `length`.
_CALLS = frozenset({"cond", "custom_jvp_call", "jit", "remat2", "scan"})
# Parameters that follow from what is compared anyway: shapes, and the programs inside.
_IMPLIED = frozenset(
    {"shape", "new_sizes", "slice_sizes", "limit_indices"}
    | {"jaxpr", "call_jaxpr", "branches", "update_jaxpr", "jvp_jaxpr_fun"}
)


def treats_rows_apart(function: Callable[[PyTree], PyTree], examples: PyTree, size: int) -> bool:
    """Whether `function` of any `size` rows is sure to be those rows of `function(examples)`."""
    count = len(jax.tree.leaves(examples)[0])
    if size == count:  # only a difference in length shows which axis runs over the rows
        size = 2

    def trace(rows: int) -> tuple[core.ClosedJaxpr, PyTree]:
        shapes = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((rows, *leaf.shape[1:]), leaf.dtype), examples
        )
        # A new function each time, or JAX would reuse a trace from before a change to its closure.
        return jax.make_jaxpr(lambda given: function(given), return_shape=True)(shapes)

    try:
        (whole, whole_result), (part, part_result) = trace(count), trace(size)
    except Exception:
        # It needs concrete values, or all the rows. A real mistake comes up again in the call.
        return False
    return (
        min(count, size) > 1  # an axis of length 1 broadcasts, which hides what it stands for
        and _paths(whole_result) == _paths(part_result)
        and all(leaf.shape[:1] == (count,) for leaf in jax.tree.leaves(whole_result))
        and all(leaf.shape[:1] == (size,) for leaf in jax.tree.leaves(part_result))
        and _Comparison(count, size).programs_agree(whole, part)
    )


@dataclass(frozen=True)
class _Comparison:
    """Of a trace on `count` rows, the whole, with one on `size` rows, the part."""

    count: int
    size: int

    def programs_agree(self, whole: Any, part: Any) -> bool:
        constants = [getattr(program, "consts", ()) for program in (whole, part)]
        whole, part = (getattr(program, "jaxpr", program) for program in (whole, part))
        if whole.effects or _wiring(whole) != _wiring(part):
            return False
        return all(map(_same_value, *constants)) and all(
            map(self._equations_agree, whole.eqns, part.eqns)
        )

    def _equations_agree(self, whole: core.JaxprEqn, part: core.JaxprEqn) -> bool:
        if _settings(whole) != _settings(part):
            return False
        axes: list[int | None] = []
        for ours, theirs in zip(_shapes(whole), _shapes(part), strict=True):
            if len(ours) != len(theirs):
                return False
            differing = [axis for axis in range(len(ours)) if ours[axis] != theirs[axis]]
            if len(differing) > 1 or not all(self._is_rows(ours[a], theirs[a]) for a in differing):
                return False
            axes.append(differing[0] if differing else None)
        inner = [_inner_programs(whole), _inner_programs(part)]
        if len(inner[0]) != len(inner[1]) or not all(map(self.programs_agree, *inner)):
            return False
        if all(axis is None for axis in axes):
            return True
        inputs, outputs = axes[: len(whole.invars)], axes[len(whole.invars) :]
        return whole.primitive.name in _CALLS or _keeps_rows_apart(whole, inputs, outputs)

    def _is_rows(self, whole_length: int, part_length: int) -> bool:
        """A row may take up several places, as when positions are folded into the batch."""
        places, remainder = divmod(whole_length, self.count)
        return remainder == 0 and part_length == places * self.size


def _keeps_rows_apart(
    equation: core.JaxprEqn, inputs: list[int | None], outputs: list[int | None]
) -> bool:
    """`inputs` and `outputs` give the row axis of each array that has one."""
    name, params, shapes = equation.primitive.name, equation.params, _shapes(equation)
    result = outputs[0]
    if result is None or None in outputs:
        return False
    if all(axis is None for axis in inputs):  # a range or a random draw differs from row to row
        return name == "broadcast_in_dim"
    if name in _SAFE_IF_THE_AXIS_SURVIVES:
        return True
    if (axis := inputs[0]) is None:
        return name == "gather"  # each row looks its own indices up in a shared table
    stays_whole = result == axis and shapes[-1][result] == shapes[0][axis]
    match name:
        case "reshape":
            in_order = params["dimensions"] is None
            return in_order and math.prod(shapes[0][:axis]) == math.prod(shapes[-1][:result])
        case "slice" | "dynamic_slice":
            return stays_whole
        case "concatenate" | "sort":
            return bool(params["dimension"] != axis)
        case "split" | "cumsum":
            return bool(params["axis"] != axis)
        case "pad":
            return not any(params["padding_config"][axis])
        case "gather":
            is_paired = axis in params["dimension_numbers"].operand_batching_dims
            return is_paired or params["slice_sizes"][axis] == shapes[0][axis]
        case "scatter" | "scatter-add" | "scatter-mul":  # as in x.at[:, columns].set(values)
            numbers = params["dimension_numbers"]
            indexed = (*numbers.scatter_dims_to_operand_dims, *numbers.inserted_window_dims)
            if 0 in indexed or numbers.operand_batching_dims or inputs[:2] != [0, None]:
                return False
            update_axis: int = numbers.update_window_dims[0]
            return inputs[2] == update_axis and shapes[2][update_axis] == shapes[0][0]
        case "conv_general_dilated":
            is_batch = axis == params["dimension_numbers"].lhs_spec[0]
            return is_batch and inputs[1] is None and params["batch_group_count"] == 1
        case "reduce_window_max" | "reduce_window_sum":
            is_alone = params["window_dimensions"][axis] == params["base_dilation"][axis] == 1
            return stays_whole and is_alone and not any(params["padding"][axis])
    return False


def _paths(tree: PyTree) -> list[Any]:
    return [path for path, _ in jax.tree.leaves_with_path(tree)]


def _wiring(program: core.Jaxpr) -> list[Any]:
    """Each operation and where its inputs come from, without any shapes."""
    made = [var for equation in program.eqns for var in equation.outvars]
    numbers = {var: n for n, var in enumerate([*program.constvars, *program.invars, *made])}

    def sources(atoms: Any) -> list[Any]:
        return [_contents(a.val) if isinstance(a, core.Literal) else numbers[a] for a in atoms]

    steps = [(each.primitive, sources(each.invars), len(each.outvars)) for each in program.eqns]
    return [len(program.constvars), len(program.invars), steps, sources(program.outvars)]


def _settings(equation: core.JaxprEqn) -> dict[str, Any]:
    settings = {key: value for key, value in equation.params.items() if key not in _IMPLIED}
    if "fill_value" in settings:  # often NaN, which does not equal itself
        settings["fill_value"] = repr(settings["fill_value"])
    return settings


def _inner_programs(equation: core.JaxprEqn) -> list[Any]:
    """Unlike `core.jaxprs_in_params`, with their constants."""
    values = jax.tree.leaves(equation.params)
    return [value for value in values if isinstance(value, core.Jaxpr | core.ClosedJaxpr)]


def _shapes(equation: core.JaxprEqn) -> list[tuple[int, ...]]:
    return [getattr(var.aval, "shape", ()) for var in (*equation.invars, *equation.outvars)]


def _same_value(one: Any, other: Any) -> bool:
    if isinstance(one, jax.core.Tracer) or isinstance(other, jax.core.Tracer):
        return one is other
    return one is other or _contents(one) == _contents(other)


def _contents(value: Any) -> tuple[Any, ...]:
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    return array.dtype, array.shape, array.tobytes()
