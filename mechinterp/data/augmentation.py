"""Views of a batch of images, made inside the compiled step. The operators are torchvision's."""

from __future__ import annotations

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from ..errors import Bounds, UsageError, require_choice, require_integer

Pixels = UInt8[Array, "batch height width channel"]
Views = Float[Array, "batch side side 3"]
Image = Float[Array, "height width 3"]

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, on any images
_GREY = (0.299, 0.587, 0.114)
_ATTEMPTS = 10
CROP_DRAWS = 2 * _ATTEMPTS + 2
_BLUR_RADIUS = 6


@dataclass(frozen=True)
class Augmentation:
    """How to make views of images, inside a compiled step. The defaults are SimSiam's for CIFAR.

    Views have three channels, and are normalised by ImageNet's means and deviations.

    Args:
        least_area: the smallest share of an image that a random crop keeps.
        mirror: the probability of a flip from left to right.
        colour: the probability of a random change of brightness, contrast, saturation and hue.
        grey: the probability of turning an image grey.
        blur: the probability of a Gaussian blur, with a deviation of 0.1 to 2 pixels.
        zoom: how much larger than the clean view an image is made, before its centre is cut out.
        interpolation: "linear" or "cubic", for the random crops.
    """

    least_area: float = 0.2
    mirror: float = 0.5
    colour: float = 0.8
    grey: float = 0.2
    blur: float = 0.0
    zoom: float = 8 / 7
    interpolation: str = "linear"

    def __post_init__(self) -> None:
        for name in ("least_area", "mirror", "colour", "grey", "blur"):
            Bounds(0, 1).check(name, getattr(self, name))
        Bounds(1).check("zoom", self.zoom)
        require_choice("interpolation", self.interpolation, ("linear", "cubic"))

    def random_views(self, key: PRNGKeyArray, pixels: Pixels, side: int) -> Views:
        """A random crop of each image, perhaps mirrored, recoloured, greyed and blurred.

        Args:
            key: a random key, which draws every image's changes.
            pixels: uint8, as [image, height, width, channel], with 1 or 3 channels.
            side: the height and width of a view, in pixels.

        Returns:
            Floats, as [image, side, side, 3].
        """
        _check(pixels, side)

        def one(draws: Array, image: Image) -> Image:
            chances, colour, crop = draws[:5], draws[5:13], draws[13:]
            box = crop_box(crop, image.shape[0], image.shape[1], self.least_area)
            image = _resized(image, box, side, self.interpolation)
            image = jnp.where(chances[0] < self.mirror, image[:, ::-1], image)
            if self.colour:
                changed = recoloured(
                    image, colour[:4].argsort(), 0.6 + 0.8 * colour[4:7], 0.2 * colour[7] - 0.1
                )
                image = jnp.where(chances[1] < self.colour, changed, image)
            image = jnp.where(chances[2] < self.grey, _grey(image), image)
            if self.blur:
                image = jnp.where(
                    chances[3] < self.blur, blurred(image, 0.1 + 1.9 * chances[4]), image
                )
            return image

        # One draw for everything, since each call to the generator is slow to compile.
        draws = jax.random.uniform(key, (len(pixels), 13 + CROP_DRAWS), jnp.float32)
        return _normalized(jax.vmap(one)(draws, _as_colour(pixels)))

    def clean_views(self, pixels: Pixels, side: int) -> Views:
        """The central crop of each image, after a bicubic resize of its shorter side.

        Args:
            pixels: uint8, as [image, height, width, channel], with 1 or 3 channels.
            side: the height and width of a view. The shorter side is resized to ⌊side · zoom⌋.

        Returns:
            Floats, as [image, side, side, 3].
        """
        _check(pixels, side)
        size = jnp.array(pixels.shape[1:3], jnp.float32)
        extent = jnp.full(2, min(pixels.shape[1:3]) * side / math.floor(side * self.zoom + 1e-9))
        box = jnp.stack([(size - extent) / 2, extent])
        return _normalized(
            jax.vmap(lambda image: _resized(image, box, side, "cubic"))(_as_colour(pixels))
        )


