"""The Hessian of a mean loss, from its products with vectors on all the data."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ...errors import require_integer
from ..chunks import is_traced, require_room
from ..sources import key_of
from ..statistics import student_margin
from .landscape import Landscape, Weights

_BASIS, _MOST_RESTARTS = 32, 30
_AIM, _TOLERANCE = 1e-4, 1e-3  # of the residual, over the eigenvalue

Product = Callable[[Weights], Weights]


class Curvature(NamedTuple):
    """The Hessian's largest eigenvalues and its trace, as `curvature` finds them.

    Attributes:
        eigenvalues: the largest, in falling order.
        trace: the estimate of the sum of all eigenvalues.
        trace_low, trace_high: the ends of its 95% interval over the random probes.
    """

    eigenvalues: Float[Array, "*run count"]
    trace: Float[Array, "*run"]
    trace_low: Float[Array, "*run"]
    trace_high: Float[Array, "*run"]


def sharpness(
    loss: Any,
    params: PyTree = None,
    data: PyTree = None,
    key: Any = None,
    *,
    chunk_size: int = 1024,
) -> Float[Array, ""]:
    """The largest eigenvalue of the Hessian of the mean loss on all the data (Cohen et al. 2021).

    It is the most positive one, not the largest in size. Lanczos's iteration goes on until an
    eigenvalue is certain to lie within 0.1% of the result, which is NaN if that is never so.

    Args:
        loss: `loss(params, batch)`, a mean over examples. Or a `Run`, which brings its own weights,
            training examples and key.
        params: the weights at which the Hessian is taken.
        data: arrays with examples on the first axis. None, for a loss that needs no batch.
        key: a random key or a seed, which draws the first vector.
        chunk_size: how many examples are taken at a time.
    """
    return _checked(loss, params, data, key, 1, 0, chunk_size).eigenvalues[0]


def curvature(
    loss: Any,
    params: PyTree = None,
    data: PyTree = None,
    key: Any = None,
    *,
    count: int = 5,
    probes: int = 128,
    chunk_size: int = 1024,
) -> Curvature:
    """The Hessian's `count` largest eigenvalues, each as `sharpness` finds it, and its trace.

    Each is sought at right angles to those before, so a repeated eigenvalue is found as often as it
    occurs. The trace is their sum, plus the mean of zᵀHz over `probes` vectors z of random signs,
    with those eigenvectors projected out (Hutchinson 1989). With no more weights than probes, it
    is exact.

    Args:
        loss: `loss(params, batch)`, a mean over examples. Or a `Run`, which brings its own weights,
            training examples and key.
        params: the weights at which the Hessian is taken.
        data: arrays with examples on the first axis. None, for a loss that needs no batch.
        key: a random key or a seed, which draws the first vectors and the probes.
        count: how many eigenvalues to find.
        probes: how many random vectors estimate the rest of the trace. At least 2.
        chunk_size: how many examples are taken at a time.
    """
    require_integer("probes", probes, 2)
    return _checked(loss, params, data, key, count, probes, chunk_size)


def _checked(
    loss: Any, params: PyTree, data: PyTree, key: Any, count: int, probes: int, chunk_size: int
) -> Curvature:
    landscape = Landscape.of(loss, params, data, chunk_size)
    key = key_of(loss, key)
    size = len(landscape.centre)
    require_integer(f"With {size:,} weights, the count of eigenvalues", count, 1, size)
    require_room("Lanczos's basis", (_BASIS + count, size), "Take the loss of fewer weights.")
    with jax.default_matmul_precision("highest"):
        found: Curvature = _curvature(landscape, key, count, probes, chunk_size)
    if not is_traced(found) and jnp.isnan(found.eigenvalues).any():
        warnings.warn("The Hessian is not finite, or an eigenvalue did not converge.", stacklevel=3)
    return found


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _curvature(
    landscape: Landscape, key: PRNGKeyArray, count: int, probes: int, chunk_size: int
) -> Curvature:
    centre = landscape.centre

    def product(vector: Weights) -> Weights:
        times = functools.partial(landscape.hessian_times, centre, vector)
        return jnp.asarray(landscape.mean(times, chunk_size))

    def find_next(vectors: Array, index: Array) -> tuple[Array, Array]:
        start = jax.random.normal(jax.random.fold_in(key, index), centre.shape, centre.dtype)
        value, vector = _largest(product, vectors, len(centre) - index, start)
        return vectors.at[index].set(vector), value

    none_yet = jnp.zeros((count, len(centre)), centre.dtype)
    vectors, values = jax.lax.scan(find_next, none_yet, jnp.arange(count))

    def rest_along(probe: Weights) -> Float[Array, ""]:
        return (probe := _without(vectors, probe)) @ product(probe)

    def rest_along_signs(key: PRNGKeyArray) -> Float[Array, ""]:
        return rest_along(jax.random.rademacher(key, centre.shape, centre.dtype))

    if not probes:
        rest, margin = jnp.zeros(()), jnp.zeros(())
    elif len(centre) <= probes:
        rest = jax.lax.map(rest_along, jnp.eye(len(centre), dtype=centre.dtype)).sum()
        margin = jnp.zeros(())
    else:
        keys = jax.random.split(jax.random.fold_in(key, count), probes)
        draws = jax.lax.map(rest_along_signs, keys)
        rest, margin = draws.mean(), student_margin(draws.std(ddof=1), probes)
    trace = values.sum() + rest
    found = (jnp.sort(values, descending=True), trace, trace - margin, trace + margin)
    return Curvature(*(jnp.where(landscape.is_mean, each, jnp.nan) for each in found))


class _Lanczos(NamedTuple):
    basis: Float[Array, "*run basis weight"]
    projected: Float[Array, "*run basis basis"]
    """The Hessian in that basis."""
    size: Array
    products: Array
    value: Array
    coordinates: Float[Array, "*run basis"]
    """Of the best vector so far."""
    residual: Array
    """‖Hv − value · v‖, over the value's size."""


