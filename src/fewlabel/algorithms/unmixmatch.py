"""UnMixMatch (Roy and Etemad, 2024), as its released code has it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.parts.heads import Projection, Rotation, log_similarities
from fewlabel.algorithms.parts.mixing import Anchor, AnchoringSettings, mixed
from fewlabel.algorithms.settings import (
    ContrastiveWeight,
    MethodSettings,
    ProjectionSize,
    Ratio,
    RatioSettings,
    RotationWeight,
    Similarity,
)
from fewlabel.algorithms.step import Step


class UnMixMatch(Method):
    summary = "Learns from a pool of unknown classes by contrast and rotation, with no loss on pseudo-labels alone."
    cut_out_after_ctaugment = False

    class Settings(RatioSettings, AnchoringSettings, frozen=True):
        unlabelled_ratio: Ratio = 1
        contrastive_weight: ContrastiveWeight = 0.714
        contrastive_temperature: Similarity = 0.5
        projection_size: ProjectionSize = 128
        rotation_weight: RotationWeight = 0.5

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.anchor, self.rotation = Anchor(self.settings, task), Rotation(task)
        self.project = Projection(task, self.settings.projection_size, slope=0)

    def loss(self, step: Step) -> Tensor:
        settings, count = self.settings, len(step.labels)
        labelled = step.labelled(self.weak if settings.labelled_view == "weak" else self.strong)
        weak, strong = step.unlabelled(self.weak), [step.unlabelled(self.strong) for _ in range(2)]
        embeddings = torch.cat([self.project(output.features) for output in step.forward(*strong)])
        other_view = torch.arange(len(embeddings), device=embeddings.device).roll(len(embeddings) // 2)
        contrastive_loss = F.nll_loss(log_similarities(embeddings, settings.contrastive_temperature), other_view)
        step.log(contrastive_loss=contrastive_loss)

        inputs, targets = mixed(step, settings, labelled, [*strong, weak], self.anchor(step, weak))
        # Only the mostly labelled mixtures have a loss. The others matter to batch norm alone.
        logits = step.run(inputs if step.joint else inputs[:count])[0].logits
        loss = step.labelled_loss(logits[:count], targets[:count]) + settings.contrastive_weight * contrastive_loss
        return loss + settings.rotation_weight * self.rotation(step, strong[0]) if settings.rotation_weight else loss
