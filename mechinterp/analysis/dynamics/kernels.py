"""Lazy or rich: how far the tangent kernel and the weights move from where they started."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float, PyTree

from ...errors import UsageError, require_function, require_integer
from ...models.network import Network
from ..chunks import count_of, require_room
from ..sources import as_pytree, as_reals, is_run, require_same_shapes

_RUN_EXAMPLES = 128
_JACOBIAN_ENTRIES = 2**24

Kernel = Float[Array, "example example"]


def tangent_kernel(
    function: Any, params: PyTree = None, inputs: PyTree = None, *, chunk_size: int | None = None
) -> Kernel:
    """The empirical neural tangent kernel of some examples (Jacot et al. 2018).

    K[i, j] = Σ ∇f(xᵢ) · ∇f(xⱼ), over the outputs and all the weights.

    Args:
        function: `function(params, inputs)`, which gives an array with a row for each example. Or a
            `Network` or a `Run`, which has its own weights.
        params: the weights. For a `Network` or a `Run`, by default its own.
        inputs: examples on the first axis. For a `Run`, by default its first 128 training inputs.
        chunk_size: the rows of a Jacobian that are held at a time. By default 64 MB of them.

    Returns:
        K, as [example, example].
    """
    if is_run(function):
        inputs = _first_examples(function).inputs if inputs is None else inputs
        function = function.network
    if isinstance(function, Network):
        if inputs is None:
            raise UsageError("Give the examples as inputs=.")
        function.check(inputs)
        params = function.params if params is None else params
        require_same_shapes("params, and the network's own weights,", params, function.params)
        function = Partial(_with_weights, function.replace(params=None))
    require_function("The model", function, "params", "inputs")
    params, count = as_reals(params), count_of(inputs, "example")
    require_room("The kernel", (count, count), "Give fewer inputs.")
    if chunk_size is None:
        chunk_size = max(_JACOBIAN_ENTRIES // sum(x.size for x in jax.tree.leaves(params)), 1)
    require_integer("chunk_size", chunk_size, 1)
    outputs = jax.eval_shape(function, params, inputs)
    if getattr(outputs, "shape", ())[:1] != (count,):
        shown = jax.tree.map(lambda leaf: leaf.shape, outputs)
        raise UsageError(f"The model must give one array with {count} rows; got {shown}.")
    size, columns = math.ceil(count / math.ceil(count / chunk_size)), outputs.size // count
    with jax.default_matmul_precision("highest"):
        return jnp.asarray(_kernel(as_pytree(function), params, inputs, size, columns))


def kernel_movement(kernel: Any, start: Any = None, *, normalize: bool = False) -> Float[Array, ""]:
    """How far the tangent kernel has moved: ‖K − K₀‖ / ‖K₀‖, in the Frobenius norm.

    It stays near 0 in lazy training.

    Args:
        kernel: K, as [example, example]. Or a `Run`, whose kernel is taken on its first 128
            training inputs.
        start: K₀. Beside a `Run` it may be a run or a network too, and is by default that run's
            snapshot at step 0.
        normalize: give 1 − cos(K, K₀) instead, which a mere change of scale leaves at 0.
    """
    if is_run(kernel):
        start = kernel.at(0) if start is None else start
        if is_run(start) or isinstance(start, Network):
            start = tangent_kernel(start, inputs=_first_examples(kernel).inputs)
        kernel = tangent_kernel(kernel)
    now, before = _square(kernel), _square(start)
    require_same_shapes("The two kernels", now, before)
    if normalize:  # half the squared distance keeps its digits where 1 − cos would not
        return jnp.sum((now / jnp.linalg.norm(now) - before / jnp.linalg.norm(before)) ** 2) / 2
    return jnp.asarray(jnp.linalg.norm(now - before) / jnp.linalg.norm(before))


def kernel_alignment(kernel: Any, labels: ArrayLike | None = None) -> Float[Array, ""]:
    """How well a kernel matches the labels: the cosine of the centred K and YYᵀ.

    For one column of labels it is yᵀKy / (‖K‖‖y‖²) (Cortes et al. 2012).

    Args:
        kernel: K, as [example, example]. Or a `Run`, whose kernel is taken on its first 128
            training inputs.
        labels: Y, with a row for each example. Integers are classes, and stand for their one-hot
            rows. For a `Run`, by default its own.
    """
    if is_run(kernel):
        labels = _first_examples(kernel).labels if labels is None else labels
        kernel = tangent_kernel(kernel)
    own = _square(kernel)
    if np.shape(labels)[:1] != own.shape[:1]:  # type: ignore[arg-type]
        raise UsageError(f"The kernel has {len(own)} examples, and needs as many labels.")
    targets = jnp.asarray(labels).reshape(len(own), -1)
    if jnp.issubdtype(targets.dtype, jnp.floating):
        targets -= targets.mean(axis=0, keepdims=True)
        ideal = jnp.matmul(targets, targets.T, precision="highest")
    else:
        ideal = (targets[:, None] == targets[None]).sum(axis=2, dtype=own.dtype)
    own, ideal = _centred(own), _centred(ideal)
    return jnp.asarray(jnp.sum(own * ideal) / (jnp.linalg.norm(own) * jnp.linalg.norm(ideal)))


def weight_distance(
    params: Any, start: PyTree = None, *, relative: bool = False
) -> Float[Array, ""]:
    """The Euclidean distance ‖w − w₀‖ between two sets of weights, over all their arrays.

    Args:
        params: w, as weights, a `Network` or a `Run`.
        start: w₀, in any of those forms. For a `Run`, by default its snapshot at step 0.
        relative: divide by ‖w₀‖.
    """
    start = params.at(0) if is_run(params) and start is None else start
    params, start = (
        x.params if is_run(x) or isinstance(x, Network) else x for x in (params, start)
    )
    require_same_shapes("The two sets of weights", params, start)
    now, before = (ravel_pytree(as_reals(each))[0] for each in (params, start))
    return jnp.asarray(jnp.linalg.norm(now - before) / (jnp.linalg.norm(before) if relative else 1))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _kernel(function: Partial, params: PyTree, inputs: PyTree, size: int, columns: int) -> Kernel:
    count = count_of(inputs, "example")
    chunks = jnp.minimum(jnp.arange(count + -count % size), count - 1).reshape(-1, size)

    def jacobian(rows: Array, column: Array) -> list[Float[Array, "row weight"]]:
        def output(params: PyTree, row: Array) -> Float[Array, ""]:
            batch = jax.tree.map(lambda leaf: leaf[row][None], inputs)
            return jnp.ravel(function(params, batch))[column]

        gradients = jax.vmap(jax.grad(output), (None, 0))(params, rows)
        return [leaf.reshape(size, -1) for leaf in jax.tree.leaves(gradients)]

    def band(rows: Array, column: Array) -> Float[Array, "row example"]:
        left = jacobian(rows, column)

        def block(right: list[Array]) -> Float[Array, "row row"]:
            return jnp.asarray(sum(a @ b.T for a, b in zip(left, right, strict=True)))

        if len(chunks) == 1:
            return block(left)
        blocks = jax.lax.map(lambda others: block(jacobian(others, column)), chunks)
        return jnp.transpose(blocks, (1, 0, 2)).reshape(size, -1)

    def add_column(column: Array, kernel: Kernel) -> Kernel:
        bands = jax.lax.map(lambda rows: band(rows, column), chunks)
        return kernel + jnp.reshape(bands, (chunks.size, -1))[:count, :count]

    empty = jnp.zeros((count, count), jnp.result_type(*jax.tree.leaves(params)))
    return jnp.asarray(jax.lax.fori_loop(0, columns, add_column, empty))


def _with_weights(network: Network, params: PyTree, inputs: PyTree) -> Any:
    return network.replace(params=params)(inputs)


def _first_examples(run: Any) -> Any:
    """A split is in random order, so they are a fair sample."""
    examples = run.objective[2]
    if not hasattr(examples, "labels"):
        raise UsageError("This run has no labelled examples. Give tangent_kernel some inputs=.")
    return jax.tree.map(lambda leaf: leaf[:_RUN_EXAMPLES], examples)


def _square(kernel: Any) -> Kernel:
    if len(shape := np.shape(kernel)) != 2 or shape[0] != shape[1]:
        raise UsageError(f"A kernel must be a square matrix; got the shape {shape}.")
    return jnp.asarray(kernel, float)


def _centred(kernel: Kernel) -> Kernel:
    kernel -= kernel.mean(axis=0, keepdims=True)
    return kernel - kernel.mean(axis=1, keepdims=True)
