"""FixMatch (Sohn et al., 2020)."""

from torch import Tensor

from fewlabel.algorithms.base import Method
from fewlabel.algorithms.settings import PoolSettings, StrongSettings, Threshold
from fewlabel.algorithms.step import Step


class FixMatch(Method):
    summary = "Confident predictions on a weak view become labels for a strong view."

    class Settings(PoolSettings, StrongSettings, frozen=True):
        threshold: Threshold = 0.95

    def loss(self, step: Step) -> Tensor:
        labelled, weak, strong = step.labelled(self.weak), step.unlabelled(self.weak), step.unlabelled(self.strong)
        step.join(labelled, weak, strong)
        confidence, guesses = step.targets(weak).logits.softmax(1).max(1)
        mask = confidence >= self.settings.threshold

        on_labelled, on_strong = step.forward(labelled, strong.only(mask))
        unlabelled_loss = step.pseudo_label_loss(on_strong.logits, guesses, mask)
        return step.labelled_loss(on_labelled.logits) + self.settings.unlabelled_weight * unlabelled_loss
