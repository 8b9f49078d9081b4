"""FreeMatch (Wang et al., 2023)."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.parts.distributions import one_hot
from fewlabel.algorithms.settings import MethodSettings, Momentum, PoolSettings, StrongSettings
from fewlabel.algorithms.step import Step


class FreeMatch(Method):
    summary = "FixMatch with thresholds that follow the network's own confidence, overall and for each class."
    level: Tensor
    mean: Tensor
    histogram: Tensor

    class Settings(PoolSettings, StrongSettings, frozen=True):
        fairness_weight: float = Field(0.01, ge=0, description="weight of the class-fairness term")
        momentum: Momentum = 0.999
        threshold_follows: Literal["mean", "quantile"] = Field(
            "mean", description="the batch's mean confidence, or its 0.8 quantile"
        )
        threshold_cap: float = Field(1.0, gt=0, le=1, description="the highest that the threshold may rise")

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        for name, shape in [("level", ()), ("mean", (task.classes,)), ("histogram", (task.classes,))]:
            self.register_buffer(name, torch.full(shape, 1 / task.classes))

    def loss(self, step: Step) -> Tensor:
        labelled, weak, strong = step.labelled(self.weak), step.unlabelled(self.weak), step.unlabelled(self.strong)
        step.join(labelled, weak, strong)
        probabilities = step.targets(weak).logits.softmax(1)
        self._track(probabilities)
        confidence, guesses = probabilities.max(1)
        mask = confidence >= (self.level * self.mean / self.mean.max())[guesses]
        step.log(threshold=self.level.clone())

        on_labelled, on_strong = step.forward(labelled, strong.only(mask))
        unlabelled_loss = self.settings.unlabelled_weight * step.pseudo_label_loss(on_strong.logits, guesses, mask)
        fairness = self._fairness(on_strong.logits, mask)
        return step.labelled_loss(on_labelled.logits) + unlabelled_loss + self.settings.fairness_weight * fairness

    def _track(self, probabilities: Tensor) -> None:
        settings, rate = self.settings, 1 - self.settings.momentum
        confidence, guesses = probabilities.max(1)
        level = confidence.mean() if settings.threshold_follows == "mean" else confidence.quantile(0.8)
        self.level.lerp_(level, rate).clamp_(max=settings.threshold_cap)
        self.mean.lerp_(probabilities.mean(0), rate)
        self.histogram.lerp_(one_hot(guesses, self.task.classes).mean(0), rate)

    def _fairness(self, logits: Tensor, mask: Tensor) -> Tensor:
        """Minus a cross-entropy, as both the paper and its code have it. Zero if nothing is accepted."""
        accepted = mask.float()
        in_batch = _ratio(accepted @ logits.softmax(1), accepted @ one_hot(logits.argmax(1), self.task.classes))
        return (_ratio(self.mean, self.histogram) * (in_batch + 1e-12).log()).sum() * mask.any()


def _ratio(probabilities: Tensor, histogram: Tensor) -> Tensor:
    """Their ratio as a distribution, with zero for an empty bin."""
    ratio = probabilities * torch.where(histogram > 1e-30, 1 / histogram, 0)
    return ratio / ratio.sum().clamp(min=1e-12)
