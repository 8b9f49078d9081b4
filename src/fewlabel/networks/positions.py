"""Position embeddings for a CLIP image tower that reads a smaller input than it was trained on."""

import math
from pathlib import Path

import torch
from safetensors import safe_open
from torch import nn


@torch.no_grad()
def centre_positions(stem: nn.Module, weights: Path) -> None:
    """Give the patches the positions of the middle of the trained grid, as if the image had a margin.

    timm resamples the whole grid. CLIP has never seen such blends, and loses up to three points on faces with them.
    """
    with safe_open(weights, "pt") as file:
        trained = file.get_tensor("visual.positional_embedding")[1:]
    patches = stem.get_parameter("pos_embed")[0, 1:]
    full, side = math.isqrt(len(trained)), math.isqrt(len(patches))
    if side < full:
        middle = slice((full - side) // 2, (full + side) // 2)
        patches.copy_(trained.view(full, full, -1)[middle, middle].flatten(0, 1))
