"""Arithmetic on class distributions, and their alignment to the shares that the pool should have."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.algorithms.step import Step

_FLOOR = 1e-6


def normalised(values: Tensor) -> Tensor:
    return values / values.sum(-1, keepdim=True)


def sharpened(probabilities: Tensor, temperature: float) -> Tensor:
    return (probabilities.log() / temperature).softmax(1)  # a power would underflow at a low temperature


def one_hot(labels: Tensor, classes: int) -> Tensor:
    return F.one_hot(labels, classes).float()


def squared_error(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean over images and also over classes, which all published weights assume."""
    return F.mse_loss(logits.softmax(1), targets)


class Alignment(nn.Module):
    """Scales predictions by how far their running mean is from the wanted shares. Subclasses keep that mean."""

    shares: Tensor

    def __init__(self, shares: Tensor) -> None:
        super().__init__()
        self.register_buffer("shares", shares.float().clone())

    def forward(self, step: Step, probabilities: Tensor) -> Tensor:
        seen = self.track(step.number, probabilities.mean(0))
        return normalised(probabilities * ((self.shares + _FLOOR) / (seen + _FLOOR)))

    def track(self, number: int, batch_mean: Tensor) -> Tensor:
        """Take in a batch's mean prediction, and return the mean to align by."""
        raise NotImplementedError


class MovingAlignment(Alignment):
    """An exponential average that starts at the first batch, and includes the present one."""

    mean: Tensor

    def __init__(self, shares: Tensor, momentum: float) -> None:
        super().__init__(shares)
        self.momentum = momentum
        self.register_buffer("mean", torch.zeros(len(shares)))

    def track(self, number: int, batch_mean: Tensor) -> Tensor:
        return self.mean.lerp_(batch_mean, 1 - self.momentum if number else 1)


class WindowAlignment(Alignment):
    """The mean of the latest batches, with the present one, or ``lagging`` behind it from a uniform start."""

    window: Tensor

    def __init__(self, shares: Tensor, length: int, lagging: bool) -> None:
        super().__init__(shares)
        self.lagging = lagging
        self.register_buffer("window", torch.full((length, len(shares)), 1 / len(shares)))

    def track(self, number: int, batch_mean: Tensor) -> Tensor:
        before = self.window.mean(0)
        self.window[number % len(self.window)] = batch_mean
        return before if self.lagging else self.window[: number + 1].mean(0)
