"""The method of ``export --small``: softened targets (Hinton et al., 2015) and hints (Romero et al., 2015)."""

import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.algorithms.base import Method, MethodSettings, Task
from fewlabel.algorithms.settings import Ratio, RatioSettings
from fewlabel.algorithms.step import Step
from fewlabel.augment.views import Jostled

HINTS = 64
"""At most this many of the teacher's features follow its logits in ``Task.teachings``."""
_SOFTENING = 2.0


class Distillation(Method):
    """The student should answer as the teacher did for the plain image, and also tell the teacher's features.

    Those say far more of an image than a few logits do. It sees a jostled view, so that its many epochs do not teach it
    the pool by heart.
    """

    teachings: Tensor
    needs_labels = False
    pool_epochs = 100
    last_angle = 1 / 2

    class Settings(RatioSettings, frozen=True):
        unlabelled_ratio: Ratio = 15

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.register_buffer("teachings", task.teachings, persistent=False)
        self.view, self.to_hints = Jostled(task.mirror), nn.Linear(task.width, HINTS)

    def loss(self, step: Step) -> Tensor:
        labelled, pool = step.forward(step.labelled(self.view), step.unlabelled(self.view))
        logits, hints = self.teachings[step.tensor(step.rows["pool"])].tensor_split([self.task.classes], 1)
        taught = _SOFTENING**2 * F.cross_entropy(pool.logits / _SOFTENING, (logits / _SOFTENING).softmax(1))
        hinted = (self.to_hints(pool.features)[:, : hints.shape[1]] - hints).square().sum(1).mean() / HINTS
        return taught + hinted + step.labelled_loss(labelled.logits) / self.settings.unlabelled_ratio
