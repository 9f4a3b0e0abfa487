"""An MLP on tokens: the "linear" models of Zhong et al. (2023), and those of McCracken et al."""

import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Integer, PyTree

from ..errors import Bounds, require_choice, require_integer
from .parts import (
    ACTIVATIONS,
    Products,
    Unembed,
    Weight,
    add_bias,
    check_tokens,
    highest_by_default,
    look_up,
    nan_where_unknown,
    normal_weight,
    zero_bias,
)
from .sites import Site, no_sites


class MLP(nn.Module):
    """Maps token sequences to logits through an embedding, hidden layers and an unembedding.

    Args:
        vocabulary: the number of tokens.
        width: the neurons in each hidden layer.
        depth: the number of hidden layers.
        combine: how the first layer L takes the embeddings x₁ and x₂. "sum" is L(x₁ + x₂),
            "sum_after" is L(x₁) + L(x₂), and "concatenate" is L([x₁; x₂]).
        classes: the number of logits. By default the vocabulary.
        embedding_width: the size of a token's embedding. By default `width`, or half of it to
            concatenate.
        init_scale: multiplies every initial weight.
        activation: "relu", "gelu" (exact), "gelu_tanh", "silu", "tanh" or "square".
        one_hot: the embeddings are one-hot vectors, and there is no table to learn.
        biases: whether the hidden layers have biases.
        output_bias: whether the logits have one.
        initializer: under "uniform", the embedding starts normal with variance 2 / width, the
            unembedding with 1 / width, and each layer's weights and biases uniform on ±1 / √fan-in.
            Under "he", weights are normal with variance 2 / fan-in, and biases zero.
        dtype: the type of the matrix products, as in `Transformer`.
    """

    vocabulary: int
    width: int = 256
    depth: int = 1
    combine: str = "sum"
    classes: int | None = None
    embedding_width: int | None = None
    init_scale: float = 1.0
    activation: str = "relu"
    one_hot: bool = False
    biases: bool = True
    output_bias: bool = False
    initializer: str = "uniform"
    dtype: DTypeLike = "float32"

    VMAPPABLE: ClassVar[dict[str, Bounds]] = {"init_scale": Bounds(0)}

    def __post_init__(self) -> None:
        require_integer("model.vocabulary", self.vocabulary, 2)
        require_integer("model.width", self.width, 2, 2**20)
        require_integer("model.depth", self.depth, 1, 64)
        require_choice("model.combine", self.combine, ("sum", "sum_after", "concatenate"))
        require_choice("model.activation", self.activation, ACTIVATIONS)
        require_choice("model.initializer", self.initializer, ("uniform", "he"))
        Products.of(self.dtype)
        for name in ("classes", "embedding_width"):
            if (size := getattr(self, name)) is not None:
                require_integer(f"model.{name}", size, 1, 2**22)
        if isinstance(self.init_scale, int | float):  # else traced
            self.VMAPPABLE["init_scale"].check("model.init_scale", self.init_scale)
        super().__post_init__()

    @nn.compact
    def __call__(
        self, tokens: Integer[Array, "batch position"], site: Site = no_sites
    ) -> Float[Array, "batch class"]:
        width, scale, is_he = self.width, self.init_scale, self.initializer == "he"
        concatenates, products = self.combine == "concatenate", Products.of(self.dtype)
        if self.one_hot:
            embedded = jax.nn.one_hot(jnp.asarray(tokens, int), self.vocabulary, dtype=jnp.float32)
        else:
            size = self.embedding_width or (width // 2 if concatenates else width)
            fan = (self.vocabulary if is_he else width) / 2
            W_E = Weight("W_E", (self.vocabulary, size), fan, scale, name="embed")()
            embedded = look_up(W_E, tokens)

        x = site("hook_embed", nan_where_unknown(embedded, tokens, self.vocabulary))
        if self.combine != "sum_after":
            x = x.reshape(len(x), -1) if concatenates else x.sum(axis=1)
        for layer in range(self.depth):
            pre = _Affine(width, scale, self.biases, is_he, products, name=f"layers_{layer}")(x)
            pre = site(f"layers.{layer}.hook_pre", pre.sum(axis=1) if pre.ndim == 3 else pre)
            x = site(f"layers.{layer}.hook_post", ACTIVATIONS[self.activation](pre))
        classes, fan = self.classes or self.vocabulary, width / 2 if is_he else width
        logits = Unembed(classes, fan, scale, self.output_bias, products, name="unembed")(x)
        return nan_where_unknown(logits, tokens, self.vocabulary)  # an edit may have hidden it

    @nn.nowrap
    def neuron_to_logit_map(self, params: PyTree) -> Float[Array, "neuron class"]:
        """What each neuron of the last layer adds to the logits, as [neuron, class].

        Args:
            params: one network's weights.
        """
        return jnp.asarray(params["unembed"]["W_U"])

    @nn.nowrap
    def check_inputs(self, tokens: np.ndarray) -> None:
        check_tokens(tokens, self.vocabulary)

    @nn.nowrap
    def has_fast_form(self, batch_size: int) -> bool:
        """Tables pay when tokens repeat within a batch, and always beat multiplying by one-hots."""
        return self.one_hot or batch_size > self.vocabulary

    @nn.nowrap
    def first_layer_tables(
        self, params: PyTree, positions: int = 2
    ) -> tuple[Float[Array, "position token neuron"], Float[Array, "neuron"]]:
        """The first preactivation is the bias plus tables[t, token at t], summed over positions."""
        first, matmul = params["layers_0"], Products.of(self.dtype).matmul
        concatenates = self.combine == "concatenate"
        blocks = jnp.reshape(first["W"], (positions if concatenates else 1, -1, self.width))
        with highest_by_default():
            tables = blocks if self.one_hot else matmul(params["embed"]["W_E"], blocks)
        bias = jnp.asarray(first["b"]) if self.biases else jnp.zeros(self.width, tables.dtype)
        copies = positions if self.combine == "sum_after" else 1
        return jnp.broadcast_to(tables, (positions, *tables.shape[1:])), copies * bias

    @nn.nowrap
    def fast_form(
        self, params: PyTree, tokens: Integer[Array, "batch position"]
    ) -> Float[Array, "batch class"]:
        """The same function as `__call__`, with the first layer as a sum of rows of tables."""
        tables, bias = self.first_layer_tables(params, tokens.shape[1])
        rows = [look_up(table, tokens[:, t]) for t, table in enumerate(tables)]
        activation, matmul = ACTIVATIONS[self.activation], Products.of(self.dtype).matmul
        x = activation(sum(rows, bias[None]))
        for layer in (params[f"layers_{index}"] for index in range(1, self.depth)):
            x = activation(matmul(x, layer["W"]) + (layer["b"][None] if "b" in layer else 0))
        unembed = params["unembed"]
        logits = matmul(x, unembed["W_U"]) + (unembed["b_U"][None] if "b_U" in unembed else 0)
        return nan_where_unknown(logits, tokens, self.vocabulary)


class _Affine(nn.Module):
    width: int
    scale: float
    has_bias: bool
    is_he: bool
    products: Products

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch width"]:
        fan, shape = x.shape[-1], (x.shape[-1], self.width)
        if self.is_he:
            y = self.products.matmul(x, normal_weight(self, "W", shape, fan / 2, self.scale))
            return add_bias(y, zero_bias(self, "b", shape[1:])) if self.has_bias else y

        def draw(key: Array, shape: tuple[int, ...]) -> Array:
            return jax.random.uniform(key, shape, jnp.float32, -1, 1) * (
                self.scale / math.sqrt(fan)
            )

        y = self.products.matmul(x, self.param("W", draw, shape))
        return add_bias(y, self.param("b", draw, shape[1:])) if self.has_bias else y
