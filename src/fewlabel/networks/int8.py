"""Transformer blocks for inference, with products of 8-bit integers, which AVX2 does twice as fast as floats.

Each token is scaled by its own range, so no image affects another. Everything between the products stays in float32.
"""

import copy
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.errors import out_of_memory
from fewlabel.runtime.progress import say

RECIPE = "oneDNN int8 1"
"""Part of the feature cache's key. Raise the number with any change to the arithmetic below."""

_PLAIN_PARENTS = {"timm.layers.attention.Attention", "timm.layers.mlp.Mlp"}  # others may read their layers' weights
_LEAST_WIDTH = 256  # in narrower layers, the conversions cost what the product saves
_EXAMPLE_PIXELS, _LEAST_EXAMPLES = 2**17, 3
_ACTIVATION_BYTES = 13_000_000
_MOST_NOISE = 0.15  # as a share of the variance between pictures; CLIP and DINOv2 have 0.02 to 0.04


@cache
@torch.no_grad()
def kernels_work() -> bool:
    """oneDNN's operators are private to torch, so any release may drop or change them."""
    with torch.random.fork_rng(devices=[]):
        layer, rows = nn.Linear(64, 16), torch.randn(4, 64)
    try:
        if torch.allclose(Int8Linear(layer, rows)(rows), layer(rows), rtol=0, atol=0.1):
            return True
    except Exception as error:
        if out_of_memory(error):
            raise
    say(f"The int8 kernels of torch {torch.__version__} do not work as expected, so they are not used.")
    return False


def int8_layers(stages: nn.Module) -> list[nn.Linear]:
    """The wide linear layers of timm's plain attention and MLP modules."""
    parents = [part for part in stages.modules() if f"{type(part).__module__}.{type(part).__name__}" in _PLAIN_PARENTS]
    layers = [layer for parent in parents for layer in parent.children() if type(layer) is nn.Linear]
    return [layer for layer in layers if min(layer.weight.shape) >= _LEAST_WIDTH and layer.in_features % 2 == 0]


def largest_batch(stages: nn.Module) -> int:
    """The most images whose widest activation the allocator keeps. A larger one is faulted in anew at every layer."""
    tokens = max(getattr(part, "num_patches", None) or 1 for part in stages.modules())
    width = max(layer.out_features for layer in int8_layers(stages))
    return max(_ACTIVATION_BYTES // (4 * tokens * width), 1)


@torch.no_grad()
def in_int8(stages: nn.Module, examples: Tensor) -> tuple[nn.Module, Tensor]:
    """A copy in int8 that is fitted to these inputs, and the stages' own output for them.

    If rounding would drown what the stages compute, they are given back as they are.
    """
    replacements: dict[int, nn.Module] = {}

    def fit(layer: nn.Linear, inputs: tuple[Tensor, ...]) -> None:
        replacements[id(layer)] = Int8Linear(layer, inputs[0].flatten(0, -2))

    hooks = [layer.register_forward_pre_hook(fit) for layer in int8_layers(stages)]
    try:
        expected = stages(examples)
    finally:
        for hook in hooks:
            hook.remove()
    rounded = copy.deepcopy(stages, replacements)  # which takes the replacements for copies that it has made
    noise = (rounded(examples) - expected).var(0).sum() / expected.var(0).sum()
    return rounded if noise <= _MOST_NOISE else stages, expected


def clouds(size: int) -> Tensor:
    """Normalised pictures with detail at every scale. They are made up, so that a fit depends on the weights alone."""
    count = max(_EXAMPLE_PIXELS // size**2, _LEAST_EXAMPLES)
    draws, pictures = torch.Generator().manual_seed(0), torch.zeros(count, 3, size, size)
    for side in 2, 4, 8, 16, 32, 64:
        grey, colour = (torch.randn(count, channels, side, side, generator=draws) for channels in (1, 3))
        pictures += F.interpolate(grey + 0.4 * colour, size, mode="bicubic") * 0.8 * side**-0.3
    return pictures


class Int8Linear(nn.Module):
    """A linear layer with signed 8-bit weights, scaled by output, on unsigned 8-bit inputs, scaled by token."""

    def __init__(self, layer: nn.Linear, example: Tensor) -> None:
        super().__init__()
        # A few input channels are far louder than the rest, and would use up a token's range. Half of that excess is
        # moved into the weights (SmoothQuant, Xiao et al., 2023). Which of an MLP's hidden units fire varies from
        # picture to picture, so the examples are trusted less there.
        loudness = _column_size(F.normalize(example, p=torch.inf))
        loudness += loudness.mean() * (1.0 if layer.in_features > layer.out_features else 0.1)
        self.gains = (_column_size(layer.weight) / loudness).sqrt()
        weight = layer.weight / self.gains
        # AVX2 adds the products of two neighbours in 16 bits. That cannot overflow if their weights add up to 128 at
        # most, which leaves half a bit more than halving every weight would.
        reach = torch.maximum((weight[:, ::2] + weight[:, 1::2]).abs_().amax(1), weight.abs().amax(1))
        self.steps = reach.clamp_min(1e-20) / 127
        weight.div_(self.steps[:, None]).round_()
        self.sums = weight.sum(1) * self.steps
        self.bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()
        self.offsets = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), None)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2) * self.gains
        low, high = rows.amin(1, keepdim=True).clamp_(max=0), rows.amax(1, keepdim=True).clamp_(min=1e-20)
        step = (high - low) / 254  # one level is spent on making zero exact, as most activations are near it
        zero = (-low / step).ceil_()
        levels = rows.div_(step).add_(zero + 0.5).to(torch.int16).to(torch.uint8)  # the direct cast is not vectorised
        y = self.product(levels).addcmul_(zero, self.sums, value=-1)
        return torch.addcmul(self.bias, y, step, out=y).unflatten(0, x.shape[:-1])

    def product(self, levels: Tensor) -> Tensor:
        """Summed exactly in integers, and then scaled by the weights' steps."""
        return torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.packed, self.steps, self.offsets, None, 1.0, 0, torch.float32, "none", [], ""
        )


def _column_size(matrix: Tensor) -> Tensor:
    return matrix.square().mean(0).sqrt_().clamp_(min=1e-10)
