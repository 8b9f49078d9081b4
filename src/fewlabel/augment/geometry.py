"""Operations that move the pixels of uint8 images [N, 3, H, W], each as Pillow defines it, in integer arithmetic."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fewlabel.runtime.transfer import to_device

Kernel = Callable[[np.ndarray], np.ndarray]

#: Pillow's resampling filters: how far each reaches, in pixels, and its weight at a distance within that reach.
FILTERS: dict[str, tuple[float, Kernel]] = {
    "lanczos": (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
    "bicubic": (2, lambda x: np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (((x - 5) * x + 8) * x - 4))),
    "bilinear": (1, lambda x: 1 - x),
    "box": (0.5, np.ones_like),
    "hamming": (1, lambda x: np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x))),
    "nearest": (0.5, np.ones_like),  # the same as "box" when enlarging
}
_WARP_BITS = 16
_FILTER_BITS = 22


def shift_and_mirror(images: Tensor, down: np.ndarray, right: np.ndarray, mirrored: np.ndarray) -> Tensor:
    """Mirror where asked, then crop from a reflect-padded image, that many pixels off centre."""
    height, width = images.shape[2:]
    columns = _reflected(right, width)
    columns = np.where(mirrored[:, None], width - 1 - columns, columns)
    return _take_columns(_take_rows(images, _reflected(down, height)), columns)


def rotate(images: Tensor, degrees: np.ndarray, zoom: np.ndarray | float = 1.0) -> Tensor:
    """Turn anticlockwise about the centre, and enlarge by ``zoom``."""
    y, x = images.shape[2] / 2, images.shape[3] / 2
    cos, sin = np.cos(np.radians(degrees)) / zoom, np.sin(np.radians(degrees)) / zoom
    return warp(images, cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y)


def shear_x(images: Tensor, slopes: np.ndarray) -> Tensor:
    return warp(images, 1, slopes, 0, 0, 1, 0)


def shear_y(images: Tensor, slopes: np.ndarray) -> Tensor:
    return warp(images, 1, 0, 0, slopes, 1, 0)


def translate_x(images: Tensor, fractions: np.ndarray) -> Tensor:
    columns, inside = _moved(fractions, images.shape[3])
    return _take_columns(images, columns) * _bytes(inside, images)[:, None, None, :]


def translate_y(images: Tensor, fractions: np.ndarray) -> Tensor:
    rows, inside = _moved(fractions, images.shape[2])
    return _take_rows(images, rows) * _bytes(inside, images)[:, None, :, None]


def warp(images: Tensor, *coefficients: np.ndarray | float) -> Tensor:
    """Give pixel (x, y) the colour nearest to (ax + by + c, dx + ey + f), or black where that is outside."""
    height, width = images.shape[2:]
    a, b, c, d, e, f = np.broadcast_arrays(*coefficients)
    from_pixel_centres = np.array([[a, b, c + (a + b) / 2], [d, e, f + (d + e) / 2]])
    fixed = np.floor(from_pixel_centres * (1 << _WARP_BITS) + 0.5).astype(np.int32)[..., None, None]
    along_x = fixed[:, 0] * np.arange(width, dtype=np.int32)
    along_y = fixed[:, 1] * np.arange(height, dtype=np.int32)[:, None] + fixed[:, 2] + (1 << _WARP_BITS)
    sources = to_device(along_x, images.device) + to_device(along_y, images.device)
    x, y = sources.bitwise_right_shift_(_WARP_BITS)
    # The coordinates count from a black frame of one pixel, on which everything outside lands.
    index = x.clamp_(0, width + 1).add_(y.clamp_(0, height + 1), alpha=width + 2).view(len(images), 1, -1).long()
    framed = torch.nn.functional.pad(images, (1, 1, 1, 1)).flatten(2)
    return framed.gather(2, index.expand(-1, 3, -1)).view(images.shape)


def cutout(images: Tensor, sides: np.ndarray, centres: np.ndarray, fill: tuple[int, int, int]) -> Tensor:
    """Paint a square of ``sides`` pixels, clipped at the border. ``centres`` [N, 2] are (y, x) as fractions."""

    def covered(centre: np.ndarray, length: int) -> Tensor:
        start, lines = np.floor(centre * length) - sides // 2, torch.arange(length, device=images.device)
        first, end = to_device(np.stack([start, start + sides])[..., None], images.device, torch.int64)
        return ((lines >= first) & (lines < end)).to(torch.uint8)

    height, width = images.shape[2:]
    square = covered(centres[:, 0], height)[:, None, :, None] * covered(centres[:, 1], width)[:, None, None, :]
    paint = _bytes(np.array(fill), images).view(1, 3, 1, 1)
    return (paint - images).mul_(square).add_(images)  # bytes wrap around, so this is exact


def enlarge(images: Tensor, boxes: np.ndarray, filter_name: str) -> Tensor:
    """Crop ``boxes`` [N, 4] (top, left, height, width, in whole pixels) and resize them to the full image."""
    top, left, height, width = boxes.T
    wide = _stretch(images, _take_columns, 3, left, width, filter_name)
    return _stretch(wide, _take_rows, 2, top, height, filter_name)


def _stretch(
    images: Tensor,
    take: Callable[[Tensor, np.ndarray], Tensor],
    axis: int,
    starts: np.ndarray,
    lengths: np.ndarray,
    filter_name: str,
) -> Tensor:
    """Resample one axis. Each new line is a weighted sum of the few old lines within the filter's reach."""
    reach, kernel = FILTERS[filter_name]
    size = images.shape[axis]
    centres = (np.arange(size) + 0.5) * (lengths[:, None] / size)
    lines = np.floor(centres - reach + 0.5) + np.arange(2 * reach)[:, None, None]  # [taps, N, size]
    inside = lines.clip(0, lengths[:, None] - 1)
    weights = kernel(np.abs(lines + 0.5 - centres)) * (lines == inside)
    fixed = np.rint(weights / weights.sum(0) * (1 << _FILTER_BITS)).astype(np.int32)
    shape = (len(images), 1, size, 1) if axis == 2 else (len(images), 1, 1, size)
    total = torch.full(images.shape, 1 << (_FILTER_BITS - 1), dtype=torch.int32, device=images.device)
    for line, weight in zip(inside.astype(np.int64) + starts[:, None], fixed, strict=True):
        total += take(images, line).int().mul_(to_device(weight, images.device).view(shape))
    return total.bitwise_right_shift_(_FILTER_BITS).clamp_(0, 255).to(torch.uint8)


