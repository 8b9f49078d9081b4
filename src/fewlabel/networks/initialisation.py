"""The random weights of new layers: drawn from a seed, or not drawn at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode


class undrawn(TorchFunctionMode):
    """Within the block, new layers get NaN in place of random weights, which take far longer to draw than to load.

    The meta device would also leave out the buffers that no weights file holds, such as Swin's and EVA's positions.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensor = args[0] if args else kwargs.get("tensor")
        if isinstance(tensor, nn.Parameter) and func.__name__.endswith(("uniform_", "normal_", "erfinv_")):
            tensor.detach().fill_(torch.nan)
            return tensor
        return func(*args, **kwargs)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the CPU's generator for the block. ``torch.manual_seed`` would reseed the caller's GPUs for good."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
