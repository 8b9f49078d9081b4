"""Heads beside the classifier, which train the features without labels, and their losses."""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.settings import ContrastiveWeight, PoolSettings, ProjectionSize, StrongSettings, Threshold
from fewlabel.algorithms.step import Batch, Step
from fewlabel.augment.views import Contrastive, Turned, View

_HIDDEN_ON_FEATURES = 128  # a layer as wide as cached features would cost many times all the rest of a step


class ContrastiveSettings(PoolSettings, StrongSettings, frozen=True):
    threshold: Threshold = 0.95
    contrastive_weight: ContrastiveWeight = 1.0
    projection_size: ProjectionSize = 64
    second_view: Literal["contrastive", "strong"] = Field(
        "contrastive", description="what the strong view is contrasted with: a crop with colour jitter, or its like"
    )


def second_view(method: Method) -> View:
    settings = method.settings
    return (
        method.strong if settings.second_view == "strong" else Contrastive(method.task.mirror, settings.smallest_area)
    )


class Projection(nn.Module):
    """Two layers from pooled features to an embedding of unit length."""

    def __init__(self, task: Task, size: int, slope: float) -> None:
        super().__init__()
        hidden = min(task.width, _HIDDEN_ON_FEATURES) if task.inputs == "features" else task.width
        self.layers = nn.Sequential(nn.Linear(task.width, hidden), nn.LeakyReLU(slope), nn.Linear(hidden, size))

    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(self.layers(features))


def log_similarities(embeddings: Tensor, temperature: float) -> Tensor:
    """Row a holds the log-probabilities that a picks each other embedding. The diagonal is finite filler."""
    similarities = (embeddings / temperature) @ embeddings.T
    return similarities.fill_diagonal_(-1e4 - 1 / temperature).log_softmax(1)


class Rotation(nn.Module):
    """Tells by how many quarter turns an image was turned. Each angle gets a quarter of the batch."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.head, self.on_pixels = nn.Linear(task.width, 4), task.inputs == "pixels"

    def forward(self, step: Step, batch: Batch) -> Tensor:
        # Starting at another angle in each step keeps the four equally likely in a batch of any size.
        places = np.array_split(np.arange(len(batch.inputs)), 4)
        quarters = np.roll(np.arange(4), step.number)
        turned = torch.cat([self._turned(batch, *pair) for pair in zip(places, quarters.tolist(), strict=True)])
        answers = step.tensor(np.repeat(quarters, [len(part) for part in places]))
        loss = F.cross_entropy(self.head(step.frozen(turned).features), answers)
        step.log(rotation_loss=loss)
        return loss

    def _turned(self, batch: Batch, places: np.ndarray, quarters: int) -> Tensor:
        if quarters and not self.on_pixels:
            return batch.read(Turned(batch.view, quarters), places)
        upright = batch.inputs.index_select(0, batch.step.tensor(places))
        return upright.rot90(quarters, (2, 3)) if quarters else upright
