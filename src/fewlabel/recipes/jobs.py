"""The kinds of work that a recipe lists, so that it can be priced before it is done."""

from dataclasses import dataclass
from typing import Literal

from fewlabel.recipes.learner import Learner

Part = Literal["labelled", "pool", "scored"]
"""Of a run's images. The scored ones are those for validation and testing."""


@dataclass(frozen=True)
class Train:
    """One call of ``learner.train``, with this many images. It reads the views that the method asks for."""

    learner: Learner
    labelled: int
    pool: int = 0


@dataclass(frozen=True)
class Predict:
    """The first ``count`` images of a part pass through the learner's network, in the plain view and further ones."""

    learner: Learner
    part: Part
    count: int
    views: int = 1


@dataclass(frozen=True)
class Compare:
    """The features of this many images are compared with each other."""

    count: int
    seconds: float = 2e-4
    """For each."""


Job = Train | Predict | Compare
