"""Mean Teacher (Tarvainen and Valpola, 2017). The teacher is the run's weight average."""

import torch
from torch import Tensor

from fewlabel.algorithms.base import Method
from fewlabel.algorithms.parts.distributions import squared_error
from fewlabel.algorithms.settings import IncludeLabelled, RampSettings, UnlabelledWeight
from fewlabel.algorithms.step import Batch, Step, frozen_statistics


class MeanTeacher(Method):
    summary = "Predictions should agree with those of the average of past weights."

    class Settings(RampSettings, frozen=True):
        unlabelled_weight: UnlabelledWeight = 50.0
        include_labelled: IncludeLabelled = False

    def loss(self, step: Step) -> Tensor:
        settings = self.settings
        (labelled,) = step.forward(step.labelled(self.weak))
        targets = _taught(step, step.unlabelled(self.weak))
        logits = step.frozen(step.unlabelled(self.weak).inputs).logits
        if settings.include_labelled:
            targets = torch.cat([_taught(step, step.labelled(self.weak)), targets])
            logits = torch.cat([labelled.logits, logits])
        consistency = squared_error(logits, targets)
        return step.labelled_loss(labelled.logits) + settings.unlabelled_weight * settings.ramped(step) * consistency


@torch.no_grad()
def _taught(step: Step, batch: Batch) -> Tensor:
    """The teacher's probabilities. It runs in training mode, on the batch's own statistics."""
    try:
        with frozen_statistics(step.average.train()):
            return step.average(batch.inputs).softmax(1)
    finally:
        step.average.eval()
