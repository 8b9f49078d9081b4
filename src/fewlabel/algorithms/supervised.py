"""Labels only: the baseline that every method is compared with."""

from torch import Tensor

from fewlabel.algorithms.base import Method
from fewlabel.algorithms.settings import LabelledView, MethodSettings
from fewlabel.algorithms.step import Step


class Supervised(Method):
    summary = "Trains on the labelled images alone."

    class Settings(MethodSettings, frozen=True):
        labelled_view: LabelledView = "weak"

    def loss(self, step: Step) -> Tensor:
        (labelled,) = step.forward(step.labelled(self.weak if self.settings.labelled_view == "weak" else self.strong))
        return step.labelled_loss(labelled.logits)
