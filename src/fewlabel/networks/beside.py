"""Two frozen backbones as one: CLIP, which can read class names, beside one whose features cluster better."""

from typing import Any

import torch
import torch.nn.functional as F
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from fewlabel.networks.architecture import Architecture
from fewlabel.networks.stages import divide


class Beside(nn.Module):
    """Takes images as the first backbone does, and gives its pooled features followed by the second's."""

    gain: Tensor
    offset: Tensor

    def __init__(self, architecture: Architecture, first: list[nn.Module], second: Any) -> None:
        super().__init__()
        other = architecture.beside
        assert other is not None
        self.first, self.size = nn.Sequential(*first), other.size
        self.second = nn.Sequential(*divide(second) if type(second) is VisionTransformer else [second])
        mean, std, other_mean, other_std = (
            torch.tensor(values).view(3, 1, 1)
            for values in (architecture.mean, architecture.std, other.mean, other.std)
        )
        self.register_buffer("gain", std / other_std, persistent=False)
        self.register_buffer("offset", (mean - other_mean) / other_std, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        other = x
        if x.shape[-1] != self.size:
            other = F.interpolate(x.float(), self.size, mode="bicubic", antialias=True).to(x.dtype)
        return torch.cat([self.first(x).float(), self.second(other * self.gain + self.offset).float()], dim=1)
