"""Holding soft labels near the pool's class shares."""

import torch
from torch import Tensor, nn

_RATE = 0.3


class Balancing(nn.Module):
    """A running form of Sinkhorn's balancing: classes that get too much of a batch are marked down."""

    offsets: Tensor
    shares: Tensor

    def __init__(self, shares: Tensor, slack: float) -> None:
        super().__init__()
        self.slack = slack
        self.register_buffer("shares", shares)
        self.register_buffer("offsets", torch.zeros_like(shares))

    def forward(self, logits: Tensor, pace: float = 1.0) -> Tensor:
        """Soft labels. Each call also moves the offsets, at this share of the usual rate."""
        targets = (logits + self.offsets).softmax(1)
        shortfall = (1 - targets.mean(0) / self.shares).clamp(min=-1)
        self.offsets += _RATE * pace * (shortfall - self.slack * self.offsets)
        return targets
