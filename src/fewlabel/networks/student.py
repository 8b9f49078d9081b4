"""The pretrained student of ``export --small``: the first five blocks of ResNet-18, with 1.6 million weights."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from fewlabel.networks.backbones import build_stages, describe, pretrained_weights

PARENT = "resnet18.a1_in1k"
SIZES = 64, 96
"""The least and the most, in px. Between them it takes the images' own."""
_BLOCKS = 5


class _BothWays(nn.Module):
    """Outside training, the mean features of an image and its mirror image."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return self.network(x)
        return self.network(torch.cat([x, x.flip(3)])).unflatten(0, (2, -1)).mean(0)


def pretrained_student(mirror: bool) -> nn.Module:
    """From normalised images to pooled features. The weights are downloaded on first use."""
    stem, *blocks, ending = build_stages(describe(PARENT, SIZES[0], SIZES[0]), pretrained_weights(PARENT))
    network = nn.Sequential(stem, *blocks[:_BLOCKS], ending)
    return _BothWays(network) if mirror else network


@torch.no_grad()
def round_kernels(network: nn.Module) -> None:
    """Leave convolution kernels that float16 holds exactly.

    Each takes in the batch norm that is listed after it first, or an exporter would do so later and undo the rounding.
    """
    for parent in list(network.eval().modules()):
        for (name, layer), (next_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                fused = fuse_conv_bn_eval(layer, norm)
                fused.weight.copy_(fused.weight.half())
                setattr(parent, name, fused)
                setattr(parent, next_name, nn.Identity())
