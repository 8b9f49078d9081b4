"""Mean Teacher (Tarvainen and Valpola, 2017). The teacher is the run's weight average."""

import torch
from torch import Tensor

from fewlabel.algorithms.base import Method
from fewlabel.algorithms.parts.distributions import squared_error
from fewlabel.algorithms.settings import IncludeLabelled, RampSettings, UnlabelledWeight
from fewlabel.algorithms.step import Step


class MeanTeacher(Method):
    summary = "Predictions should agree with those of the average of past weights."

    class Settings(RampSettings, frozen=True):
        unlabelled_weight: UnlabelledWeight = 50.0
        include_labelled: IncludeLabelled = False

    def loss(self, step: Step) -> Tensor:
        settings = self.settings
        (labelled,) = step.forward(step.labelled(self.weak))
        targets = step.averaged(step.unlabelled(self.weak), training=True)
        logits = step.frozen(step.unlabelled(self.weak)).logits
        if settings.include_labelled:
            targets = torch.cat([step.averaged(step.labelled(self.weak), training=True), targets])
            logits = torch.cat([labelled.logits, logits])
        consistency = squared_error(logits, targets.softmax(1))
        return step.labelled_loss(labelled.logits) + settings.unlabelled_weight * settings.ramped(step) * consistency
