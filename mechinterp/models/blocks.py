"""The transformer block of `Transformer` and `Decoder`, with TransformerLens's names and shapes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer

from .parts import ACTIVATIONS, Products, add_bias, normal_weight, zero_bias
from .sites import Site, is_asked_for, no_sites, within

Residual = Float[Array, "batch position width"]
Outputs = Float[Array, "batch query width"]

NORMS = ("layer", "rms", "none")
_ROTARY_BASE = 10_000


class NormSettings(NamedTuple):
    kind: str = "none"
    weights: bool = False
    bias: bool = False
    epsilon: float = 1e-5


@dataclass(frozen=True)
class BlockSettings:
    """What every block shares."""

    heads: int
    head_size: int
    mlp_width: int | None
    """None for attention alone."""
    activation: str
    biases: bool
    scale: float
    mlp_in_scale: float
    products: Products
    causal: bool
    rate: float | None = None
    """The attention rate, or None for ordinary attention."""
    mlp_biases: bool = True
    norm: NormSettings = field(default_factory=NormSettings)
    rotary: bool = False


class Places(NamedTuple):
    """Where the tokens lie, if the sequences are padded."""

    is_token: Bool[Array, "batch position"]
    position: Integer[Array, "batch position"]
    """Padding is not counted."""


class Norm(nn.Module):
    """x / √(mean x² + ε) · w + b, where LayerNorm first subtracts the mean of x."""

    settings: NormSettings

    @nn.compact
    def __call__(self, x: Float[Array, "*batch width"], site: Site) -> Float[Array, "*batch width"]:
        kind, has_weights, has_bias, epsilon = self.settings
        if kind == "none":
            return x
        if kind == "layer":
            x = x - x.mean(axis=-1, keepdims=True)
        scale = site("hook_scale", jnp.sqrt(jnp.mean(x**2, axis=-1, keepdims=True) + epsilon))
        x = site("hook_normalized", x / scale)
        if has_weights:
            weight = self.param("w", nn.initializers.ones, x.shape[-1:], jnp.float32)
            x *= jax.lax.broadcast_to_rank(weight, x.ndim)
        return add_bias(x, zero_bias(self, "b", x.shape[-1:])) if has_bias else x


class Block(nn.Module):
    """Its output leaves out the positions before `first`, which give only keys and values."""

    settings: BlockSettings
    first: int = 0

    @nn.compact
    def __call__(self, x: Residual, site: Site, places: Places | None = None) -> Outputs:
        x = site("hook_resid_pre", x)
        norm = Norm(self.settings.norm, name="ln1")
        read = _reader(x, norm, self.settings.heads, site)
        attention = _Attention(self.settings, self.first, name="attn")
        x = x[:, self.first :] + site(
            "hook_attn_out", attention(read, within("attn", site), places)
        )
        if self.settings.mlp_width:
            x = site("hook_resid_mid", x)
            normalized = Norm(self.settings.norm, name="ln2")(x, within("ln2", site))
            mlp = _MLP(self.settings, name="mlp")
            x += site("hook_mlp_out", mlp(normalized, within("mlp", site)))
        return site("hook_resid_post", x)


def _reader(x: Residual, norm: Norm, heads: int, site: Site) -> Callable[[str], Array]:
    """What queries, keys or values are made from: one array, or one a head if that is edited."""
    normalized = norm(x, within("ln1", site))

    def read(letter: str) -> Array:
        if not is_asked_for(site, name := f"hook_{letter}_input"):
            return normalized
        copies = jnp.broadcast_to(x[:, :, None], (*x.shape[:2], heads, x.shape[2]))
        if (edited := site(name, copies)) is copies:
            return normalized
        # As a change to the shared input, so that edits of the norm's sites still reach the head.
        return norm(edited, no_sites) + (normalized - norm(x, no_sites))[:, :, None]

    return read


class _Attention(nn.Module):
    settings: BlockSettings
    first: int

    @nn.compact
    def __call__(self, read: Callable[[str], Array], site: Site, places: Places | None) -> Outputs:
        inputs = {letter: read(letter) for letter in "qkv"}
        inputs["q"] = inputs["q"][:, self.first :]
        heads, size, width = self.settings.heads, self.settings.head_size, inputs["q"].shape[-1]
        einsum = self.settings.products.einsum

        def weight(letter: str, *shape: int) -> Array:
            return normal_weight(self, f"W_{letter}", shape, width, self.settings.scale)

        def with_bias(letter: str, outputs: Array) -> Array:
            if not self.settings.biases:
                return outputs
            return add_bias(outputs, zero_bias(self, f"b_{letter}", outputs.shape[2:]))

        # b batch, p, q and k positions, h head, d width, e head size
        def projected(letter: str) -> Array:
            x, W = inputs[letter], weight(letter.upper(), heads, width, size)
            outputs = einsum("bpd,hde->bphe" if x.ndim == 3 else "bphd,hde->bphe", x, W)
            return site(f"hook_{letter}", with_bias(letter.upper(), outputs))

        q, k, v = projected("q"), projected("k"), projected("v")
        if self.settings.rotary:
            index = jnp.arange(k.shape[1])[None] if places is None else places.position
            q = site("hook_rot_q", _rotated(q, index[:, self.first :]))
            k = site("hook_rot_k", _rotated(k, index))
        scores = site("hook_attn_scores", einsum("bqhe,bkhe->bhqk", q, k) / math.sqrt(size))
        pattern = site("hook_pattern", self._pattern(scores, places))
        z = site("hook_z", einsum("bhqk,bkhe->bqhe", pattern, v))
        W_O = weight("O", heads, size, width)
        if is_asked_for(site, "hook_result"):
            result = einsum("bqhe,hed->bqhd", z, W_O)
            if (edited := site("hook_result", result)) is not result:
                return with_bias("O", edited.sum(axis=2))
        return with_bias("O", einsum("bqhe,hed->bqd", z, W_O))

    @nn.nowrap
    def _pattern(
        self, scores: Float[Array, "batch head query key"], places: Places | None
    ) -> Float[Array, "batch head query key"]:
        rate, (queries, keys) = self.settings.rate, scores.shape[-2:]
        visible = jnp.tri(queries, keys, self.first, dtype=bool) if self.settings.causal else None
        if rate is not None and visible is not None:
            even = jnp.asarray((1 - rate) * visible, scores.dtype)
            return rate * jax.nn.softmax(scores, where=visible) + even[None, None]
        if rate is not None:
            return rate * jax.nn.softmax(scores) + (1 - rate)
        if places is not None:
            is_key = places.is_token[:, None, None, :]
            visible = is_key if visible is None else is_key & visible[None, None]
            # Padding attends to itself: a row with nothing visible has no finite gradient.
            visible |= jnp.eye(queries, keys, self.first, dtype=bool)[None, None]
        if visible is not None:
            scores = jnp.where(jax.lax.broadcast_to_rank(visible, 4), scores, -jnp.inf)
        return jax.nn.softmax(scores)


def _rotated(
    x: Float[Array, "batch position head size"], index: Integer[Array, "#batch position"]
) -> Float[Array, "batch position head size"]:
    """Turn coordinates i and i + size/2 by position × 10,000^(−2i/size) (Su et al. 2021)."""
    half = x.shape[-1] // 2
    frequencies = _ROTARY_BASE ** (-jnp.arange(half, dtype=x.dtype) / half)
    angles = index[:, :, None, None] * frequencies[None, None, None]
    cos, sin, first, second = jnp.cos(angles), jnp.sin(angles), x[..., :half], x[..., half:]
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


class _MLP(nn.Module):
    settings: BlockSettings

    @nn.compact
    def __call__(self, x: Residual, site: Site) -> Residual:
        width, hidden, scale = x.shape[-1], self.settings.mlp_width or 0, self.settings.scale
        # Zhong et al. scale these two by fan-out, not fan-in.
        in_scale = scale * self.settings.mlp_in_scale
        W_in = normal_weight(self, "W_in", (width, hidden), hidden, in_scale)
        W_out = normal_weight(self, "W_out", (hidden, width), width, scale)

        def affine(x: Array, W: Array, bias: str) -> Array:
            x = self.settings.products.matmul(x, W)
            has_bias = self.settings.mlp_biases
            return add_bias(x, zero_bias(self, bias, W.shape[1:])) if has_bias else x

        pre = site("hook_pre", affine(x, W_in, "b_in"))
        return affine(site("hook_post", ACTIVATIONS[self.settings.activation](pre)), W_out, "b_out")
