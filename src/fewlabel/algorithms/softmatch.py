"""SoftMatch (Chen et al., 2023)."""

import torch
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.parts.distributions import MovingAlignment
from fewlabel.algorithms.settings import MethodSettings, Momentum, PoolSettings, StrongSettings
from fewlabel.algorithms.step import Step


class SoftMatch(Method):
    summary = "FixMatch with a weight that falls smoothly below the mean confidence, in place of a threshold."
    mean: Tensor
    variance: Tensor

    class Settings(PoolSettings, StrongSettings, frozen=True):
        momentum: Momentum = 0.999
        steepness: float = Field(2.0, gt=0, description="divides the deviation of the weights' bell curve (n)")
        alignment: bool = Field(True, description="align confidences to the class shares before weighing them")

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.align = MovingAlignment(task.shares_or("uniform"), self.settings.momentum)
        self.register_buffer("mean", torch.tensor(1 / task.classes))
        self.register_buffer("variance", torch.tensor(1.0))

    def loss(self, step: Step) -> Tensor:
        labelled, weak, strong = step.labelled(self.weak), step.unlabelled(self.weak), step.unlabelled(self.strong)
        step.join(labelled, weak, strong)
        probabilities = step.targets(weak).logits.softmax(1)
        weights = self._weights(self.align(step, probabilities) if self.settings.alignment else probabilities)

        on_labelled, on_strong = step.forward(labelled, strong)
        unlabelled_loss = step.pseudo_label_loss(on_strong.logits, probabilities.argmax(1), weights)  # not aligned
        return step.labelled_loss(on_labelled.logits) + self.settings.unlabelled_weight * unlabelled_loss

    def _weights(self, probabilities: Tensor) -> Tensor:
        confidence, rate = probabilities.amax(1), 1 - self.settings.momentum
        variance, mean = torch.var_mean(confidence)
        self.mean.lerp_(mean, rate)
        self.variance.lerp_(variance, rate)
        shortfall = (confidence - self.mean).clamp(max=0) * self.settings.steepness
        return (-shortfall.square() / (2 * self.variance).clamp(min=1e-12)).exp()
