"""Pillow's enhancers as we compute them."""

import numpy as np
from PIL import Image


def truncated(kind, image, factor):
    """Pillow 13 rounds a blend, where we and Pillow 12 truncate it."""
    base = np.float32(kind(image).degenerate)
    return Image.fromarray((base + np.float32(factor) * (np.float32(image) - base)).clip(0, 255).astype(np.uint8))
