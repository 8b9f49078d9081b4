"""FlexMatch (Zhang et al., 2021)."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.settings import MethodSettings, PoolSettings, StrongSettings, Threshold
from fewlabel.algorithms.step import Step


class FlexMatch(Method):
    summary = "FixMatch with a lower threshold for each class that has few confident predictions."
    latest: Tensor
    """Each pool image's latest confident prediction. One past the last class stands for none yet."""
    counts: Tensor
    """How often ``latest`` holds each value."""

    class Settings(PoolSettings, StrongSettings, frozen=True):
        threshold: Threshold = 0.95
        threshold_warmup: bool = Field(True, description="keep thresholds low while most of the pool is unsure")

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.register_buffer("latest", torch.full((task.pool,), task.classes))
        self.register_buffer("counts", torch.tensor([0] * task.classes + [task.pool]))

    def loss(self, step: Step) -> Tensor:
        labelled, weak, strong = step.labelled(self.weak), step.unlabelled(self.weak), step.unlabelled(self.strong)
        step.join(labelled, weak, strong)
        confidence, guesses = step.targets(weak).logits.softmax(1).max(1)
        mask = confidence >= self._thresholds()[guesses]
        self._remember(step, guesses, confidence >= self.settings.threshold)

        on_labelled, on_strong = step.forward(labelled, strong.only(mask))
        unlabelled_loss = step.pseudo_label_loss(on_strong.logits, guesses, mask)
        return step.labelled_loss(on_labelled.logits) + self.settings.unlabelled_weight * unlabelled_loss

    def _thresholds(self) -> Tensor:
        most = (self.counts if self.settings.threshold_warmup else self.counts[:-1]).max()
        learned = self.counts[:-1] / most.clamp(min=1)
        return self.settings.threshold * learned / (2 - learned)

    def _remember(self, step: Step, guesses: Tensor, confident: Tensor) -> None:
        """Where a batch holds an image several times, its last confident prediction stands."""
        rows, place = map(step.tensor, np.unique(step.rows["pool"], return_inverse=True))
        positions = torch.where(confident, torch.arange(len(guesses), device=guesses.device), -1)
        last = torch.full_like(rows, -1).scatter_reduce_(0, place, positions, "amax")
        before = self.latest[rows]
        self.latest[rows] = after = torch.where(last >= 0, guesses[last], before)
        self.counts.index_add_(0, after, torch.ones_like(rows)).index_add_(0, before, torch.full_like(rows, -1))
