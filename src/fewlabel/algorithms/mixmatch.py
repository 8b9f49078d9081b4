"""MixMatch (Berthelot et al., 2019)."""

import torch
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method
from fewlabel.algorithms.parts.distributions import sharpened, squared_error
from fewlabel.algorithms.parts.mixing import MixingSettings, MixupAlpha, mixed
from fewlabel.algorithms.settings import RampSettings, UnlabelledWeight
from fewlabel.algorithms.step import Step


class MixMatch(Method):
    summary = "Guesses labels from several weak views, then trains on mixtures of labelled and guessed images."

    class Settings(RampSettings, MixingSettings, frozen=True):
        unlabelled_weight: UnlabelledWeight = 100.0
        mixup_alpha: MixupAlpha = 0.5
        weak_views: int = Field(2, ge=1, description="views of each unlabelled image (K)")

    def loss(self, step: Step) -> Tensor:
        settings, count = self.settings, len(step.labels)
        views = [step.unlabelled(self.weak) for _ in range(settings.weak_views)]
        mean = torch.stack([step.targets(view).logits.softmax(1) for view in views]).mean(0)
        inputs, targets = mixed(step, settings, step.labelled(self.weak), views, sharpened(mean, settings.temperature))

        logits = step.run(inputs)[0].logits
        unlabelled_loss = settings.ramped(step) * squared_error(logits[count:], targets[count:])
        return step.labelled_loss(logits[:count], targets[:count]) + settings.unlabelled_weight * unlabelled_loss
