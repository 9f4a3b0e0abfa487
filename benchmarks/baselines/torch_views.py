"""PhiNet's augmentation in PyTorch, on whole batches: far faster than torchvision's loaders.

It takes our random numbers, so that the two can be checked against each other.
"""

import torch
from torch.nn import functional


def three_views(pixels, draws):
    images = pixels.permute(0, 3, 1, 2) / 255
    side = images.shape[-1]
    large, margin = side * 8 // 7, (side * 8 // 7 - side) // 2
    clean = functional.interpolate(images, large, mode="bicubic", antialias=True).clamp(0, 1)
    views = [clean[..., margin : margin + side, margin : margin + side]]
    views += _augmented(images.repeat(2, 1, 1, 1), draws).chunk(2)
    mean, deviation = (
        images.new_tensor(values)[:, None, None]
        for values in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    )
    return [(view - mean) / deviation for view in views]


def _augmented(images, draws):
    chances, colour, crop = draws[:, :5], draws[:, 5:13], draws[:, 13:]
    images = _cropped(images, crop, mirrored=chances[:, 0] < 0.5)
    order = colour[:, :4].argsort(dim=1)
    for place in range(4):
        for change in range(4):
            due = ((order[:, place] == change) & (chances[:, 1] < 0.8)).nonzero()[:, 0]
            images[due] = _recoloured(
                images[due], change, colour[due, 4 + change, None, None, None]
            )
    return torch.where(chances[:, 2, None, None, None] < 0.2, _grey(images), images)


def _cropped(images, draws, mirrored):
    side = images.shape[-1]
    area, ratio = side**2 * (0.2 + 0.8 * draws[:, :10]), (4 / 3) ** (2 * draws[:, 10:20] - 1)
    sizes = torch.stack([area / ratio, area * ratio], dim=-1).sqrt().round()
    fits = (sizes <= side).all(dim=-1)
    first = sizes[torch.arange(len(sizes)), fits.int().argmax(dim=1)]
    size = torch.where(fits.any(dim=1, keepdim=True), first, side)
    centre = (2 * (draws[:, 20:] * (side - size + 1)).floor() + size) / side - 1
    affine = images.new_zeros(len(images), 2, 3)
    affine[:, 0, 0] = size[:, 1] / side * (1 - 2 * mirrored.int())
    affine[:, 1, 1], affine[:, :, 2] = size[:, 0] / side, centre.flip(1)
    grid = functional.affine_grid(affine, images.shape, align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _recoloured(images, change, draw):
    if change == 3:
        return _hue_shifted(images, 0.2 * draw - 0.1)
    other = 0 if change == 0 else _grey(images)
    other = other.mean((2, 3), keepdim=True) if change == 1 else other
    factor = 0.6 + 0.8 * draw
    return (factor * images + (1 - factor) * other).clamp(0, 1)


def _hue_shifted(images, turn):
    red, green, blue = images.split(1, dim=1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    others = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, others) / chroma.clamp(min=1e-12)
    k = (sixths + 6 * turn + images.new_tensor([5, 3, 1])[:, None, None]) % 6
    return value - chroma * torch.minimum(k, 4 - k).clamp(0, 1)


def _grey(images):
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]
