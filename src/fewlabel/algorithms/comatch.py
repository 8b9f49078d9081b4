"""CoMatch (Li et al., 2021)."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.parts.distributions import WindowAlignment, normalised, one_hot
from fewlabel.algorithms.parts.heads import ContrastiveSettings, Projection, second_view
from fewlabel.algorithms.settings import MethodSettings, Similarity, SmallestArea
from fewlabel.algorithms.step import Step


class CoMatch(Method):
    summary = "Neighbours in an embedding smooth the pseudo-labels, which in turn say what the embedding should join."
    bank: Tensor
    """[batches, rows, ...]: the latest images' embeddings, each followed by its class distribution."""

    class Settings(ContrastiveSettings, frozen=True):
        contrastive_temperature: Similarity = 0.2
        smallest_area: SmallestArea = 0.2
        own_share: float = Field(0.9, ge=0, le=1, description="share of a target that is not from neighbours (α)")
        graph_threshold: float = Field(0.8, ge=0, le=1, description="agreement at which two images attract (τ_c)")
        bank_batches: int = Field(5, ge=1, description="batches in the bank of neighbours")
        alignment_window: int = Field(32, ge=1, description="batches whose mean prediction is aligned")

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        size, rows = self.settings.projection_size, task.batch_size * (1 + self.settings.unlabelled_ratio)
        self.project = Projection(task, size, slope=0.1)
        self.align = WindowAlignment(task.shares_or("uniform"), self.settings.alignment_window, lagging=False)
        self.register_buffer("bank", torch.zeros(self.settings.bank_batches, rows, size + task.classes))

    def loss(self, step: Step) -> Tensor:
        settings = self.settings
        labelled, weak = step.labelled(self.weak), step.unlabelled(self.weak)
        strong, second = step.unlabelled(self.strong), step.unlabelled(second_view(self))
        step.join(labelled, weak, strong, second)
        on_weak = step.targets(weak)
        on_labelled, on_strong, on_second = step.forward(labelled, strong, second)
        with torch.no_grad():
            embeddings, aligned = self.project(on_weak.features), self.align(step, on_weak.logits.softmax(1))
            targets = self._smoothed(embeddings, aligned) if step.number >= len(self.bank) else aligned
            known = torch.cat([self.project(on_labelled.features), one_hot(step.labels, self.task.classes)], dim=1)
            guessed = torch.cat([embeddings, aligned], dim=1)
            self.bank[step.number % len(self.bank)] = torch.cat([guessed, known])

        unlabelled_loss = step.pseudo_label_loss(on_strong.logits, targets, targets.amax(1) >= settings.threshold)
        contrastive_loss = self._graph_loss(targets, self.project(on_strong.features), self.project(on_second.features))
        step.log(contrastive_loss=contrastive_loss)
        loss = step.labelled_loss(on_labelled.logits) + settings.unlabelled_weight * unlabelled_loss
        return loss + settings.contrastive_weight * contrastive_loss

    def _smoothed(self, embeddings: Tensor, probabilities: Tensor) -> Tensor:
        keys, values = self.bank.flatten(0, 1).split([embeddings.shape[1], self.task.classes], dim=1)
        from_neighbours = ((embeddings / self.settings.contrastive_temperature) @ keys.T).softmax(1) @ values
        return from_neighbours.lerp(probabilities, self.settings.own_share)

    def _graph_loss(self, targets: Tensor, first: Tensor, second: Tensor) -> Tensor:
        agreement = (targets @ targets.T).fill_diagonal_(1)
        graph = normalised(agreement * (agreement >= self.settings.graph_threshold))
        return F.cross_entropy((first / self.settings.contrastive_temperature) @ second.T, graph)
