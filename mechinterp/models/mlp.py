"""A ReLU network on token embeddings: the "linear" models of Zhong et al. (2023)."""

import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from ..errors import Bounds, require_choice, require_integer
from .parts import Unembed, Weight, check_tokens
from .sites import Site, no_sites


class MLP(nn.Module):
    """Maps token sequences to logits through an embedding, ReLU layers and an unembedding.

    Args:
        vocabulary: the number of tokens.
        width, depth: units in each hidden layer; hidden layers.
        combine: how the first layer L takes the embeddings x₁ and x₂. "sum" is L(x₁ + x₂),
            "sum_after" is L(x₁) + L(x₂), and "concatenate" is L([x₁; x₂]).
        classes: by default the vocabulary.
        embedding_width: by default `width`, or half of it to concatenate.
        init_scale: multiplies every initial weight.

    The embedding starts normal with variance 2 / width, the unembedding with 1 / width, and each
    layer's weights and biases uniform on ±1 / √fan-in.
    """

    vocabulary: int
    width: int = 256
    depth: int = 1
    combine: str = "sum"
    classes: int | None = None
    embedding_width: int | None = None
    init_scale: float = 1.0

    VMAPPABLE: ClassVar[dict[str, Bounds]] = {"init_scale": Bounds(0)}

    def __post_init__(self) -> None:
        require_integer("model.vocabulary", self.vocabulary, 2)
        require_integer("model.width", self.width, 2, 2**20)
        require_integer("model.depth", self.depth, 1, 64)
        require_choice("model.combine", self.combine, ("sum", "sum_after", "concatenate"))
        for name in ("classes", "embedding_width"):
            if (size := getattr(self, name)) is not None:
                require_integer(f"model.{name}", size, 1, 2**22)
        if isinstance(self.init_scale, int | float):  # else traced
            self.VMAPPABLE["init_scale"].check("model.init_scale", self.init_scale)
        super().__post_init__()

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch position"], site: Site = no_sites
    ) -> Float[Array, "batch class"]:
        width, scale, concatenates = self.width, self.init_scale, self.combine == "concatenate"
        shape = (self.vocabulary, self.embedding_width or (width // 2 if concatenates else width))
        W_E = Weight("W_E", shape, width / 2, scale, name="embed")()

        x = site("hook_embed", jnp.asarray(W_E)[tokens])
        if self.combine != "sum_after":
            x = x.reshape(len(x), -1) if concatenates else x.sum(axis=1)
        for layer in range(self.depth):
            pre = _Affine(width, scale, name=f"layers_{layer}")(x)
            pre = site(f"layers.{layer}.hook_pre", pre.sum(axis=1) if pre.ndim == 3 else pre)
            x = site(f"layers.{layer}.hook_post", jax.nn.relu(pre))
        return Unembed(self.classes or self.vocabulary, width, scale, name="unembed")(x)

    @nn.nowrap
    def neuron_to_logit_map(self, params: PyTree) -> Float[Array, "neuron class"]:
        """What each neuron of the last layer adds to the logits."""
        return jnp.asarray(params["unembed"]["W_U"])

    @nn.nowrap
    def check_inputs(self, tokens: np.ndarray) -> None:
        check_tokens(tokens, self.vocabulary)

    @nn.nowrap
    def has_fast_form(self, batch_size: int) -> bool:
        return batch_size >= self.vocabulary

    @nn.nowrap
    def fast_form(
        self, params: PyTree, tokens: Int[Array, "batch position"]
    ) -> Float[Array, "batch class"]:
        """The same function as `__call__`, with the first layer as a sum of rows of tables."""
        W_E, first, positions = params["embed"]["W_E"], params["layers_0"], tokens.shape[1]
        if self.combine == "concatenate":
            tables = [W_E @ block for block in jnp.split(first["W"], positions)]
        else:
            tables = [W_E @ first["W"]] * positions
        bias = first["b"] * (positions if self.combine == "sum_after" else 1)
        x = jax.nn.relu(sum(table[tokens[:, t]] for t, table in enumerate(tables)) + bias)
        for layer in (params[f"layers_{index}"] for index in range(1, self.depth)):
            x = jax.nn.relu(x @ layer["W"] + layer["b"])
        return jnp.matmul(x, params["unembed"]["W_U"])


class _Affine(nn.Module):
    width: int
    scale: float

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch width"]:
        def draw(key: Array, shape: tuple[int, ...]) -> Array:
            limit = self.scale / math.sqrt(x.shape[-1])
            return jax.random.uniform(key, shape, jnp.float32, -1, 1) * limit

        W, b = (
            self.param("W", draw, (x.shape[-1], self.width)),
            self.param("b", draw, (self.width,)),
        )
        return x @ W + b
