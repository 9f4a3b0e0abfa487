"""Backbones that turn images into features. Layers start as PyTorch's do.

Weights are float32. With a `dtype` of bfloat16 the products are taken in it, and batch statistics
in float32.

A backbone is called as `(images, train=False)`, on floats [batch, height, width, channel], and
gives [batch, feature].
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..errors import require_choice
from .parts import add_bias
from .sites import Site, no_sites

__all__ = ["Conv", "ConvNet", "Linear", "PixelMLP", "ResNet18"]

Images = Float[Array, "batch height width channel"]
Features = Float[Array, "batch feature"]
FeatureMaps = Float[Array, "batch new_height new_width feature"]

_NUMBERS_IN_A_BLOCK = 2**17  # of patches, which then stay in a core's cache


class Conv(nn.Module):
    """A convolution of images [batch, height, width, channel], with no bias.

    Args:
        features: the number of output channels.
        size: the side of the kernel. Images are padded by half of it.
        stride: the step between its positions, in pixels.
        dtype: the type of the products. Weights stay float32.
    """

    features: int
    size: int = 3
    stride: int = 1
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: Images) -> FeatureMaps:
        shape = (self.size, self.size, x.shape[-1], self.features)
        initial = nn.initializers.variance_scaling(2, "fan_out", "normal")
        kernel = self.param("kernel", initial, shape, jnp.float32).astype(self.dtype)
        return jnp.asarray(_convolve(x.astype(self.dtype), kernel, self.stride))


@partial(jax.jit, static_argnums=2)  # so that an eager call compiles the choice only once
def _convolve(x: Images, kernel: Array, stride: int) -> FeatureMaps:
    size, _, channels, features = kernel.shape
    pad = size // 2

    def natively() -> Array:
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), [(pad, pad)] * 2, dimension_numbers=layout
        )

    def patches_of(image: Float[Array, "height width channel"]) -> Array:
        height, width, _ = image.shape
        padded = jnp.pad(image, ((pad, pad), (pad, pad), (0, 0)))
        shifted = [
            jax.lax.slice(padded, (i, j, 0), (i + height, j + width, channels), (stride, stride, 1))
            for i in range(size)
            for j in range(size)
        ]
        return jnp.concatenate(shifted, axis=-1)

    def of_block(images: Images) -> FeatureMaps:
        patches = jax.vmap(patches_of)(images)
        products = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, features)
        return products.reshape(*patches.shape[:3], features)

    def in_blocks() -> Array:
        """Inside a loop, XLA's CPU gradient of a convolution is many times slower than this."""
        # Each block reads the whole kernel, so a large kernel needs large blocks.
        wanted = x.size * size**2 // stride**2 // max(_NUMBERS_IN_A_BLOCK, 2 * kernel.size)
        count = max(n for n in range(1, max(wanted, 1) + 1) if len(x) % n == 0)
        if count == 1:
            return of_block(x)
        maps = jax.lax.map(jax.checkpoint(of_block), x.reshape(count, -1, *x.shape[1:]))
        return jax.lax.collapse(maps, 0, 2)

    return jnp.asarray(jax.lax.platform_dependent(cpu=in_blocks, default=natively))


class Linear(nn.Module):
    """A dense layer whose weights and biases start uniform on ±1/√fan-in.

    Args:
        features: the number of outputs.
        normalize: follow it with batch norm.
        dtype: the type of the products. Weights stay float32.
    """

    features: int
    normalize: bool = False
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "batch input"], train: bool = False) -> Features:
        def initial(key: Array, *shape: int) -> Array:
            return jax.random.uniform(key, shape, jnp.float32, -1, 1) / jnp.sqrt(x.shape[-1])

        kernel = self.param("kernel", initial, x.shape[-1], self.features)
        y = x.astype(self.dtype) @ kernel.astype(self.dtype)
        y = add_bias(y, self.param("bias", initial, self.features))
        return _normalized(y, train, jnp.float32) if self.normalize else y


class ResNet18(nn.Module):
    """The ResNet-18 of He et al. (2016) without its classifier, which gives 512 features.

    Args:
        stem: "cifar" begins with a 3 × 3 convolution. "large" begins with a 7 × 7 one and pooling,
            each of stride 2, and suits 96 pixels or more.
        dtype: the type of the products. Weights stay float32.
    """

    stem: str = "cifar"
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: Images, train: bool = False, site: Site = no_sites) -> Features:
        require_choice("model.stem", self.stem, ("cifar", "large"))

        def layer(x: Array, features: int, size: int, stride: int) -> Array:
            return _normalized(Conv(features, size, stride, self.dtype)(x), train, self.dtype)

        x = nn.relu(layer(images, 64, *((3, 1) if self.stem == "cifar" else (7, 2))))
        if self.stem == "large":
            x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for block, features in enumerate((64, 64, 128, 128, 256, 256, 512, 512)):
            stride = 1 if features == x.shape[-1] else 2
            y = layer(nn.relu(layer(x, features, 3, stride)), features, 3, 1)
            shortcut = x if stride == 1 else layer(x, features, 1, stride)
            x = site(f"blocks.{block}.hook_resid_post", nn.relu(y + shortcut))
        return x.mean(axis=(1, 2), dtype=jnp.float32)


class ConvNet(nn.Module):
    """3 × 3 convolutions, each with batch norm and ReLU, and then the mean over positions.

    Args:
        widths: each convolution's output channels. The last is the number of features.
        strides: each convolution's stride, as many as the widths.
        dtype: the type of the products. Weights stay float32.
    """

    widths: Sequence[int] = (16, 32, 64, 128)
    strides: Sequence[int] = (2, 2, 2, 1)
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: Images, train: bool = False, site: Site = no_sites) -> Features:
        x = images
        for index, (width, stride) in enumerate(zip(self.widths, self.strides, strict=True)):
            x = _normalized(Conv(width, 3, stride, self.dtype)(x), train, self.dtype)
            x = site(f"layers.{index}.hook_post", nn.relu(x))
        return x.mean(axis=(1, 2), dtype=jnp.float32)


class PixelMLP(nn.Module):
    """Dense layers on the flattened image, each with batch norm and ReLU.

    Args:
        widths: each layer's neurons. The last is the number of features.
        dtype: the type of the products. Weights stay float32.
    """

    widths: Sequence[int] = (256, 256)
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: Images, train: bool = False, site: Site = no_sites) -> Features:
        x = images.reshape(len(images), -1)
        for index, width in enumerate(self.widths):
            x = site(
                f"layers.{index}.hook_post", nn.relu(Linear(width, True, self.dtype)(x, train))
            )
        return x


def _normalized(x: Array, train: bool, dtype: Any) -> Array:
    return jnp.asarray(nn.BatchNorm(not train, momentum=0.9, epsilon=1e-5, dtype=dtype)(x))
