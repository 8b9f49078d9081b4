"""The images of a growing run, in the one order that all of its arrays share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewlabel.annotation.check import IS_OTHER, IS_UNCLEAR, NONE
from fewlabel.data.images import Images
from fewlabel.data.labels.answers import OTHER, UNCLEAR
from fewlabel.data.labels.roles import Roles
from fewlabel.data.labels.votes import HAS_LABEL
from fewlabel.data.loading import Data
from fewlabel.runtime.seeds import generator


@dataclass(frozen=True)
class Task:
    classes: list[str]
    labelled: Images
    """Labelled by people."""
    pool: Images
    hidden_labels: np.ndarray
    """The class of each pool image, ``IS_OTHER`` for one of no class, or -1. For diagnostics only."""
    unclassed: np.ndarray
    """For each pool image: ``IS_OTHER`` or ``IS_UNCLEAR`` where a person has answered so, else ``NONE``."""

    @staticmethod
    def of(data: Data, roles: Roles) -> "Task":
        """Labels that an earlier model made go back into the pool, to be judged afresh.

        That model was trained on the labels that may now vouch, and the pool without its easy images would be harder
        than those labels suggest. Either would break the promise.
        """
        by_model = data.labelled.label_sources == "model"
        unknown = np.full(by_model.sum(), -1)
        pool = Images.join([data.pool, data.labelled[by_model].with_labels(unknown, "")])
        hidden = np.concatenate([data.hidden_labels, unknown])
        if by_model.any():  # any first part of a pool must be a fair sample of it
            order = generator("returned to the pool").permutation(len(pool))
            pool, hidden = pool[order], hidden[order]
        if (hidden >= 0).any():  # else the pool's folders are no classes at all
            named = set(roles.pool.filter(HAS_LABEL)["key"])
            hidden = np.where((hidden < 0) & [key in named for key in pool.keys], IS_OTHER, hidden)
        words, tokens = (dict(roles.unclassed.select("key", column).rows()) for column in ("label", "sampled"))
        pool = replace(pool, sampled=np.array([tokens.get(key, "") for key in pool.keys], object))
        unclassed = np.array(
            [{OTHER: IS_OTHER, UNCLEAR: IS_UNCLEAR}.get(words.get(key, ""), NONE) for key in pool.keys], int
        )
        return Task(data.classes, data.labelled[~by_model], pool, hidden, unclassed)

    @cached_property
    def images(self) -> Images:
        """The labelled images, then the pool."""
        return Images.join([self.labelled, self.pool])

    @cached_property
    def is_labelled(self) -> np.ndarray:
        return self.images.labels >= 0

    @cached_property
    def from_pool(self) -> np.ndarray:
        """The pool as it was before answers took images out of it."""
        return ~self.is_labelled | (self.images.label_sources == "asked") | (self.images.sampled != "")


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
