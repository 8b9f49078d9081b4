"""Unsupervised Data Augmentation (Xie et al., 2020)."""

import math
from collections.abc import Callable
from typing import Literal

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method
from fewlabel.algorithms.settings import PoolSettings, Sharpening, StrongSettings, Threshold
from fewlabel.algorithms.step import Step

_SCHEDULES: dict[str, Callable[[float], float]] = {
    "linear": lambda progress: progress,
    "exp": lambda progress: math.exp(5 * (progress - 1)),
    "log": lambda progress: 1 - math.exp(-5 * progress),
}


class UDA(Method):
    summary = "Confident predictions on a weak view, sharpened, become soft labels for a strong view."

    class Settings(PoolSettings, StrongSettings, frozen=True):
        threshold: Threshold = 0.8
        temperature: Sharpening = 0.4
        annealing: Literal["none", "linear", "exp", "log"] = Field(
            "none", description="schedule that holds back labelled images which the network already knows"
        )

    def loss(self, step: Step) -> Tensor:
        labelled, weak, strong = step.labelled(self.weak), step.unlabelled(self.weak), step.unlabelled(self.strong)
        step.join(labelled, weak, strong)
        logits = step.targets(weak).logits
        mask = logits.softmax(1).amax(1) >= self.settings.threshold  # of the unsharpened confidence
        targets = (logits / self.settings.temperature).softmax(1)

        on_labelled, on_strong = step.forward(labelled, strong.only(mask))
        unlabelled_loss = step.pseudo_label_loss(on_strong.logits, targets, mask)
        return self._annealed_loss(step, on_labelled.logits) + self.settings.unlabelled_weight * unlabelled_loss

    def _annealed_loss(self, step: Step, logits: Tensor) -> Tensor:
        plain = step.labelled_loss(logits)
        if self.settings.annealing == "none":
            return plain
        chance = 1 / self.task.classes
        ceiling = chance + (1 - chance) * _SCHEDULES[self.settings.annealing](step.progress)
        losses = F.cross_entropy(logits, step.labels, reduction="none")
        kept = (-losses.detach()).exp() <= ceiling  # the probability of the true class
        return (losses * kept).sum() / kept.sum().clamp(min=1)
