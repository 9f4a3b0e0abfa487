"""The transformer of Zhong et al. (2023): no LayerNorm, and an attention rate.

Weights and sites have TransformerLens's names and shapes.
"""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Integer, PyTree

from ..errors import Bounds, UsageError, require_choice, require_integer
from .blocks import Block, BlockSettings
from .deep_transformer import MOST_POSITIONS, deep_logits
from .fast_transformer import one_layer_logits
from .parts import ACTIVATIONS, Products, Unembed, Weight, check_tokens, look_up, nan_where_unknown
from .sites import Site, no_sites, within

_SCORES_AN_EXAMPLE = 16  # past that, a table of every pair's score costs more than it saves


class Transformer(nn.Module):
    """The transformer of Zhong et al. (2023): no norms, and logits at the last position only.

    With attention rate α, each head mixes values by α · softmax(scores) + (1 − α). The constant is
    a matrix of ones, so α = 0 sums the values and α = 1 is ordinary attention.

    Args:
        vocabulary: the number of tokens.
        width: the size of the residual stream.
        depth: the number of layers.
        heads: the attention heads in each layer.
        activation: "relu", "gelu" (exact), "gelu_tanh", "silu", "tanh" or "square".
        attention_rate: α, from 0 to 1.
        init_scale: multiplies every initial weight.
        causal: a position attends only to itself and earlier ones, in both parts of the mix.
        mlp_in_scale: multiplies the initial W_in as well. Nanda et al. (2023) have 2.
        classes: the number of logits. By default the vocabulary.
        head_size: the size of a head's queries, keys and values. By default width // heads.
        mlp_width: the neurons in each MLP. By default 4 × width.
        biases: add TransformerLens's b_Q, b_K, b_V, b_O and b_U. The MLP always has its two.
        dtype: the type of the matrix products: "float32", "bfloat16" or "float16", or that type
            itself. Weights, sites and logits stay float32.
    """

    vocabulary: int
    width: int = 128
    depth: int = 1
    heads: int = 4
    activation: str = "relu"
    attention_rate: float = 1.0
    init_scale: float = 1.0
    causal: bool = False
    mlp_in_scale: float = 1.0
    classes: int | None = None
    head_size: int | None = None
    mlp_width: int | None = None
    biases: bool = False
    dtype: DTypeLike = "float32"

    VMAPPABLE: ClassVar[dict[str, Bounds]] = {
        "attention_rate": Bounds(0, 1),
        "init_scale": Bounds(0),
    }
    SHORTCUTS: ClassVar[dict[str, float]] = {"attention_rate": 0.0}

    def __post_init__(self) -> None:
        require_integer("model.vocabulary", self.vocabulary, 2)
        require_integer("model.heads", self.heads, 1)
        require_integer("model.width", self.width, self.heads, 2**20)
        require_integer("model.depth", self.depth, 1, 64)
        require_choice("model.activation", self.activation, ACTIVATIONS)
        Products.of(self.dtype)
        Bounds(0).check("model.mlp_in_scale", self.mlp_in_scale)
        for name in ("classes", "head_size", "mlp_width"):
            if (size := getattr(self, name)) is not None:
                require_integer(f"model.{name}", size, 1, 2**22)
        for name, bounds in self.VMAPPABLE.items():
            if isinstance(value := getattr(self, name), int | float):  # else traced
                bounds.check(f"model.{name}", value)
        super().__post_init__()

    @nn.compact
    def __call__(
        self, tokens: Integer[Array, "batch position"], site: Site = no_sites
    ) -> Float[Array, "batch class"]:
        if self.attention_rate is None:
            raise UsageError(
                "This model stands for networks that may differ in attention rate. "
                "Call a Network, which has its own, or use model.clone(attention_rate=...)."
            )
        width, scale, classes = self.width, self.init_scale, self.classes or self.vocabulary
        embed = Weight("W_E", (self.vocabulary, width), width, scale, name="embed")
        pos_embed = Weight("W_pos", (tokens.shape[1], width), width, scale, name="pos_embed")

        embedded = look_up(embed(), tokens)
        x = site("hook_embed", nan_where_unknown(embedded, tokens, self.vocabulary))
        x += site("hook_pos_embed", jnp.broadcast_to(pos_embed(), x.shape))
        settings = self._settings()
        for layer in range(self.depth):
            block = Block(settings, name=f"blocks_{layer}")
            x = block(x, within(f"blocks.{layer}", site))
        unembed = Unembed(classes, classes, scale, self.biases, settings.products, name="unembed")
        logits = unembed(x[:, -1])
        return nan_where_unknown(logits, tokens, self.vocabulary)  # an edit may have hidden it

    @nn.nowrap
    def neuron_to_logit_map(self, params: PyTree) -> Float[Array, "neuron class"]:
        """What each neuron of the last layer adds to the logits: W_out W_U, as [neuron, class].

        Args:
            params: one network's weights.
        """
        W_out = params[f"blocks_{self.depth - 1}"]["mlp"]["W_out"]
        return jnp.matmul(W_out, params["unembed"]["W_U"], precision="highest")

    @nn.nowrap
    def check_inputs(self, tokens: np.ndarray) -> None:
        check_tokens(tokens, self.vocabulary)

    @nn.nowrap
    def has_fast_form(self, batch_size: int) -> bool:
        """Per-token tables pay only when tokens repeat within a batch."""
        return not self.biases and batch_size >= self.vocabulary

    @nn.nowrap
    def fast_form(
        self, params: PyTree, tokens: Integer[Array, "batch position"]
    ) -> Float[Array, "batch class"]:
        """The same function as `__call__`, at a fraction of the arithmetic and without sites."""
        activation, products = ACTIVATIONS[self.activation], Products.of(self.dtype)
        if self.depth == 1:
            logits = one_layer_logits(params, tokens, self.attention_rate, activation, products)
        elif tokens.shape[1] <= MOST_POSITIONS and self.vocabulary**2 <= _SCORES_AN_EXAMPLE * len(
            tokens
        ):
            logits = deep_logits(params, tokens, self.depth, self._settings())
        else:
            return jnp.asarray(self.apply({"params": params}, tokens))
        return nan_where_unknown(logits, tokens, self.vocabulary)

    @nn.nowrap
    def _settings(self) -> BlockSettings:
        return BlockSettings(
            heads=self.heads,
            head_size=self.head_size or self.width // self.heads,
            mlp_width=self.mlp_width or 4 * self.width,
            activation=self.activation,
            rate=self.attention_rate,
            causal=self.causal,
            biases=self.biases,
            scale=self.init_scale,
            mlp_in_scale=self.mlp_in_scale,
            products=Products.of(self.dtype),
        )
