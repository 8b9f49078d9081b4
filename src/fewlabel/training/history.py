"""The learning curves of one training, kept on the device between its points."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewlabel.algorithms.step import Step
from fewlabel.errors import FewlabelError

_POINTS = 50


def diverged(steps: int) -> FewlabelError:
    return FewlabelError(
        f"The loss stopped being a number by step {steps}. Start a new run with a lower --set learning_rate=..., "
        "or with --set dtype=float32."
    )


class History:
    def __init__(self, steps: int, classes: int, pool: int = 0) -> None:
        self.points: list[dict[str, float]] = []
        self._kinds = classes + 1  # of outcome for a pool image: rejected, or a class
        self._latest = torch.zeros(pool, dtype=torch.long)
        """For each pool image, its last step times ``_kinds`` plus its outcome, so that the greatest is the latest."""
        self._interval, self._sums, self._count = math.ceil(steps / _POINTS), dict[str, Tensor](), 0

    @property
    def pseudo_labels(self) -> Tensor:
        """How many pool images had each class as their pseudo-label when training last met them."""
        return (self._latest.cpu() % self._kinds).bincount(minlength=self._kinds)[1:]

    def record(self, step: Step, loss: Tensor) -> None:
        for name, value in (step.figures | {"loss": loss.detach()}).items():
            self._sums[name] = self._sums[name].to(value.device) + value if name in self._sums else value
        self._count += 1
        if step.pseudo_labels is not None:
            self._note(step, *step.pseudo_labels)
        if self._count == self._interval or step.number + 1 == step.total:
            point = {name: float(total) / self._count for name, total in self._sums.items()}
            if not math.isfinite(point["loss"]):
                raise diverged(step.number + 1)
            self.points.append({"step": step.number + 1} | point)
            self._sums, self._count = {}, 0

    def _note(self, step: Step, labels: Tensor, weights: Tensor) -> None:
        rows = step.rows.get("pool", ())
        if not len(rows) or len(labels) % len(rows):  # a method's own selection, which names no images
            return
        if self._latest.device != labels.device:
            self._latest = step.tensor(self._latest.cpu().numpy())
        outcomes = torch.where(weights > 0, labels + 1, 0) + step.number * self._kinds
        self._latest.scatter_reduce_(0, step.tensor(np.tile(rows, len(labels) // len(rows))), outcomes, "amax")

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
