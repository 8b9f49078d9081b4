"""Tensors across ranks: rows dealt out for a pass and put together again, and gradients averaged."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from fewlabel.runtime.distributed import Ranks


def divided(ranks: Ranks, rows: Tensor, offset: int = 0) -> Tensor:
    """This rank's share of rows that all ranks hold. Their gradient comes back whole."""
    return _Divide.apply(rows, ranks, offset)


def whole(ranks: Ranks, mine: Tensor, total: int) -> Tensor:
    """All ``total`` rows in their order, from each rank's share, with gradient."""
    return mine if ranks.size == 1 else _Join.apply(mine, ranks, total)


def average(ranks: Ranks, tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the ranks, in one message."""
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    dist.all_reduce(flat)
    means = flat.div_(ranks.size).split([tensor.numel() for tensor in tensors])
    for tensor, mean in zip(tensors, means, strict=True):
        tensor.copy_(mean.view(tensor.shape))


def _gathered(ranks: Ranks, mine: Tensor, total: int, offset: int = 0) -> Tensor:
    padded = mine.new_zeros(-(-total // ranks.size), *mine.shape[1:])
    padded[: len(mine)] = mine
    shares = [torch.empty_like(padded) for _ in range(ranks.size)]
    dist.all_gather(shares, padded)
    first = offset % ranks.size  # the rank that holds row 0
    return torch.stack(shares[first:] + shares[:first], dim=1).flatten(0, 1)[:total].clone()


class _Join(torch.autograd.Function):
    """All ranks compute the same loss, so each already knows its rows' gradient.

    That is scaled up, since the weights' gradients are later averaged over ranks of which only one has these rows.
    """

    @staticmethod
    def forward(context: Any, mine: Tensor, ranks: Ranks, total: int) -> Tensor:
        context.ranks = ranks
        return _gathered(ranks, mine, total)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient[context.ranks.share()] * context.ranks.size, None, None


class _Divide(torch.autograd.Function):
    """The reverse of ``_Join``."""

    @staticmethod
    def forward(context: Any, rows: Tensor, ranks: Ranks, offset: int) -> Tensor:
        context.ranks, context.total, context.offset = ranks, len(rows), offset
        return rows[ranks.share(offset)].clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _gathered(context.ranks, gradient, context.total, context.offset) / context.ranks.size, None, None
