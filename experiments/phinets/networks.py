"""The encoder f, which is a backbone and a projector, and the predictors h and g."""

from __future__ import annotations

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float
from ml_collections import ConfigDict

import mechinterp as mi

ENCODER = ("backbone", "projector")
Rows = Float[Array, "batch feature"]


class Head(nn.Module):
    """Dense layers, with batch norm and ReLU between. A projector also ends in batch norm."""

    widths: tuple[int, ...]
    ends_normalized: bool
    dtype: Any

    @nn.compact
    def __call__(self, x: Rows, train: bool) -> Rows:
        for width in self.widths[:-1]:
            x = nn.relu(mi.vision.Linear(width, True, self.dtype)(x, train))
        return mi.vision.Linear(self.widths[-1], self.ends_normalized, self.dtype)(x, train)


class Siamese(nn.Module):
    """Called on views, it gives the backbone's features, which are what is evaluated."""

    backbone: nn.Module
    projector: Head
    h: Head
    g: Head

    def __call__(self, views: Array, train: bool = False, site: Any = mi.no_sites) -> Rows:
        return jnp.asarray(self.backbone(views, train, site))

    def part(self, name: str, x: Array, train: bool) -> Rows:
        """The encoder "f", or "projector", "h" or "g" alone."""
        if name == "f":
            return self.projector(self(x, train), train)
        return jnp.asarray(getattr(self, name)(x, train))


def siamese(model: ConfigDict) -> Siamese:
    dtype = jnp.bfloat16 if model.mixed_precision else jnp.float32
    backbones = {
        "resnet18": mi.vision.ResNet18(model.stem, dtype),
        "convnet": mi.vision.ConvNet(model.widths, model.strides, dtype),
        "mlp": mi.vision.PixelMLP(model.widths, dtype),
    }
    if model.backbone not in backbones:
        raise mi.UsageError(
            f"model.backbone must be one of {', '.join(backbones)}; got {model.backbone!r}."
        )
    if model.backbone == "convnet" and len(model.widths) != len(model.strides):
        raise mi.UsageError("model.widths and model.strides must be of one length.")
    for key in ("widths", "strides", "embedding_width", "predictor_width", "projector_layers"):
        values = model[key] if key in ("widths", "strides") else [model[key]]
        for value in values:
            mi.Bounds(1, 65_536).check(f"model.{key}", value)
    projector = Head((model.embedding_width,) * model.projector_layers, True, dtype)
    h, g = (Head((model.predictor_width, model.embedding_width), False, dtype) for _ in "hg")
    return Siamese(backbones[model.backbone], projector, h, g)
