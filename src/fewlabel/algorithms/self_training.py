"""Soft self-training whose targets are held near the pool's class shares. It needs no augmented views of the pool."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method, MethodSettings, PoolSettings, Task
from fewlabel.algorithms.settings import Ramp, Ratio, Sharpening
from fewlabel.algorithms.step import Step
from fewlabel.augment.views import Plain

_BALANCING_RATE = 0.3


class SelfTraining(Method):
    summary = "Sharpened predictions, held near the pool's class shares, become soft labels."
    offsets: Tensor
    shares: Tensor
    shift: Tensor

    class Settings(PoolSettings, frozen=True):
        unlabelled_ratio: Ratio = 4
        temperature: Sharpening = 0.7
        slack: float = Field(0.2, ge=0, le=3, description="how far the targets may stray from the class shares")
        ramp: Ramp = 0.3

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.register_buffer("offsets", torch.zeros(task.classes))
        self.register_buffer("shares", task.shares_or("labelled"))
        # The network learns to predict for the pool's mix of classes. Bayes' rule says how its logits differ for the
        # labelled mix, but only in calibrated units: on flat logits the same shift would swamp the evidence.
        self.register_buffer("shift", (task.temperature or 0.0) * (task.labelled_shares / self.shares).log())

    def loss(self, step: Step) -> Tensor:
        settings = self.settings
        labelled, pool = step.forward(step.labelled(self.weak), step.unlabelled(Plain()))
        targets = (pool.logits.detach() / settings.temperature + self.offsets).softmax(1)
        # A running form of Sinkhorn's balancing: classes that get too much of the batch are marked down.
        shortfall = (1 - targets.mean(0) / self.shares).clamp(min=-1)
        self.offsets += _BALANCING_RATE * (shortfall - settings.slack * self.offsets)
        confidence, guesses = targets.max(1)
        step.log_pseudo_labels(guesses, confidence)
        weight = settings.unlabelled_weight * min(1.0, step.number / max(settings.ramp * step.total, 1))
        return step.labelled_loss(labelled.logits + self.shift) + weight * F.cross_entropy(pool.logits, targets)
