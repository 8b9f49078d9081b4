"""MixUp across labelled and unlabelled images, as MixMatch and its successors use it."""

from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from fewlabel.algorithms.base import Task
from fewlabel.algorithms.parts.distributions import MovingAlignment, WindowAlignment, one_hot, sharpened
from fewlabel.algorithms.settings import LabelledView, MethodSettings, Momentum, Sharpening, StrongSettings
from fewlabel.algorithms.step import Batch, Step

_WINDOW = 128  # batches

MixupAlpha = Annotated[float, Field(gt=0, description="mixing weights are drawn from Beta(α, α)")]


class MixingSettings(MethodSettings, frozen=True):
    temperature: Sharpening = 0.5
    mixup_alpha: MixupAlpha = 0.75
    mix_each_image: bool = Field(False, description="a mixing weight for each image, not one for the batch")


class AnchoringSettings(MixingSettings, StrongSettings, frozen=True):
    labelled_view: LabelledView = "weak"
    alignment: Literal["moving", "window", "none"] = Field(
        "moving", description="align guesses to the class shares by a moving average, the last 128 batches, or not"
    )
    momentum: Momentum = 0.999


def mixed(
    step: Step, settings: MixingSettings, labelled: Batch, unlabelled: list[Batch], guesses: Tensor
) -> tuple[Tensor, Tensor]:
    """Inputs and targets, the labelled ones first, each mixed with a lesser share of a partner from all of them."""
    confidence, classes = guesses.max(1)
    step.log_pseudo_labels(classes, torch.ones_like(confidence))
    inputs = torch.cat([batch.inputs for batch in (labelled, *unlabelled)])
    targets = torch.cat([one_hot(step.labels, guesses.shape[1]), *[guesses] * len(unlabelled)])
    draw = step.random("mixing")
    partners = step.tensor(draw.permutation(len(inputs)))
    shares = draw.beta(settings.mixup_alpha, settings.mixup_alpha, len(inputs) if settings.mix_each_image else 1)
    lesser = step.tensor(np.minimum(shares, 1 - shares).astype(np.float32))

    def mix(values: Tensor) -> Tensor:
        return values.lerp(values.index_select(0, partners), lesser.view(-1, *[1] * (values.ndim - 1)))

    return mix(inputs), mix(targets)


class Anchor(nn.Module):
    """ReMixMatch's guess: the prediction on a weak view, aligned and then sharpened."""

    def __init__(self, settings: AnchoringSettings, task: Task) -> None:
        super().__init__()
        shares, self.temperature = task.shares_or("labelled"), settings.temperature
        self.align = {
            "moving": MovingAlignment(shares, settings.momentum),
            "window": WindowAlignment(shares, _WINDOW, lagging=True),
            "none": None,
        }[settings.alignment]

    def forward(self, step: Step, weak: Batch) -> Tensor:
        probabilities = step.targets(weak).logits.softmax(1)
        return sharpened(probabilities if self.align is None else self.align(step, probabilities), self.temperature)
