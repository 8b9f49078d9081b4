"""What a method is: typed settings, and one function from a step to a loss."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, Field
from torch import Tensor, nn

from fewlabel.augment.views import Strong, Weak
from fewlabel.methods.step import Step


class MethodSettings(BaseModel, frozen=True, extra="forbid"):
    """A method's own settings. ``--set`` reaches each by its name."""


class PoolSettings(MethodSettings, frozen=True):
    unlabelled_ratio: int = Field(7, ge=1, description="unlabelled images for each labelled one in a batch (μ)")
    unlabelled_weight: float = Field(1.0, ge=0, description="weight of the unlabelled loss (λ)")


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


class Method(nn.Module):
    """Subclass this, and write ``loss``. Keep state in buffers and heads in submodules: both are saved and resumed."""

    summary: ClassVar[str] = ""
    Settings: ClassVar[type[MethodSettings]] = MethodSettings
    settings: Any

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__()
        self.settings, self.task = settings, task
        self.weak, self.strong = Weak(task.mirror), Strong(task.mirror)

    @classmethod
    def uses_pool(cls) -> bool:
        return issubclass(cls.Settings, PoolSettings)

    def loss(self, step: Step) -> Tensor:
        raise NotImplementedError
