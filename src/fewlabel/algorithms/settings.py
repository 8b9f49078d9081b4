"""The settings that several methods share. A method lists its own beside its code, and ``--set`` reaches each."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from fewlabel.algorithms.step import Step

Ratio = Annotated[int, Field(ge=1, description="unlabelled images for each labelled one in a batch (μ)")]
UnlabelledWeight = Annotated[float, Field(ge=0, description="weight of the unlabelled loss (λ)")]
ContrastiveWeight = Annotated[float, Field(ge=0, description="weight of the contrastive loss")]
RotationWeight = Annotated[float, Field(ge=0, description="weight of the loss for telling how an image was turned")]
Threshold = Annotated[float, Field(ge=0, le=1, description="confidence that a pseudo-label needs (τ)")]
Sharpening = Annotated[float, Field(gt=0, description="temperature that sharpens the targets (T)")]
Similarity = Annotated[float, Field(gt=0, description="temperature of the similarity between embeddings")]
ProjectionSize = Annotated[int, Field(ge=2, description="length of the embeddings")]
SmallestArea = Annotated[float, Field(gt=0, le=1, description="least share of an image that a contrastive crop keeps")]
Momentum = Annotated[float, Field(ge=0, lt=1, description="decay of the running statistics of the pool")]
Ramp = Annotated[float, Field(ge=0, le=1, description="share of the steps in which the unlabelled weight rises")]
RampShape = Annotated[Literal["linear", "gaussian"], Field(description="how the unlabelled weight rises")]
LabelledView = Annotated[Literal["weak", "strong"], Field(description="augmentation of the labelled images")]
IncludeLabelled = Annotated[bool, Field(description="whether the consistency loss covers the labelled images too")]


class MethodSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A method's own settings."""


class RatioSettings(MethodSettings, frozen=True):
    """Makes a method one that uses the pool."""

    unlabelled_ratio: Ratio = 7


class PoolSettings(RatioSettings, frozen=True):
    unlabelled_weight: UnlabelledWeight = 1.0


class StrongSettings(MethodSettings, frozen=True):
    """Lets the user choose what ``Method.strong`` is."""

    strong_view: Literal["continuous", "levelled", "ctaugment"] = Field(
        "continuous", description="one of the two RandAugment recipes, or CTAugment"
    )


class RampSettings(PoolSettings, frozen=True):
    unlabelled_ratio: Ratio = 1
    ramp: Ramp = 0.4
    ramp_shape: RampShape = "linear"

    def ramped(self, step: Step, start: float = 0.0) -> float:
        """From 0 to 1 over a share of the steps, so that a short run keeps the shape."""
        if step.progress < start:
            return 0.0
        risen = min(1.0, (step.progress - start) / self.ramp) if self.ramp else 1.0
        return risen if self.ramp_shape == "linear" else math.exp(-5 * (1 - risen) ** 2)
