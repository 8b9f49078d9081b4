"""The images of a growing run, in the one order that all of its arrays share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewlabel.data.images import Images
from fewlabel.data.loading import Data


@dataclass(frozen=True)
class Task:
    classes: list[str]
    labelled: Images
    """Labelled by people."""
    pool: Images
    hidden_labels: np.ndarray
    """The class of each pool image, or -1. For diagnostics only."""

    @staticmethod
    def of(data: Data) -> "Task":
        """Labels that an earlier model made go back into the pool, to be judged afresh.

        That model was trained on the labels that now calibrate, and the pool without its easy images would be harder
        than those labels suggest. Either would break the promise.
        """
        by_model = data.labelled.label_sources == "model"
        unknown = np.full(by_model.sum(), -1)
        pool = Images.join([data.pool, data.labelled[by_model].with_labels(unknown, "")])
        return Task(data.classes, data.labelled[~by_model], pool, np.concatenate([data.hidden_labels, unknown]))

    @cached_property
    def images(self) -> Images:
        """The labelled images, then the pool."""
        return Images.join([self.labelled, self.pool])

    @cached_property
    def is_labelled(self) -> np.ndarray:
        return self.images.labels >= 0


@dataclass(frozen=True)
class Judgement:
    """What a model makes of some images."""

    probabilities: np.ndarray
    scores: np.ndarray

    @property
    def guesses(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    def __getitem__(self, rows: np.ndarray) -> "Judgement":
        return Judgement(self.probabilities[rows], self.scores[rows])
