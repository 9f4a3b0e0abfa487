"""The transformer of Zhong et al. (2023): no LayerNorm, no mask, and an attention rate.

Weights and sites have TransformerLens's names and shapes.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from ..errors import Bounds, UsageError, require_choice, require_integer
from .fast_transformer import one_layer_logits
from .sites import Site, no_sites, within

Residual = Float[Array, "batch position width"]

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": partial(jax.nn.gelu, approximate=False),
}


class Transformer(nn.Module):
    """Maps token sequences to logits over the vocabulary, read at the last position.

    With attention rate α, each head mixes values by α · softmax(scores) + (1 − α). The constant is
    a matrix of ones, so α = 0 sums the values and α = 1 is ordinary attention.
    """

    vocabulary: int
    width: int = 128
    depth: int = 1
    heads: int = 4
    activation: str = "relu"
    attention_rate: float = 1.0
    init_scale: float = 1.0

    VMAPPABLE: ClassVar[dict[str, Bounds]] = {
        "attention_rate": Bounds(0, 1),
        "init_scale": Bounds(0),
    }

    def __post_init__(self) -> None:
        require_integer("model.vocabulary", self.vocabulary, 2)
        require_integer("model.heads", self.heads, 1)
        require_integer("model.width", self.width, self.heads, 2**20)
        require_integer("model.depth", self.depth, 1, 64)
        require_choice("model.activation", self.activation, _ACTIVATIONS)
        for name, bounds in self.VMAPPABLE.items():
            if isinstance(value := getattr(self, name), int | float):  # else traced
                bounds.check(f"model.{name}", value)
        super().__post_init__()

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch position"], site: Site = no_sites
    ) -> Float[Array, "batch vocabulary"]:
        if self.attention_rate is None:
            raise UsageError(
                "These runs differ in attention rate, so no one model serves them all. "
                "Use runs.networks(), or model.clone(attention_rate=...)."
            )
        vocabulary, width, scale = self.vocabulary, self.width, self.init_scale
        W_E = _Weight("W_E", (vocabulary, width), width, scale, name="embed")()
        W_pos = _Weight("W_pos", (tokens.shape[1], width), width, scale, name="pos_embed")()
        W_U = _Weight("W_U", (width, vocabulary), vocabulary, scale, name="unembed")()

        x = site("hook_embed", jnp.asarray(W_E)[tokens])
        x += site("hook_pos_embed", jnp.broadcast_to(W_pos, x.shape))
        for layer in range(self.depth):
            block = _Block(
                self.heads, self.attention_rate, self.activation, scale, name=f"blocks_{layer}"
            )
            x = block(x, within(f"blocks.{layer}", site))
        return x[:, -1] @ W_U

    @nn.nowrap
    def check_inputs(self, tokens: np.ndarray) -> None:
        """JAX clamps an index that is out of range, so a bad token would train without an error."""
        if tokens.ndim != 2 or tokens.dtype.kind not in "iu":
            raise UsageError(
                "A Transformer takes integer tokens of shape [example, position]; "
                f"got {tokens.dtype} of shape {tokens.shape}."
            )
        if tokens.min() < 0 or tokens.max() >= self.vocabulary:
            raise UsageError(
                f"The tokens run from {tokens.min()} to {tokens.max()}, "
                f"but the model's vocabulary is {self.vocabulary}."
            )

    @nn.nowrap
    def has_fast_form(self, batch_size: int) -> bool:
        """Per-token tables need one layer, and pay only when tokens repeat within a batch."""
        return self.depth == 1 and batch_size >= self.vocabulary

    @nn.nowrap
    def fast_form(
        self, params: PyTree, tokens: Int[Array, "batch position"]
    ) -> Float[Array, "batch vocabulary"]:
        """The same function as `__call__`, at a fraction of the arithmetic and without sites."""
        return one_layer_logits(params, tokens, self.attention_rate, _ACTIVATIONS[self.activation])


def _normal(
    module: nn.Module, name: str, shape: tuple[int, ...], fan: int, scale: float
) -> Float[Array, "..."]:
    """A weight that starts untruncated normal, with standard deviation scale / √fan."""

    def draw(key: Array) -> Array:
        return jax.random.normal(key, shape, jnp.float32) * (scale / math.sqrt(fan))

    return module.param(name, draw)


class _Weight(nn.Module):
    weight_name: str
    shape: tuple[int, int]
    fan: int
    scale: float

    @nn.compact
    def __call__(self) -> Float[Array, "rows columns"]:
        return _normal(self, self.weight_name, self.shape, self.fan, self.scale)


class _Block(nn.Module):
    heads: int
    rate: float
    activation: str
    scale: float

    @nn.compact
    def __call__(self, x: Residual, site: Site) -> Residual:
        attention = _Attention(self.heads, self.rate, self.scale, name="attn")
        mlp = _MLP(self.activation, self.scale, name="mlp")
        x = site("hook_resid_pre", x)
        x = site("hook_resid_mid", x + site("hook_attn_out", attention(x, within("attn", site))))
        return site("hook_resid_post", x + site("hook_mlp_out", mlp(x, within("mlp", site))))


class _Attention(nn.Module):
    heads: int
    rate: float
    scale: float

    @nn.compact
    def __call__(self, x: Residual, site: Site) -> Residual:
        width = x.shape[-1]
        size = width // self.heads
        W_Q, W_K, W_V = (
            _normal(self, name, (self.heads, width, size), width, self.scale)
            for name in ("W_Q", "W_K", "W_V")
        )
        W_O = _normal(self, "W_O", (self.heads, size, width), width, self.scale)

        # b batch, q and k positions, h head, d width, e head size
        q = site("hook_q", jnp.einsum("bqd,hde->bqhe", x, W_Q))
        k = site("hook_k", jnp.einsum("bkd,hde->bkhe", x, W_K))
        v = site("hook_v", jnp.einsum("bkd,hde->bkhe", x, W_V))
        scores = site("hook_attn_scores", jnp.einsum("bqhe,bkhe->bhqk", q, k) / math.sqrt(size))
        pattern = site("hook_pattern", self.rate * jax.nn.softmax(scores) + (1 - self.rate))
        z = site("hook_z", jnp.einsum("bhqk,bkhe->bqhe", pattern, v))
        return jnp.einsum("bqhe,hed->bqd", z, W_O)


class _MLP(nn.Module):
    activation: str
    scale: float

    @nn.compact
    def __call__(self, x: Residual, site: Site) -> Residual:
        width = x.shape[-1]
        # The authors scale these two by fan-out, not fan-in.
        W_in = _normal(self, "W_in", (width, 4 * width), 4 * width, self.scale)
        W_out = _normal(self, "W_out", (4 * width, width), width, self.scale)
        b_in = self.param("b_in", nn.initializers.zeros, (4 * width,), jnp.float32)
        b_out = self.param("b_out", nn.initializers.zeros, (width,), jnp.float32)

        pre = site("hook_pre", x @ W_in + b_in)
        return site("hook_post", _ACTIVATIONS[self.activation](pre)) @ W_out + b_out
