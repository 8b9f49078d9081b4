"""FixMatch (Sohn et al., 2020)."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fewlabel.methods.base import Method, PoolSettings
from fewlabel.methods.step import Step


class FixMatch(Method):
    summary = "Confident predictions on a weak view become labels for a strong view."

    class Settings(PoolSettings, frozen=True):
        threshold: float = Field(0.95, ge=0, le=1, description="confidence that a pseudo-label needs (τ)")

    def loss(self, step: Step) -> Tensor:
        labelled, weak, strong = step.labelled(self.weak), step.unlabelled(self.weak), step.unlabelled(self.strong)
        step.join(labelled, weak, strong)
        confidence, guesses = step.targets(weak).logits.softmax(1).max(1)
        mask = confidence >= self.settings.threshold
        step.log_pseudo_labels(guesses, mask)

        on_labelled, on_strong = step.forward(labelled, strong.only(mask))
        unlabelled_loss = (F.cross_entropy(on_strong.logits, guesses, reduction="none") * mask).mean()
        return step.labelled_loss(on_labelled.logits) + self.settings.unlabelled_weight * unlabelled_loss
