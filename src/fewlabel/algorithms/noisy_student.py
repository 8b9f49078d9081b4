"""Noisy Student (Xie et al., 2020), for one generation, with targets held near the pool's class shares."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method, MethodSettings, PoolSettings, Task
from fewlabel.algorithms.parts.balancing import Balancing
from fewlabel.algorithms.settings import Ratio, Sharpening, StrongSettings
from fewlabel.algorithms.step import Step

_SETTLING_ROUNDS, _FULL_PACE_ROWS = 40, 256
_HEAVIEST = 5.0


class NoisyStudent(Method):
    summary = "A labels-only teacher's soft labels for plain images are learnt on strong views."
    taught = True
    shift: Tensor
    teachings: Tensor | None

    class Settings(PoolSettings, StrongSettings, frozen=True):
        unlabelled_ratio: Ratio = 2
        temperature: Sharpening = 0.5
        slack: float = Field(0.1, ge=0, le=3, description="how far the targets may stray from the class shares")
        own_share: float = Field(0.0, ge=0, le=1, description="share of the student's weight average in its targets")

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.balancing = Balancing(task.shares_or("labelled"), self.settings.slack)
        self.register_buffer("shift", task.labelled_shift())
        self.register_buffer("teachings", task.teachings, persistent=False)
        # The fewer the labels, the sooner a network that is tuned overfits them, so the pool counts for more.
        self.weight = self.settings.unlabelled_weight * min(max((task.pool / task.labelled) ** 0.5, 1.0), _HEAVIEST)
        if task.teachings is not None:
            for _ in range(_SETTLING_ROUNDS):
                self._targets(task.teachings)

    def loss(self, step: Step) -> Tensor:
        targets = self._targets(self._guesses(step))
        labelled, strong = step.forward(step.labelled(self.weak), step.unlabelled(self.strong))
        confidence, guesses = targets.max(1)
        step.log_pseudo_labels(guesses, confidence)
        return step.labelled_loss(labelled.logits + self.shift) + self.weight * F.cross_entropy(strong.logits, targets)

    def _targets(self, guesses: Tensor) -> Tensor:
        """The offsets start settled, so a small batch's noise should hardly move them."""
        return self.balancing(guesses / self.settings.temperature, min(1.0, len(guesses) / _FULL_PACE_ROWS))

    def _guesses(self, step: Step) -> Tensor:
        """Where the labels are too few to make a teacher, the weight average stands in for it."""
        if self.teachings is None:
            return step.averaged(step.unlabelled(self.weak))
        taught, share = self.teachings[step.tensor(step.rows["pool"])], self.settings.own_share
        return taught.lerp(step.averaged(step.unlabelled(self.weak)), share) if share else taught
