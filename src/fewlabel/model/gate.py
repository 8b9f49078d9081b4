"""Telling a model's training images from collages of them, and so from foreign ones (outlier exposure).

A network that was trained from scratch knows nothing but its own classes, so its features alone hardly show what is
foreign. A very small second network learns that from the pictures' brightness.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.data.images import Images
from fewlabel.model.grey import luma
from fewlabel.model.outputs import as_images
from fewlabel.networks.initialisation import seeded
from fewlabel.runtime.progress import bar

_SIDE, _BATCH = 24, 32
_LAYERS = (1, 16, 2), (16, 32, 2), (32, 48, 1), (48, 64, 2)
_PROBED = 2048  # images, and as many collages, that the weights of the model's own features are fitted to


class Gate(nn.Module):
    """The sum of two log odds that a picture is a collage: by a small network, and by the model's own features."""

    slopes: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        blocks = [
            nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
            for inputs, outputs, stride in _LAYERS
        ]
        self.layers = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(_LAYERS[-1][1] * (_SIDE // 8) ** 2, 1))
        self.register_buffer("slopes", torch.zeros(width))

    def forward(self, pixels: Tensor, features: Tensor) -> Tensor:
        return self.layers(_miniatures(pixels) - 0.5) + features @ self.slopes[:, None]


def train_gate(images: Images, embed: Callable[[Images], np.ndarray], steps: int) -> Gate:
    """``embed`` gives the model's features."""
    from sklearn.linear_model import LogisticRegression

    starts = range(0, len(images), 256)
    with seeded(0):
        batches = (torch.from_numpy(images.pixels(slice(at, at + 256))).permute(0, 3, 1, 2).float() for at in starts)
        small, real, fake = [], [], []
        for start, pixels in zip(starts, batches, strict=True):
            small.append(_miniatures(pixels))
            if start < _PROBED:
                collages = (255 * _collages(pixels / 255)).round().byte().permute(0, 2, 3, 1).contiguous()
                real.append(embed(images[start : start + 256]))
                fake.append(embed(as_images(collages.numpy())))
        features = np.concatenate(real + fake)
        gate, spread = Gate(features.shape[1]), features.std(0) + 1e-6
        _train(gate.layers, torch.cat(small), steps)
    is_collage = np.arange(len(features)) >= len(features) // 2
    probe = LogisticRegression(alpha=1 / 0.3, solver="newton-cholesky").fit(
        (features - features.mean(0)) / spread, is_collage
    )
    gate.slopes.copy_(torch.from_numpy(probe.coef_[0] / spread))
    return gate.eval().requires_grad_(False)


def _miniatures(pixels: Tensor) -> Tensor:
    """Small grey pictures from 0 to 1."""
    return F.interpolate(luma(pixels) / 255, _SIDE, mode="bilinear", antialias=pixels.shape[-1] > 2 * _SIDE)


@torch.enable_grad()
def _train(layers: nn.Module, pictures: Tensor, steps: int) -> None:
    is_collage = (torch.arange(2 * _BATCH) >= _BATCH).float()
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    with bar("Learning what the training images look like", steps) as advance:
        for _ in range(steps):
            x = pictures[torch.randint(len(pictures), (_BATCH,))]
            x = _at_times(0.5, x.flip(3), x)
            # Both kinds are resampled, so that blur does not tell them apart.
            nudged = _warped(x, _uniform(x, -0.15, 0.15), _uniform(x, -0.15, 0.1).exp(), shift=0.08, bend=0)
            batch = torch.cat([_at_times(0.5, nudged, x), _collages(x)])
            optimiser.zero_grad()
            F.binary_cross_entropy_with_logits(layers(batch - 0.5)[:, 0], is_collage).backward()
            optimiser.step()
            schedule.step()
            advance(1)


def _collages(x: Tensor) -> Tensor:
    """A blob of one scrambled picture on a ground of another."""
    squares = torch.linspace(-1, 1, x.shape[-1]).square()
    middle = 1.5 - 3 * (_uniform(x, 0.5, 1.5) * squares + _uniform(x, 0.3, 1.2) * squares[:, None])
    shape = _clouds(x, 1, 6)
    shape = _at_times(0.5, (shape + shape.flip(3)) * 0.7, shape)
    blob = (8 * (shape + middle * _uniform(x, 0, 1.5))).sigmoid()
    figure = _scrambled(x, _uniform(x, 0, 3).clamp(max=1.1))
    ground = _scrambled(x.roll(1, 0), _uniform(x, -0.3, 1.2).clamp(min=0))
    return _at_times(0.3, figure, torch.lerp(ground, figure, blob)).clamp(0, 1)


def _scrambled(x: Tensor, contrast: Tensor) -> Tensor:
    """Turned, zoomed and bent, at times in negative, and of any brightness."""
    x = _warped(x, _uniform(x, math.pi / 3, 5 * math.pi / 3), _uniform(x, -1.3, 1.2).exp(), shift=0.5, bend=0.4)
    x = _at_times(0.3, 1 - x, x)
    x = _at_times(0.2, (x + x.flip(3)) / 2, x)
    return (x - x.mean((2, 3), keepdim=True)) * contrast + _uniform(x, 0.1, 0.9)


def _warped(x: Tensor, angle: Tensor, zoom: Tensor, shift: float, bend: float) -> Tensor:
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    matrices = torch.cat([cos, -sin, _uniform(x, -shift, shift), sin, cos, _uniform(x, -shift, shift)], 1)
    grid = F.affine_grid(matrices.view(-1, 2, 3), list(x.shape), align_corners=False)
    if bend:
        grid = grid + _clouds(x, 2, 4).permute(0, 2, 3, 1) * bend * _uniform(x, 0, 1).square()
    return F.grid_sample(x, grid, padding_mode="reflection", align_corners=False)


def _clouds(x: Tensor, channels: int, cells: int) -> Tensor:
    return F.interpolate(torch.randn(len(x), channels, cells, cells), x.shape[-1], mode="bilinear", align_corners=True)


def _at_times(chance: float, changed: Tensor, x: Tensor) -> Tensor:
    return torch.where(_uniform(x, 0, 1) < chance, changed, x)


def _uniform(x: Tensor, low: float, high: float) -> Tensor:
    """A draw for each picture of a batch."""
    return torch.empty(len(x), 1, 1, 1).uniform_(low, high)