def _largest(
    product: Product, found: Float[Array, "count weight"], room: Array, start: Weights
) -> tuple[Float[Array, ""], Weights]:
    """The top eigenpair in the `room` dimensions at right angles to the rows of `found`."""
    places, dtype = jnp.arange(_BASIS), start.dtype

    def from_vector(vector: Weights) -> Float[Array, "basis weight"]:
        vector = _without(found, _without(found, vector))
        return jnp.zeros((_BASIS, len(start)), dtype).at[0].set(vector / jnp.linalg.norm(vector))

    def extend(state: _Lanczos) -> _Lanczos:
        is_full = state.size == _BASIS
        basis = jnp.where(is_full, from_vector(state.coordinates @ state.basis), state.basis)
        last = jnp.where(is_full, 0, state.size)
        image = product(basis[last])
        projected = state.projected.at[last].set(basis @ image).at[:, last].set(basis @ image)
        for _ in range(2):  # once leaves too much in float32
            image = _without(basis, _without(found, image))
        length = jnp.linalg.norm(image)

        in_use = places <= last
        projected = jnp.where(in_use[:, None] & in_use[None], projected, 0)
        scale = jnp.linalg.norm(projected)
        # The unused places get a value below all others, and so are never the top.
        values, vectors = _eigh(projected - jnp.diag(~in_use * (2 * scale + 1e-30)))
        value, coordinates = values[-1], vectors[:, -1] * in_use
        # Beside a large negative eigenvalue, one near zero is known only to rounding error.
        magnitude = jnp.maximum(jnp.abs(value), 1e-3 * scale + 1e-30)
        residual = jnp.where(last + 1 == room, 0, length * jnp.abs(coordinates[last]) / magnitude)
        basis = basis.at[last + 1].set(image / jnp.maximum(length, 1e-30), mode="drop")
        return _Lanczos(
            basis, projected, last + 1, state.products + 1, value, coordinates, residual
        )

    def goes_on(state: _Lanczos) -> Array:
        return (state.residual > _AIM) & (state.products < _BASIS * _MOST_RESTARTS)

    zero, nothing = jnp.zeros((), int), jnp.zeros(_BASIS, dtype)
    first = _Lanczos(
        from_vector(start), jnp.diag(nothing), zero, zero, nothing[0], nothing, nothing[0] + 1
    )
    end = jax.lax.while_loop(goes_on, extend, first)
    return jnp.where(end.residual <= _TOLERANCE, end.value, jnp.nan), end.coordinates @ end.basis


def _eigh(matrix: Float[Array, "basis basis"]) -> Any:
    """On a CPU, one matrix at a time: two batches at once can deadlock XLA's threads."""
    in_turn = sequential_vmap(lambda one: jnp.linalg.eigh(one))  # it would trace the defaults
    return jax.lax.platform_dependent(matrix, cpu=in_turn, default=jnp.linalg.eigh)


def _without(rows: Float[Array, "row weight"], vector: Weights) -> Weights:
    """The rows are orthonormal, or zero."""
    return vector - (rows @ vector) @ rows
