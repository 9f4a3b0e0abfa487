"""The likeness of two sets of activations on the same examples, up to a rotation."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float, PyTree

from ...errors import UsageError, require_integer
from ...models.network import Network
from ..chunks import count_of, require_room, sum_over_chunks
from ..sources import as_pair, is_run


def cka(
    x: Any,
    y: Any,
    *,
    unbiased: bool = True,
    site: str | None = None,
    inputs: PyTree = None,
    chunk_size: int = 1024,
) -> Float[Array, ""]:
    """Linear centred kernel alignment, HSIC(X, Y) / √(HSIC(X, X) HSIC(Y, Y)).

    It is due to Kornblith et al. (2019). For n centred rows with squared lengths a and b, HSIC is
    ‖YᵀX‖² − n/(n − 2) · a·b + ΣaΣb / ((n − 1)(n − 2)), up to a factor (Song et al. 2012). On
    independent data that gives 0, and so can be negative. Without `unbiased` it is ‖YᵀX‖² alone,
    which there gives about d/(n + d).
    It is NaN if either is the same for every example; and, if `unbiased`, if all of either's
    examples are equally far apart, as one-hot rows are.

    Args:
        x, y: arrays with examples on the first axis, whose other axes may differ. Or two networks
            or runs.
        unbiased: use the HSIC that is 0 on independent data. It needs four examples.
        site: where networks or runs are read. By default their outputs.
        inputs: the examples on which networks or runs are read. By default all of the first run's
            data.
        chunk_size: how many examples are taken at a time.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(32, 4))
        >>> round(float(mi.analysis.cka(x, 3 * x[:, ::-1])), 3)  # scale and order play no part
        1.0
    """
    read, examples = _reader(x, y, site, inputs)
    require_integer("The number of examples", count_of(examples, "example"), 4 if unbiased else 2)
    with jax.default_matmul_precision("highest"):
        return jnp.asarray(_cka(read, examples, chunk_size, unbiased))


def procrustes_distance(
    x: Any,
    y: Any,
    *,
    normalize: bool = False,
    site: str | None = None,
    inputs: PyTree = None,
    chunk_size: int = 1024,
) -> Float[Array, ""]:
    """The distance between two sets of activations after the best rotation of one.

    It is the least ‖XQ − Y‖ over orthogonal Q, for centred X and Y: √(‖X‖² + ‖Y‖² − 2‖XᵀY‖). The
    last is the nuclear norm.

    Args:
        x, y: arrays with examples on the first axis, whose other axes may differ. Or two networks
            or runs.
        normalize: first scale each to a norm of 1, so that the distance lies from 0 to √2.
        site: where networks or runs are read. By default their outputs.
        inputs: the examples on which networks or runs are read. By default all of the first run's
            data.
        chunk_size: how many examples are taken at a time.
    """
    read, examples = _reader(x, y, site, inputs)
    with jax.default_matmul_precision("highest"):
        return jnp.asarray(_procrustes(read, examples, chunk_size, normalize))


def _reader(x: Any, y: Any, site: str | None, inputs: PyTree) -> tuple[Partial, PyTree]:
    """A function from some rows to both sets of features, and all the rows."""
    if is_run(x) and inputs is None:
        inputs = getattr(x.data, "inputs", None)
    x, y = as_pair(x, y, "arrays")
    if isinstance(x, Network):
        if inputs is None:
            raise UsageError("Give the examples on which to compare them, as inputs=.")
        for network in (x, y):
            network.check(inputs)
        read, examples = Partial(_reading(site), (x, y)), jax.tree.map(jnp.asarray, inputs)
    else:
        if np.shape(x)[:1] != np.shape(y)[:1] or not np.ndim(x):
            raise UsageError(
                "The two need the same examples on their first axis; got the shapes "
                f"{np.shape(x)} and {np.shape(y)}."
            )
        read, examples = Partial(_flat), (jnp.asarray(x), jnp.asarray(y))
    shapes = jax.eval_shape(read, examples)
    count, width = len(shapes[0]), max(each.shape[1] for each in shapes)
    advice = "Take fewer examples, or fewer features."
    require_room("The products of features", (min(count, width), width), advice)
    if count < width:
        return Partial(_flat), tuple(map(_narrowed, read(examples)))
    return read, examples


@functools.cache  # so that a second call finds the first one's program
def _reading(site: str | None) -> Any:
    def read(networks: tuple[Network, Network], inputs: PyTree) -> Any:
        if site is None:
            return _flat([network(inputs) for network in networks])
        found = [list(each.with_sites(inputs, [site])[1].values()) for each in networks]
        return _flat([jnp.hstack(_flat(arrays)) for arrays in found])

    return read


def _flat(arrays: Any) -> Any:
    return tuple(jnp.asarray(each, float).reshape(len(each), -1) for each in arrays)


def _narrowed(features: Float[Array, "example feature"]) -> Float[Array, "example column"]:
    """Rotated into no more columns than there are examples."""
    return jnp.linalg.qr((features - features.mean(axis=0, keepdims=True)).T, mode="r").T


def _centring(read: Partial, examples: PyTree, size: int) -> Any:
    """`read`, with each side centred and scaled to a norm of 1; and the two norms."""
    # From the first row, so that a constant feature is exactly zero.
    origin = read(jax.tree.map(lambda leaf: leaf[:2], examples))

    def shifted(batch: PyTree) -> Any:
        return jax.tree.map(lambda rows, first: rows - first[:1], read(batch), origin)

    def summed(function: Any) -> Any:
        return sum_over_chunks(lambda batch: function(shifted(batch)), examples, size)

    count = count_of(examples, "example")
    means = summed(lambda pair: [each.sum(axis=0, keepdims=True) / count for each in pair])
    squares = summed(lambda pair: jnp.stack([jnp.sum((pair[i] - means[i]) ** 2) for i in (0, 1)]))
    norms = jnp.sqrt(squares)
    scales = jnp.where(norms > 0, norms, 1)
    return lambda batch: [(z - means[i]) / scales[i] for i, z in enumerate(shifted(batch))], norms


@functools.partial(jax.jit, static_argnums=(2, 3))
def _cka(read: Partial, examples: PyTree, size: int, unbiased: bool) -> Float[Array, ""]:
    centred, _ = _centring(read, examples, size)

    def products(batch: PyTree) -> Any:
        x, y = centred(batch)
        pairs = (x, y), (x, x), (y, y)
        return [(u.T @ v, jnp.sum(u**2, axis=1) @ jnp.sum(v**2, axis=1)) for u, v in pairs]

    n = count_of(examples, "example")

    def hsic(product: Array, lengths: Array) -> Float[Array, ""]:
        bias = n / (n - 2) * lengths - 1 / (n - 1) / (n - 2) if unbiased else 0
        return jnp.where(lengths > 0, jnp.sum(product**2) - bias, 0)

    sums = sum_over_chunks(products, examples, size)
    xy, xx, yy = (hsic(*each) for each in sums)
    # Below that it is rounding error.
    is_defined = (xx > 1e-4 * sums[1][1]) & (yy > 1e-4 * sums[2][1])
    return jnp.where(is_defined, xy / jnp.sqrt(xx * yy), jnp.nan)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _procrustes(read: Partial, examples: PyTree, size: int, normalize: bool) -> Float[Array, ""]:
    centred, norms = _centring(read, examples, size)

    def padded(batch: PyTree) -> Any:
        pair = centred(batch)
        width = max(each.shape[1] for each in pair)
        return [jnp.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in pair]

    def product(batch: PyTree) -> Float[Array, "x y"]:
        x, y = padded(batch)
        return jnp.asarray(x.T @ y)

    left, _, right = jnp.linalg.svd(sum_over_chunks(product, examples, size))
    rotation, scales = left @ right, norms / norms if normalize else norms

    # The residual itself, since the formula loses half the digits of a small distance.
    def residual(batch: PyTree) -> Float[Array, ""]:
        x, y = padded(batch)
        return jnp.sum((scales[0] * x @ rotation - scales[1] * y) ** 2)

    return jnp.sqrt(sum_over_chunks(residual, examples, size))
