"""Pseudo-label (Lee, 2013)."""

from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method
from fewlabel.algorithms.settings import RampSettings, Threshold
from fewlabel.algorithms.step import Step


class PseudoLabel(Method):
    summary = "A confident prediction becomes its own label."

    class Settings(RampSettings, frozen=True):
        threshold: Threshold = 0.95
        ramp_start: float = Field(0.0, ge=0, lt=1, description="share of the steps before the weight begins to rise")

    def loss(self, step: Step) -> Tensor:
        settings = self.settings
        (labelled,) = step.forward(step.labelled(self.weak))
        logits = step.frozen(step.unlabelled(self.weak)).logits
        confidence, guesses = logits.detach().softmax(1).max(1)
        unlabelled_loss = step.pseudo_label_loss(logits, guesses, confidence >= settings.threshold)
        weight = settings.unlabelled_weight * settings.ramped(step, settings.ramp_start)
        return step.labelled_loss(labelled.logits) + weight * unlabelled_loss
