"""The Pi-model (Laine and Aila, 2017)."""

import torch
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method
from fewlabel.algorithms.parts.distributions import squared_error
from fewlabel.algorithms.settings import IncludeLabelled, RampSettings, UnlabelledWeight
from fewlabel.algorithms.step import Step


class PiModel(Method):
    summary = "Predictions on two weak views of an image should agree."

    class Settings(RampSettings, frozen=True):
        unlabelled_weight: UnlabelledWeight = 10.0
        both_branches: bool = Field(False, description="whether the gradient flows through both views")
        include_labelled: IncludeLabelled = False

    def loss(self, step: Step) -> Tensor:
        settings = self.settings
        (labelled,) = step.forward(step.labelled(self.weak))
        with torch.set_grad_enabled(settings.both_branches):
            targets = step.frozen(step.unlabelled(self.weak)).logits
            if settings.include_labelled:
                targets = torch.cat([step.frozen(step.labelled(self.weak)).logits, targets])
        logits = step.frozen(step.unlabelled(self.weak)).logits
        if settings.include_labelled:
            logits = torch.cat([labelled.logits, logits])
        consistency = squared_error(logits, targets.softmax(1))
        return step.labelled_loss(labelled.logits) + settings.unlabelled_weight * settings.ramped(step) * consistency