def crop_box(
    draws: Float[Array, "draw"], height: int, width: int, least_area: float
) -> Float[Array, "2 2"]:
    """The corner and the size, in whole pixels: the first of ten attempts that fits, or the centre.

    It takes `CROP_DRAWS` numbers that are uniform on [0, 1).
    """
    area = height * width * (least_area + (1 - least_area) * draws[:_ATTEMPTS])
    ratio = (4 / 3) ** (2 * draws[_ATTEMPTS:-2] - 1)
    sizes = jnp.round(jnp.sqrt(jnp.stack([area / ratio, area * ratio], axis=1)))
    whole = jnp.array([height, width], jnp.float32)
    fits = jnp.all((sizes >= 1) & (sizes <= whole[None]), axis=1)
    size = jnp.where(
        fits.any(), sizes[fits.argmax()], jnp.minimum(whole, jnp.round(whole[::-1] * 4 / 3))
    )
    offset = jnp.where(fits.any(), draws[-2:], 0.5)
    return jnp.stack([jnp.floor(offset * (whole - size + 1)), size])


def shifted_hue(image: Image, turn: Array) -> Image:
    """HSV's hue moves by this share of a turn. Value and saturation stay."""
    red, green, blue = jnp.moveaxis(image, -1, 0)
    high = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = high - jnp.minimum(jnp.minimum(red, green), blue)
    sixths = jnp.where(
        high == red,
        green - blue,
        jnp.where(high == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    k = (sixths / jnp.maximum(chroma, 1e-12) + 6 * turn)[..., None] + jnp.array([[[5.0, 3, 1]]])
    k -= 6 * jnp.floor(k / 6)
    return high[..., None] - chroma[..., None] * jnp.clip(jnp.minimum(k, 4 - k), 0, 1)


def blurred(image: Image, deviation: Array) -> Image:
    """By a Gaussian. Near an edge its weights are those of the pixels that there are."""
    distance = jnp.abs(jnp.arange(len(image))[:, None] - jnp.arange(len(image))[None])
    weights = jnp.exp(-((distance / deviation) ** 2) / 2) * (distance <= _BLUR_RADIUS)
    weights /= weights.sum(axis=1, keepdims=True)
    return jnp.einsum("ih,hwc,jw->ijc", weights, image, weights)


def recoloured(image: Image, order: Array, factors: Array, turn: Array) -> Image:
    """Brightness (0), contrast (1), saturation (2) and hue (3), in this order, clipping each time.

    Under vmap every branch is computed. So the first three are one blend with other coefficients,
    which is applied before the hue and again after it, with a factor of 1 where it is not due.
    """
    hue_index = jnp.argmax(order == 3)

    def blends(image: Image, due: Array) -> Image:
        def blend(index: Array, image: Image) -> Image:
            change, grey = order[index], _grey(image)
            factor = jnp.where(due[index], factors[jnp.minimum(change, 2)], 1)
            other = (change == 1) * grey.mean() + (change == 2) * grey
            return jnp.clip(factor * image + (1 - factor) * other, 0, 1)

        first = 1 - due[0].astype(int)  # at most three are due, and they are neighbours
        return jnp.asarray(jax.lax.fori_loop(0, 3, lambda i, x: blend(first + i, x), image))

    indices = jnp.arange(4)
    return blends(shifted_hue(blends(image, indices < hue_index), turn), indices > hue_index)


def _check(pixels: Pixels, side: int) -> None:
    require_integer("side", side, 1)
    if pixels.dtype != jnp.uint8 or pixels.ndim != 4 or pixels.shape[-1] not in (1, 3):
        raise UsageError(
            "Pixels must be uint8, as [image, height, width, channel] with 1 or 3 channels; "
            f"got {pixels.dtype} of shape {pixels.shape}."
        )


def _resized(image: Image, box: Float[Array, "2 2"], side: int, method: str) -> Image:
    corner, scale = box[0], side / box[1]
    resized = jax.image.scale_and_translate(
        image, (side, side, 3), (0, 1), scale, -corner * scale, method
    )
    return jnp.clip(resized, 0, 1)


def _grey(image: Image) -> Float[Array, "height width 1"]:
    return sum((weight * image[..., i : i + 1] for i, weight in enumerate(_GREY)), jnp.zeros(()))


def _as_colour(pixels: Pixels) -> Array:
    return jnp.broadcast_to(pixels.astype(jnp.float32) / 255, (*pixels.shape[:3], 3))


def _normalized(images: Array) -> Views:
    return (images - jnp.array(MEAN, ndmin=images.ndim)) / jnp.array(DEVIATION, ndmin=images.ndim)
