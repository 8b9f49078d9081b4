"""Operations on the colours of uint8 images [N, 3, H, W], each as Pillow defines it, with one strength an image.

Every step is one exactly rounded operation, never a fused one, so an image's result does not depend on its batch.
"""

import numpy as np
import torch
from torch import Tensor

from fewlabel.runtime.transfer import to_device


def per_image(values: np.ndarray, images: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """One value for each image, on the images' device and shaped to broadcast over them."""
    return to_device(values, images.device, dtype).view(-1, 1, 1, 1)


def blend(base: Tensor, images: Tensor, factors: np.ndarray) -> Tensor:
    """``base`` at factor 0, ``images`` at factor 1, and an exaggeration of their difference beyond."""
    base = base.float()
    mixed = images.float().sub_(base).mul_(per_image(factors, images)).add_(base)
    return to_bytes(mixed.clamp_(0, 255))


def to_bytes(values: Tensor) -> Tensor:
    """Truncate floats in [0, 256). Two casts are faster than one, which torch does not vectorise."""
    return values.to(torch.int32).to(torch.uint8)


def grey(images: Tensor) -> Tensor:
    """Luma [N, 1, H, W] as int32, with ITU-R 601 weights in 16-bit fixed point."""
    red, green, blue = images.int().split(1, dim=1)
    return (red * 19595).add_(green, alpha=38470).add_(blue, alpha=7471).add_(1 << 15) >> 16


def brightness(images: Tensor, factors: np.ndarray) -> Tensor:
    return to_bytes(images.float().mul_(per_image(factors, images)).clamp_(max=255))


def saturation(images: Tensor, factors: np.ndarray) -> Tensor:
    return blend(grey(images), images, factors)


def contrast(images: Tensor, factors: np.ndarray) -> Tensor:
    pixels = images.shape[2] * images.shape[3]
    mean = (grey(images).sum((2, 3), keepdim=True) + pixels // 2) // pixels
    return blend(mean, images, factors)


def sharpness(images: Tensor, factors: np.ndarray) -> Tensor:
    return blend(smooth(images), images, factors)


def hue(images: Tensor, turns: np.ndarray) -> Tensor:
    """Turn the colour wheel by a fraction of a full circle, keeping each pixel's largest and smallest channel."""
    red, green, blue = images.float().split(1, dim=1)
    top = torch.maximum(torch.maximum(red, green), blue)
    chroma = top - torch.minimum(torch.minimum(red, green), blue)
    around_green_or_blue = torch.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(top == red, green - blue, around_green_or_blue).div_(chroma.clamp(min=1))
    sixths += per_image(6 * turns, images)
    from_primary = sixths - torch.arange(0.0, 6, 2, device=images.device).view(1, 3, 1, 1)
    from_primary -= (from_primary / 6).round_().mul_(6)
    return to_bytes(from_primary.abs_().sub_(1).clamp_(0, 1).mul_(-chroma).add_(top + 0.5))


def posterize(images: Tensor, bits: np.ndarray) -> Tensor:
    """Keep the highest ``bits`` bits (rounded down) of every value."""
    return images & _per_row(256 - (256 >> bits.astype(int)), images)


def solarize(images: Tensor, thresholds: np.ndarray) -> Tensor:
    """Invert the values at or above the threshold."""
    last_kept = per_image(np.ceil(thresholds) - 1, images, torch.int16)
    all_ones_above = (last_kept - images.short()) >> 15
    return images ^ all_ones_above.to(torch.uint8)


def autocontrast(images: Tensor) -> Tensor:
    """Stretch each channel to span 0 to 255. A flat channel stays as it is."""
    low = images.amin((2, 3), keepdim=True).float()
    span = images.amax((2, 3), keepdim=True) - low
    flat = span == 0
    return to_bytes(images.float().sub_(low.masked_fill(flat, 0)).mul_(255).div_(span.masked_fill(flat, 255)))


def equalize(images: Tensor) -> Tensor:
    """Flatten each channel's histogram. As in Pillow, a channel with under 255 pixels below its top is left alone."""
    channels = images.flatten(2).flatten(0, 1)
    values = channels.long()
    counts = torch.zeros(len(values), 256, dtype=torch.int32, device=images.device)
    counts.scatter_add_(1, values, counts.new_ones(1, 1).expand_as(values))
    below = (counts.cumsum(1, dtype=torch.int32) - counts).float()
    step = below.gather(1, channels.amax(1, keepdim=True).long()).div_(255).floor_()
    table = below.add_((step / 2).floor_()).div_(step.clamp(min=1)).clamp_(max=255)
    table = torch.where(step > 0, table, torch.arange(256.0, device=images.device))
    return to_bytes(table).gather(1, values).view(images.shape)


def smooth(images: Tensor) -> Tensor:
    """Pillow's SMOOTH: a 3 x 3 mean that counts the centre five times. The border stays as it is."""
    values = images.short()
    total = _box_sums(values, 3).add_(values[..., 1:-1, 1:-1], alpha=4)
    return _with_interior(images, to_bytes(total.float().div_(13).add_(0.5)), 1)


def blur(images: Tensor) -> Tensor:
    """Pillow's BLUR: the mean of the 16 pixels on the edge of a 5 x 5 square. The border stays as it is."""
    values = images.short()
    ring = _box_sums(values, 5) - _box_sums(values[..., 1:-1, 1:-1], 3)
    return _with_interior(images, ring.add_(8) >> 4, 2)


def _per_row(values: np.ndarray, images: Tensor) -> Tensor:
    """Bytes repeated along a row: torch vectorises bit operations only where neither side is broadcast there."""
    return per_image(values, images, torch.uint8).repeat(1, 1, 1, images.shape[3])


def _box_sums(values: Tensor, side: int) -> Tensor:
    """The sum of every square of that side that lies wholly inside the image."""
    for axis in (2, 3):
        length = max(0, values.shape[axis] - side + 1)
        parts = [values.narrow(axis, start if length else 0, length) for start in range(side)]
        values = sum(parts[1:], parts[0])
    return values


def _with_interior(images: Tensor, interior: Tensor, border: int) -> Tensor:
    result = images.clone()
    result[..., border:-border, border:-border] = interior
    return result
