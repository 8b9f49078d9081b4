"""Temporal Ensembling (Laine and Aila, 2017), by visits to an image in place of epochs."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.settings import MethodSettings, Ramp, RampSettings, RampShape, UnlabelledWeight
from fewlabel.algorithms.step import Step


class TemporalEnsembling(Method):
    summary = "A prediction should agree with the average of past predictions for the same image."
    ensemble: Tensor
    mass: Tensor
    """1 - α^visits for each image, the total weight of the predictions in its row of the ensemble."""

    class Settings(RampSettings, frozen=True):
        unlabelled_weight: UnlabelledWeight = 10.0
        ramp: Ramp = 80 / 300
        ramp_shape: RampShape = "gaussian"
        ensemble_decay: float = Field(0.6, ge=0, lt=1, description="share of its past that an image's target keeps (α)")

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.register_buffer("ensemble", torch.zeros(task.labelled + task.pool, task.classes))
        self.register_buffer("mass", torch.zeros(task.labelled + task.pool, 1))

    def loss(self, step: Step) -> Tensor:
        labelled, unlabelled = step.forward(step.labelled(self.weak), step.unlabelled(self.weak))
        probabilities = torch.cat([labelled.logits, unlabelled.logits]).softmax(1)
        rows = np.concatenate([step.rows["labelled"], self.task.labelled + step.rows["pool"]])
        index = step.tensor(rows)
        mass = self.mass[index]
        consistency = ((probabilities - self.ensemble[index] / mass.clamp(min=1e-12)).square() * (mass > 0)).mean()
        self._visit(step, rows, probabilities.detach())
        weight = self.settings.unlabelled_weight * self.settings.ramped(step)
        return step.labelled_loss(labelled.logits) + weight * consistency

    def _visit(self, step: Step, rows: np.ndarray, probabilities: Tensor) -> None:
        """An image that a batch holds several times is visited once, with its mean prediction."""
        visited, place, counts = map(step.tensor, np.unique(rows, return_inverse=True, return_counts=True))
        sums = probabilities.new_zeros(len(visited), self.task.classes).index_add_(0, place, probabilities)
        decay = self.settings.ensemble_decay
        self.ensemble[visited] = decay * self.ensemble[visited] + (1 - decay) * sums / counts[:, None]
        self.mass[visited] = decay * self.mass[visited] + (1 - decay)