def _reflected(offsets: np.ndarray, length: int) -> np.ndarray:
    lines = np.arange(length, dtype=np.int16) + offsets.astype(np.int16)[:, None]  # short, or a GPU would wait for them
    return length - 1 - np.abs(length - 1 - np.abs(lines))


def _moved(fractions: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The line that each line comes from after a translation, and whether that lies in the image."""
    lines = np.arange(length) + np.floor(fractions * length + 0.5).astype(np.int64)[:, None]
    inside = lines.clip(0, length - 1)
    return inside, lines == inside


def _take_rows(images: Tensor, rows: np.ndarray) -> Tensor:
    count, channels, height, width = images.shape
    planes = torch.arange(0, count * channels * height, height, device=images.device).view(count, channels, 1)
    index = planes + to_device(rows, images.device)[:, None, :]
    return images.reshape(-1, width).index_select(0, index.flatten()).view_as(images)


def _take_columns(images: Tensor, columns: np.ndarray) -> Tensor:
    lines = images.flatten(1, 2)
    index = to_device(columns, images.device).long()[:, None, :]
    return lines.gather(2, index.expand_as(lines)).view_as(images)


def _bytes(values: np.ndarray, images: Tensor) -> Tensor:
    return to_device(values.astype(np.uint8), images.device)
