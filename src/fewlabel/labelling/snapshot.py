"""The outcome of one round of thinking, and the lists of images that a person can ask it for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewlabel.analysis.audit import Audit
from fewlabel.annotation.check import IS_OTHER, IS_UNCLEAR, NONE
from fewlabel.labelling.head import second_opinion
from fewlabel.labelling.situation import Beliefs, Course, Situation, Standing

_UNLIKELY, _SURE = 0.1, 0.25  # a label looks wrong at this chance, where another class has this little doubt
_SPARE_QUESTIONS = 50


@dataclass(frozen=True)
class Snapshot:
    version: int
    situation: Situation
    beliefs: Beliefs
    standing: Standing
    course: Course

    @cached_property
    def guesses(self) -> np.ndarray:
        """A label that stands was checked as it was frozen, so it beats a newer guess."""
        return np.where(self.standing.labels != NONE, self.standing.labels, self.beliefs.guesses)

    @cached_property
    def estimate(self) -> float | None:
        """The share of all images that is right."""
        situation, rows = self.situation, np.flatnonzero(self.situation.open & self.beliefs.read)
        if not situation.pool.any() or (situation.open.any() and not (len(rows) and len(situation.lessons.rows))):
            return None
        doubts = situation.doubts(self.beliefs, rows, self.guesses[rows])
        unclear = np.count_nonzero(situation.pool & (situation.answers == IS_UNCLEAR))
        return float(1 - (doubts.sum() * situation.open.sum() / max(len(rows), 1) + unclear) / situation.pool.sum())

    @cached_property
    def _showable(self) -> np.ndarray:
        """Check questions are blind, so the guesses of those that may come soon are kept out of every list."""
        showable = self.situation.pool & self.beliefs.read
        if self.course.phase == "checking" and self.situation.attempts:
            attempt, count = self.situation.attempts[-1], 2 * (self.course.expected or 0) + _SPARE_QUESTIONS
            test = attempt.test
            rows = attempt.rows[test.order if isinstance(test, Audit) else test.drawn(0, len(attempt.rows))]
            showable[rows[self.situation.open[rows]][:count]] = showable[self.course.questions] = False
        return showable

    def likeliest(self, label: int, answers: np.ndarray) -> np.ndarray:
        """The open images, by their chance of having this label."""
        rows = np.flatnonzero(self._showable & (answers == NONE))
        chances = self.beliefs.chances(np.full(len(rows), label), rows)
        if label == IS_OTHER and not chances.any():  # none is known yet, and the least sure images are the best bet
            chances = self.beliefs.doubts[rows]
        return rows[np.argsort(-chances, kind="stable")]

    def most_like(self, image: int, answers: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(self._showable & (answers == NONE))
        rows = rows[rows != image]
        return rows[np.argsort(-(self.beliefs.points @ self.beliefs.points[image])[rows], kind="stable")]

    def least_sure(self, answers: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(self._showable & (answers == NONE) & (self.guesses != NONE))
        return rows[np.argsort(self.beliefs.chances(self.guesses[rows], rows), kind="stable")]

    @cached_property
    def unprejudiced(self) -> "Snapshot":
        """With the guesses that the labelled images would have without their labels. It takes several trainings."""
        return replace(self, beliefs=second_opinion(self.beliefs, self.situation.answers))

    def contradicted(self, answers: np.ndarray) -> np.ndarray:
        """The labels that these beliefs find unlikely, the unlikeliest first."""
        rows = np.flatnonzero(self.beliefs.read & ((answers >= 0) | (answers == IS_OTHER)))
        chances = self.beliefs.chances(answers[rows], rows)
        doubted = (chances < _UNLIKELY) & (self.beliefs.doubts[rows] < _SURE)
        return rows[doubted][np.argsort(chances[doubted], kind="stable")]


def as_array(labels: Mapping[int, int], size: int) -> np.ndarray:
    array = np.full(size, NONE)
    array[list(labels)] = list(labels.values())
    return array
