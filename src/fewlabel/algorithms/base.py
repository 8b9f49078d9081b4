"""What a method is: typed settings, and one function from a step to a loss."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from fewlabel.algorithms.parts.learned_augmentation import LearnedAugmentation
from fewlabel.algorithms.settings import MethodSettings, PoolSettings, RatioSettings, StrongSettings
from fewlabel.algorithms.step import Step
from fewlabel.augment.views import Strong, View, Weak
from fewlabel.errors import FewlabelError

__all__ = ["Method", "MethodSettings", "PoolSettings", "Task"]


@dataclass(frozen=True)
class Task:
    """What a method may know before it starts."""

    classes: int
    width: int
    """Of the pooled features."""
    labelled: int
    pool: int
    labelled_shares: Tensor
    """The share of each class among the labelled images."""
    class_shares: Tensor | None
    """The share of each class in the pool, if the user or the recipe has said."""
    mirror: bool
    batch_size: int
    """Labelled images in a step."""
    inputs: Literal["pixels", "activations", "features"]
    """What the trained part reads: pixels, or a frozen trunk's output for ``last:N`` or ``head``."""
    temperature: float | None = None
    """What calibrates a labels-only model's logits, if the recipe has measured it."""
    teachings: Tensor | None = None
    """For a ``taught`` method, a teacher's calibrated logits for each pool image. A small model's hints follow them."""

    def shares_or(self, default: Literal["labelled", "uniform"]) -> Tensor:
        """The pool's class shares if they are known, or else what a method's paper assumes."""
        if self.class_shares is not None:
            return self.class_shares
        return self.labelled_shares if default == "labelled" else torch.full((self.classes,), 1 / self.classes)

    def labelled_shift(self) -> Tensor:
        """What to add to the logits of a network that predicts for the pool's mix of classes, for the labelled mix.

        Bayes' rule says how they differ, but only in calibrated units: on flat logits the same shift would swamp the
        evidence.
        """
        return (self.temperature or 0.0) * (self.labelled_shares / self.shares_or("labelled")).log()


class Method(nn.Module):
    """Subclass this, and write ``loss``. Keep state in buffers and heads in submodules: both are saved and resumed."""

    summary: ClassVar[str] = ""
    taught: ClassVar[bool] = False
    """Whether a teacher is first trained on the labels, to give ``Task.teachings``."""
    solved: ClassVar[bool] = False
    """Whether it has no loss to follow in batches, but is solved for all of a frozen backbone's features at once."""
    needs_labels: ClassVar[bool] = True
    """False for a student whose teacher tells it of every class."""
    pool_epochs: ClassVar[int] = 0
    """The passes over the pool that it gains from, where those are more than a tuning mode would give it."""
    last_angle: ClassVar[float] = 7 / 16
    """Of the learning rate's cosine, in half turns. FixMatch's ends at a fifth of the peak."""
    cut_out_after_ctaugment: ClassVar[bool] = True
    Settings: ClassVar[type[MethodSettings]] = MethodSettings
    settings: Any

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__()
        self.settings, self.task = settings, task
        self.weak: View = Weak(task.mirror)
        self.strong: View = Strong(task.mirror)
        self.ctaugment: LearnedAugmentation | None = None
        if not isinstance(settings, StrongSettings):
            return
        if settings.strong_view != "ctaugment":
            self.strong = Strong(task.mirror, settings.strong_view)
        elif task.inputs == "pixels":
            self.ctaugment = LearnedAugmentation(task.mirror, self.cut_out_after_ctaugment)
        else:
            raise FewlabelError(
                "strong_view=ctaugment changes at every step, so its views cannot be cached. "
                "Use --tune all or --tune scratch, or another strong view."
            )

    @classmethod
    def uses_pool(cls) -> bool:
        return issubclass(cls.Settings, RatioSettings)

    @property
    def owns_adapter(self) -> bool:
        """On cached features, a method's own heads alone train the adapter, and free of the classifier's ridge.

        Under that ridge the adapter stays the identity, and the heads' losses never reach the classifier. With a
        lighter one, the labels would overfit through it.
        """
        return self.task.inputs == "features" and any(True for _ in self.parameters())

    def forward(self, step: Step) -> Tensor:
        if self.ctaugment is not None:
            self.strong = self.ctaugment(step)
        return self.loss(step)

    def loss(self, step: Step) -> Tensor:
        raise NotImplementedError
