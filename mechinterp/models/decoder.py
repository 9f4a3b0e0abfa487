"""A transformer that reads sequences, and gives logits at every position."""

import math
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PyTree

from ..errors import Bounds, UsageError, require_choice, require_integer
from .blocks import NORMS, Block, BlockSettings, Norm, NormSettings, Places
from .parts import (
    ACTIVATIONS,
    Products,
    Unembed,
    Weight,
    check_tokens,
    look_up,
    nan_where_unknown,
    tokens_and_mask,
)
from .sites import Site, no_sites, within

_POSITIONS = ("learned", "rotary", "none")


class Decoder(nn.Module):
    """A transformer from tokens [batch, position] to logits [batch, position, class].

    Norms precede each layer.

    Padded sequences are given as a pair `(tokens, mask)`, whose mask is true at real tokens.
    Padding, on either side, is then neither attended to nor counted as a position.
    Every matrix starts normal, with a standard deviation of init_scale / √width.

    Args:
        vocabulary: the number of tokens.
        width: the size of the residual stream.
        depth: the number of layers.
        heads: the attention heads in each layer.
        context: the most positions that learned positions serve.
        norm: "layer", "rms" or "none".
        positions: "learned", "rotary" (over the whole head, its halves paired) or "none".
        attention_only: leave out the MLPs.
        activation: "relu", "gelu" (exact), "gelu_tanh", "silu", "tanh" or "square".
        biases: in every linear map but the embeddings, and in LayerNorms that have weights.
        tied_embeddings: unembed with the embedding's transpose.
        norm_weights: whether norms have a learned gain.
        norm_epsilon: the ε under a norm's root.
        causal: a position attends only to itself and earlier ones.
        last_position_only: give logits [batch, class], at each sequence's last token.
        classes: the number of logits. By default the vocabulary.
        head_size: the size of a head's queries, keys and values. By default width // heads.
        mlp_width: the neurons in each MLP. By default 4 × width.
        init_scale: multiplies every initial matrix.
        dtype: the type of the matrix products, as in `Transformer`.
    """

    vocabulary: int
    width: int = 128
    depth: int = 2
    heads: int = 4
    context: int = 128
    norm: str = "layer"
    positions: str = "learned"
    attention_only: bool = False
    activation: str = "gelu"
    biases: bool = False
    tied_embeddings: bool = False
    norm_weights: bool = True
    norm_epsilon: float = 1e-5
    causal: bool = True
    last_position_only: bool = False
    classes: int | None = None
    head_size: int | None = None
    mlp_width: int | None = None
    init_scale: float = 1.0
    dtype: DTypeLike = "float32"

    VMAPPABLE: ClassVar[dict[str, Bounds]] = {"init_scale": Bounds(0)}

    def __post_init__(self) -> None:
        require_integer("model.vocabulary", self.vocabulary, 2)
        require_integer("model.heads", self.heads, 1)
        require_integer("model.width", self.width, 1 if self.head_size else self.heads, 2**20)
        require_integer("model.depth", self.depth, 1, 64)
        require_integer("model.context", self.context, 1, 2**20)
        require_choice("model.norm", self.norm, NORMS)
        require_choice("model.positions", self.positions, _POSITIONS)
        require_choice("model.activation", self.activation, ACTIVATIONS)
        Bounds(0).check("model.norm_epsilon", self.norm_epsilon)
        if isinstance(self.init_scale, int | float):  # else traced
            Bounds(0).check("model.init_scale", self.init_scale)
        for name in ("classes", "head_size", "mlp_width"):
            if (size := getattr(self, name)) is not None:
                require_integer(f"model.{name}", size, 1, 2**22)
        if (size := self._settings().head_size) % 2 and self.positions == "rotary":
            raise UsageError(f"Rotary positions need an even head size; got {size}.")
        if self.tied_embeddings and self.classes not in (None, self.vocabulary):
            raise UsageError("With tied embeddings, the classes are the vocabulary.")
        super().__post_init__()

    @nn.compact
    def __call__(
        self, inputs: Any, site: Site = no_sites, *, _first: int = 0
    ) -> Float[Array, "batch *position class"]:
        tokens, mask = tokens_and_mask(inputs)
        self._check_length(tokens.shape[1])
        places = None
        if mask is not None:
            mask = jnp.asarray(mask, bool)
            tokens = jnp.where(mask, tokens, 0)
            places = Places(mask, jnp.maximum(jnp.cumsum(mask, axis=1) - 1, 0))

        width, scale, settings = self.width, self.init_scale, self._settings()
        W_E = jnp.asarray(Weight("W_E", (self.vocabulary, width), width, scale, name="embed")())
        x = site("hook_embed", nan_where_unknown(look_up(W_E, tokens), tokens, self.vocabulary))
        if self.positions == "learned":
            W_pos = Weight("W_pos", (self.context, width), width, scale, name="pos_embed")()
            rows = (
                W_pos[None, : x.shape[1]] if places is None else jnp.asarray(W_pos)[places.position]
            )
            x += site("hook_pos_embed", jnp.broadcast_to(rows, x.shape))
        for layer in range(self.depth):
            block = Block(
                settings, _first if layer == self.depth - 1 else 0, name=f"blocks_{layer}"
            )
            x = block(x, within(f"blocks.{layer}", site), places)
        x = Norm(settings.norm, name="ln_final")(x, within("ln_final", site))
        if self.last_position_only:
            x = (
                x[:, -1]
                if places is None
                else x[jnp.arange(len(x)), places.position.argmax(axis=1)]
            )

        classes = self.classes or self.vocabulary
        unembed = Unembed(classes, width, scale, self.biases, settings.products, name="unembed")
        logits = unembed(x, W_E if self.tied_embeddings else None)
        return nan_where_unknown(logits, tokens, self.vocabulary)  # an edit may have hidden it

    @nn.nowrap
    def fast_form_from(
        self, params: PyTree, inputs: Any, first: int
    ) -> Float[Array, "batch position class"]:
        """The logits from one position on, with zeros before it, which saves work in training.

        Args:
            params: the model's weights.
            inputs: tokens [batch, position], or a pair of them and a padding mask.
            first: the first position at which the last layer is computed.
        """
        logits = jnp.asarray(self.apply({"params": params}, inputs, _first=first))
        return jnp.pad(logits, ((0, 0), (first, 0), (0, 0)))

    @nn.nowrap
    def check_inputs(self, inputs: Any) -> None:
        tokens, mask = tokens_and_mask(inputs)
        if mask is not None and not np.isin(mask, (0, 1)).all():
            raise UsageError(
                "The padding mask must be true (1) at tokens, and false (0) elsewhere."
            )
        check_tokens(tokens if mask is None else np.where(mask, tokens, 0), self.vocabulary)
        self._check_length(tokens.shape[1])

    @nn.nowrap
    def _check_length(self, length: int) -> None:
        if self.positions == "learned" and length > self.context:
            raise UsageError(
                f"The sequences have {length} positions, but model.context is {self.context}."
            )

    @nn.nowrap
    def _settings(self) -> BlockSettings:
        mlp_width = self.mlp_width or 4 * self.width
        norm_bias = self.biases and self.norm_weights and self.norm == "layer"
        return BlockSettings(
            heads=self.heads,
            head_size=self.head_size or self.width // self.heads,
            mlp_width=None if self.attention_only else mlp_width,
            activation=self.activation,
            biases=self.biases,
            scale=self.init_scale,
            mlp_in_scale=math.sqrt(mlp_width / self.width),
            products=Products.of(self.dtype),
            causal=self.causal,
            mlp_biases=self.biases,
            norm=NormSettings(self.norm, self.norm_weights, norm_bias, self.norm_epsilon),
            rotary=self.positions == "rotary",
        )
