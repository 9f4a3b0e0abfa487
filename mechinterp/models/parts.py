"""What the token models share: weights with plain normal initial values, products, activations."""

import contextlib
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Integer

from ..errors import UsageError, require_choice

_MOST_ONE_HOT = 1024
_VECTOR = 16  # float32 numbers in a CPU's widest register

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": partial(jax.nn.gelu, approximate=True),
    "silu": jax.nn.silu,
    "tanh": jnp.tanh,
    "square": jnp.square,
}


@dataclass(frozen=True)
class Products:
    """Matrix products in a model's `dtype`, and so those of the gradient too.

    Each rounds its own operands and returns float32. So sums, softmaxes and sites stay float32, and
    no float32 factor, such as a traced attention rate, can promote a later product.
    """

    dtype: str

    @classmethod
    def of(cls, dtype: Any) -> Self:
        """From a type or its name."""
        if dtype is not None and not isinstance(dtype, str):
            with contextlib.suppress(TypeError, ValueError):
                dtype = jnp.dtype(dtype).name
        require_choice("model.dtype", str(dtype), ("float32", "bfloat16", "float16"))
        return cls(dtype)

    def matmul(self, a: Array, b: Array) -> Array:
        return self._apply(operator.matmul, a, b)

    def einsum(self, subscripts: str, a: Array, b: Array) -> Array:
        return self._apply(partial(jnp.einsum, subscripts), a, b)

    def _apply(self, product: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
        if self.dtype == "float32":  # no cast, so that float64 weights keep their precision
            return product(a, b)
        return product(jnp.asarray(a, self.dtype), jnp.asarray(b, self.dtype)).astype(jnp.float32)


def highest_by_default() -> Any:
    """Left to itself, a GPU multiplies float32 as TF32, and a TPU as bfloat16."""
    return jax.default_matmul_precision(jax.default_matmul_precision.value or "highest")


def look_up(table: Float[Array, "token ..."], tokens: Integer[Array, "..."]) -> Float[Array, "..."]:
    """table[tokens]. An accelerator multiplies a small table by one-hot rows instead.

    There the gradient of indexing is a scatter, which adds up in another order every time.
    """
    table = jnp.asarray(table)
    if len(table) > _MOST_ONE_HOT:
        return table[tokens]

    def by_product() -> Array:
        rows = jax.nn.one_hot(jnp.asarray(tokens, int), len(table), dtype=table.dtype)
        return jnp.tensordot(rows, table, 1, precision="highest")

    return jnp.asarray(jax.lax.platform_dependent(cpu=lambda: table[tokens], default=by_product))


def padded_columns(matrix: Float[Array, "rows columns"]) -> Float[Array, "rows padded"]:
    """With zeros, to whole vectors. A CPU's product is 1.6 times as fast at 64 columns as at 59."""
    return jnp.pad(matrix, ((0, 0), (0, -matrix.shape[1] % _VECTOR)))


def normal_weight(
    module: nn.Module, name: str, shape: tuple[int, ...], fan: float, scale: float
) -> Float[Array, "..."]:
    """A weight that starts untruncated normal, with standard deviation scale / √fan."""

    def draw(key: Array) -> Array:
        if module.has_variable("params", name):  # Linen then asks only for the shape
            return jax.lax.full(shape, 0, jnp.float32)
        return jax.random.normal(key, shape, jnp.float32) * (scale / math.sqrt(fan))

    return module.param(name, draw)


def zero_bias(module: nn.Module, name: str, shape: tuple[int, ...]) -> Float[Array, "..."]:
    return module.param(name, nn.initializers.zeros, shape, jnp.float32)


def add_bias(x: Array, bias: Array) -> Array:
    """The same bias at every place along the leading axes."""
    return x + jax.lax.broadcast_to_rank(bias, x.ndim)


class Weight(nn.Module):
    """One matrix in a scope of its own, as in embed/W_E."""

    weight_name: str
    shape: tuple[int, int]
    fan: float
    scale: float

    @nn.compact
    def __call__(self) -> Float[Array, "rows columns"]:
        return normal_weight(self, self.weight_name, self.shape, self.fan, self.scale)


class Unembed(nn.Module):
    classes: int
    fan: float
    scale: float
    bias: bool
    products: Products

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch width"], tied: Float[Array, "class width"] | None = None
    ) -> Float[Array, "*batch class"]:
        if tied is None:
            W_U = normal_weight(self, "W_U", (x.shape[-1], self.classes), self.fan, self.scale)
            logits = self.products.matmul(x, W_U)
        else:
            logits = self.products.einsum("...d,cd->...c", x, tied)
        return add_bias(logits, zero_bias(self, "b_U", (self.classes,))) if self.bias else logits


def tokens_and_mask(inputs: Any) -> tuple[Any, Any]:
    """Of tokens [example, position], or a pair of them and a mask. Without one it is None."""
    if hasattr(inputs, "scored"):  # a pair too, but its mask is not of padding
        raise UsageError("These sequences come with a loss mask. Give the model their `.tokens`.")
    parts = inputs if isinstance(inputs, tuple) else (inputs,)
    shapes = [getattr(part, "shape", type(part).__name__) for part in parts]
    if len(parts) > 2 or len(set(shapes)) != 1 or getattr(parts[0], "ndim", None) != 2:
        raise UsageError(
            "Sequences are an array of tokens [example, position], or a pair (tokens, mask) of one "
            f"shape; got {' and '.join(map(str, shapes))}."
        )
    return parts[0], parts[1] if len(parts) == 2 else None


def nan_where_unknown(
    values: Float[Array, "batch ..."], tokens: Integer[Array, "batch position"], vocabulary: int
) -> Float[Array, "batch ..."]:
    """NaN for each example with a token outside the vocabulary. Traced tokens cannot be refused."""
    tokens = jnp.asarray(tokens, int)  # a narrow type may not hold the vocabulary's size
    is_known = jnp.all((tokens >= 0) & (tokens < vocabulary), axis=1)
    return jnp.where(jnp.expand_dims(is_known, range(1, values.ndim)), values, jnp.nan)


def check_tokens(tokens: np.ndarray, vocabulary: int) -> None:
    """JAX clamps an index that is out of range, so a bad token would train without an error."""
    if tokens.ndim != 2 or tokens.dtype.kind not in "iu":
        raise UsageError(
            "This model takes integer tokens of shape [example, position]; "
            f"got {tokens.dtype} of shape {tokens.shape}."
        )
    if tokens.min() < 0 or tokens.max() >= vocabulary:
        raise UsageError(
            f"The tokens run from {tokens.min()} to {tokens.max()}, "
            f"but the model's vocabulary is {vocabulary}."
        )
