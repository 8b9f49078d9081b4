"""A model that has learnt from grey images alone sees every image in grey. Colour would only mislead it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fewlabel.data.images import Images
from fewlabel.model.outputs import as_images

_BLOCK = 256


def luma(pixels: Tensor) -> Tensor:
    """Of floats ``[N, 3, side, side]``, by Pillow's weights. Whole grey levels stay as they are."""
    return (0.299 * pixels[:, :1] + 0.587 * pixels[:, 1:2] + 0.114 * pixels[:, 2:]).round()


def is_grey(pixels: np.ndarray) -> np.ndarray:
    """For each of the stored pictures."""
    return ((pixels[..., 0] == pixels[..., 1]) & (pixels[..., 1] == pixels[..., 2])).all((1, 2))


def in_grey(images: Images) -> Images:
    """Those that have colour get other hashes, so that the cache does not confuse them."""
    blocks = list(images.blocks)
    hashes, numbers, rows = images.hashes.copy(), images.block_numbers.astype(int), images.block_rows.astype(int)
    for start in range(0, len(images), _BLOCK):
        pixels = images.pixels(slice(start, start + _BLOCK))
        if len(coloured := np.flatnonzero(~is_grey(pixels))):
            levels = luma(torch.from_numpy(pixels[coloured]).permute(0, 3, 1, 2).float())[:, 0].byte().numpy()
            blocks.append(np.broadcast_to(levels[..., None], (*levels.shape, 3)))
            at = start + coloured
            hashes[at], numbers[at], rows[at] = as_images(blocks[-1]).hashes, len(blocks) - 1, range(len(at))
    return replace(images, hashes=hashes, blocks=tuple(blocks), block_numbers=numbers, block_rows=rows)
