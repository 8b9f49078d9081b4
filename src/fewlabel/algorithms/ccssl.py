"""Class-aware contrastive semi-supervised learning (Yang et al., 2022), on FixMatch."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.parts.heads import ContrastiveSettings, Projection, log_similarities, second_view
from fewlabel.algorithms.settings import MethodSettings, Similarity, SmallestArea
from fewlabel.algorithms.step import Step


class CCSSL(Method):
    summary = "FixMatch, plus a contrastive loss that clusters confident images by class and keeps the rest apart."

    class Settings(ContrastiveSettings, frozen=True):
        contrastive_temperature: Similarity = 0.07
        smallest_area: SmallestArea = 0.08
        push_threshold: float = Field(
            0.9, ge=0, le=1, description="confidence below which an image counts as out of distribution (τ_push)"
        )
        divide_by: Literal["weight", "count"] = Field(
            "weight", description="an image's loss is divided by its positives' total weight, or by their number"
        )

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.project = Projection(task, self.settings.projection_size, slope=0.1)

    def loss(self, step: Step) -> Tensor:
        settings = self.settings
        labelled, weak = step.labelled(self.weak), step.unlabelled(self.weak)
        strong, second = step.unlabelled(self.strong), step.unlabelled(second_view(self))
        step.join(labelled, weak, strong, second)
        confidence, guesses = step.targets(weak).logits.softmax(1).max(1)

        on_labelled, *on_views = step.forward(labelled, strong, second)
        unlabelled_loss = step.pseudo_label_loss(on_views[0].logits, guesses, confidence >= settings.threshold)
        embeddings = torch.cat([self.project(output.features) for output in on_views])
        positives = self._positives(confidence, guesses)
        similarities = log_similarities(embeddings, settings.contrastive_temperature)
        contrastive_loss = -(positives * similarities).sum() / len(embeddings)
        step.log(contrastive_loss=contrastive_loss)
        loss = step.labelled_loss(on_labelled.logits) + settings.unlabelled_weight * unlabelled_loss
        return loss + settings.contrastive_weight * contrastive_loss

    def _positives(self, confidence: Tensor, guesses: Tensor) -> Tensor:
        """How strongly each embedding is drawn to each other. An unsure image is drawn only to its own other view."""
        trust = confidence * (confidence >= self.settings.push_threshold)
        between_images = (trust[:, None] * trust * (guesses[:, None] == guesses)).fill_diagonal_(1)
        weights = between_images.repeat(2, 2).fill_diagonal_(0)
        return weights / (weights if self.settings.divide_by == "weight" else weights > 0).sum(1, keepdim=True)
