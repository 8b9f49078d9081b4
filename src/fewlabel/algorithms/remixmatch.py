"""ReMixMatch (Berthelot et al., 2020)."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.parts.heads import Rotation
from fewlabel.algorithms.parts.mixing import Anchor, AnchoringSettings, mixed
from fewlabel.algorithms.settings import MethodSettings, Ramp, RampSettings, RotationWeight, UnlabelledWeight
from fewlabel.algorithms.step import Step


class ReMixMatch(Method):
    summary = "MixMatch with strong views, guesses aligned to the class shares, and a rotation task."
    cut_out_after_ctaugment = False

    class Settings(RampSettings, AnchoringSettings, frozen=True):
        unlabelled_weight: UnlabelledWeight = 1.5
        unmixed_weight: float = Field(0.5, ge=0, description="weight of the loss on one strong view, unmixed")
        rotation_weight: RotationWeight = 0.5
        ramp: Ramp = 1 / 64
        strong_views: int = Field(2, ge=1, description="strong views of each unlabelled image (K)")

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.anchor, self.rotation = Anchor(self.settings, task), Rotation(task)

    def loss(self, step: Step) -> Tensor:
        settings, count = self.settings, len(step.labels)
        labelled = step.labelled(self.weak if settings.labelled_view == "weak" else self.strong)
        weak, strong = step.unlabelled(self.weak), [step.unlabelled(self.strong) for _ in range(settings.strong_views)]
        guesses = self.anchor(step, weak)
        inputs, targets = mixed(step, settings, labelled, [*strong, weak], guesses)

        logits = step.run(inputs)[0].logits
        unlabelled_loss = settings.unlabelled_weight * F.cross_entropy(logits[count:], targets[count:])
        if settings.unmixed_weight:
            unlabelled_loss += settings.unmixed_weight * F.cross_entropy(step.frozen(strong[0].inputs).logits, guesses)
        loss = step.labelled_loss(logits[:count], targets[:count]) + settings.ramped(step) * unlabelled_loss
        return loss + settings.rotation_weight * self.rotation(step, strong[0]) if settings.rotation_weight else loss
