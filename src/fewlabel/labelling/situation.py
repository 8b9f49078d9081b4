"""All that the loop knows at one moment, as arrays with a row for each image. Nothing here changes once it is made."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from fewlabel.analysis.audit import GONE, Audit
from fewlabel.analysis.ladder import OPEN, Ladder, doubt_weights
from fewlabel.annotation.check import IS_OTHER, NONE, verdicts_of
from fewlabel.labelling.views import Goal, Offer, Phase

LEAST_DOUBT = 0.002
_RECENT = 250  # lessons, or a third of all if that is more. Older ones tested a model that knew much less.
_SLOPE = 0.95  # of the true log odds of an error, over the model's, with up to ten classes
_LOOSENESS = (0.3, 0.15)


class Lessons(NamedTuple):
    """The model's guesses from before their answers, oldest first. They show how far its doubts can be trusted."""

    rows: np.ndarray
    guesses: np.ndarray
    doubts: np.ndarray

    def recent(self) -> "Lessons":
        return Lessons(*(column[-max(_RECENT, len(self.rows) // 3) :] for column in self))


@dataclass(frozen=True)
class Beliefs:
    """What the model makes of each image. The rows of images that are not ``read`` mean nothing."""

    read: np.ndarray
    points: np.ndarray
    """Of length one, and close for images that are alike."""
    probabilities: np.ndarray
    """Of each class, and then of ``other``."""
    names: np.ndarray | None
    """The logits of the class names, if the names say anything."""
    informed: bool = True
    """False while neither the names nor any label tell the classes apart."""

    @cached_property
    def guesses(self) -> np.ndarray:
        best = self.probabilities.argmax(1)
        return np.where(
            self.read & self.informed, np.where(best == self.probabilities.shape[1] - 1, IS_OTHER, best), NONE
        )

    @cached_property
    def doubts(self) -> np.ndarray:
        return 1 - self.probabilities.max(1)

    def chances(self, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """That these ``rows`` have these ``labels``, each a class or ``other``."""
        return self.probabilities[rows, np.maximum(labels, -1)]


@dataclass(frozen=True)
class Attempt:
    """The guesses for the images that had no answer when a check began, and the test that they are put to."""

    number: int
    rows: np.ndarray
    labels: np.ndarray
    test: Audit | Ladder
    outdated: np.ndarray
    """Which of those files have been replaced by other pictures since."""

    def verdicts(self, situation: "Situation") -> np.ndarray:
        verdicts = verdicts_of(self.labels, situation.answers[self.rows])
        return np.where(self.outdated | ((verdicts == OPEN) & ~situation.pool[self.rows]), GONE, verdicts)

    def closed(self, situation: "Situation", keep: bool = True) -> "Attempt":
        """It takes no more evidence. With ``keep``, what it has shown so far stands."""
        test, verdicts = self.test, self.verdicts(situation)
        if isinstance(test, Audit):
            return replace(self, test=replace(test, closed_at=test.most_errors(verdicts) if keep else len(verdicts)))
        size = test.admitted(np.where(verdicts == GONE, OPEN, verdicts)) if keep else 0
        return replace(self, test=replace(test, rungs=test.rungs[test.rungs <= size]))


@dataclass(frozen=True)
class Situation:
    goal: Goal
    classes: list[str]
    keys: np.ndarray
    pool: np.ndarray
    """The images to be labelled: in the folder now, and not known to be unreadable."""
    answers: np.ndarray
    """Every label that a person made, the given ones too."""
    lessons: Lessons
    attempts: list[Attempt]
    tried: int
    """How many promises were tried for on these images, before this folder too."""
    complete: bool = True
    """Whether every image has been read. No check begins before that."""
    budget: int | None = None
    """The most questions that may still be asked."""
    seed: int = 0

    @cached_property
    def open(self) -> np.ndarray:
        return self.pool & (self.answers == NONE)

    @cached_property
    def taught(self) -> int:
        return int(np.count_nonzero(self.answers != NONE))

    def doubts(self, beliefs: Beliefs, rows: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        """The chance that these rows' ``labels``, by default their guesses, are wrong.

        The model is too sure of itself, and the more so the more classes it has. The lessons show how far.
        """

        def inputs(doubts: np.ndarray) -> np.ndarray:
            return np.column_stack([np.ones(len(doubts)), special.logit(doubts.astype(float).clip(1e-6, 1 - 1e-6))])

        lessons, labels = self.lessons.recent(), beliefs.guesses[rows] if labels is None else labels
        prior = 0.0, _SLOPE * (10 / max(len(self.classes), 10)) ** 0.25
        weights = doubt_weights(
            inputs(lessons.doubts), lessons.guesses != self.answers[lessons.rows], prior, _LOOSENESS
        )
        doubts = special.expit(inputs(1 - beliefs.chances(labels, rows)) @ weights)
        return doubts.clip(LEAST_DOUBT, 1 - LEAST_DOUBT)


@dataclass(frozen=True)
class Standing:
    """What the answers have shown."""

    labels: np.ndarray
    """The model's labels that stand under a promise, and ``NONE`` for every other image."""
    met: bool = False
    bound: float | None = None
    """The accuracy or precision that is shown, even if it is less than the goal."""
    attempt: Attempt | None = None
    """The one that shows it."""
    uncovered: int = 0
    """Images without a label that came after it."""


@dataclass(frozen=True)
class Course:
    """What to do next."""

    phase: Phase
    questions: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The most useful first."""
    expected: int | None = None
    offer: Offer | None = None
    attempt: Attempt | None = None
    """A new one, which must be saved before its questions are asked."""
