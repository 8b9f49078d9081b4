"""Soft self-training whose targets are held near the pool's class shares. It needs no augmented views of the pool."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method, MethodSettings, PoolSettings, Task
from fewlabel.algorithms.parts.balancing import Balancing
from fewlabel.algorithms.settings import Ramp, Ratio, Sharpening
from fewlabel.algorithms.step import Step
from fewlabel.augment.views import Plain


class SelfTraining(Method):
    summary = "Sharpened predictions, held near the pool's class shares, become soft labels."
    shift: Tensor

    class Settings(PoolSettings, frozen=True):
        unlabelled_ratio: Ratio = 4
        temperature: Sharpening = 0.7
        slack: float = Field(0.2, ge=0, le=3, description="how far the targets may stray from the class shares")
        ramp: Ramp = 0.3

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.balancing = Balancing(task.shares_or("labelled"), self.settings.slack)
        self.register_buffer("shift", task.labelled_shift())

    def loss(self, step: Step) -> Tensor:
        settings = self.settings
        labelled, pool = step.forward(step.labelled(self.weak), step.unlabelled(Plain()))
        targets = self.balancing(pool.logits.detach() / settings.temperature)
        confidence, guesses = targets.max(1)
        step.log_pseudo_labels(guesses, confidence)
        weight = settings.unlabelled_weight * min(1.0, step.number / max(settings.ramp * step.total, 1))
        return step.labelled_loss(labelled.logits + self.shift) + weight * F.cross_entropy(pool.logits, targets)
