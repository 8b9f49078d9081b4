"""The learning curves of one training, kept on the device between its points."""

import math
from typing import Any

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
    def __init__(self, steps: int, classes: int) -> None:
        self.points: list[dict[str, float]] = []
        self.pseudo_labels = torch.zeros(classes)
        """How often each class was given as a pseudo-label, by weight."""
        self._interval, self._sums, self._count = math.ceil(steps / _POINTS), dict[str, Tensor](), 0

    def record(self, step: Step, loss: Tensor) -> None:
        for name, value in (step.figures | {"loss": loss.detach()}).items():
            self._sums[name] = self._sums[name].to(value.device) + value if name in self._sums else value
        self._count += 1
        if step.pseudo_labels is not None:
            if self.pseudo_labels.device != loss.device:
                self.pseudo_labels = step.tensor(self.pseudo_labels.numpy())
            self.pseudo_labels.index_add_(0, *step.pseudo_labels)
        if self._count == self._interval or step.number + 1 == step.total:
            point = {name: float(total) / self._count for name, total in self._sums.items()}
            if not math.isfinite(point["loss"]):
                raise diverged(step.number + 1)
            self.points.append({"step": step.number + 1} | point)
            self._sums, self._count, self.pseudo_labels = {}, 0, self.pseudo_labels.cpu()

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
