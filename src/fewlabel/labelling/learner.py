"""Keeps the model's beliefs up to date, and redoes only what a change calls for."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fewlabel.labelling import head, teaching
from fewlabel.labelling.situation import Beliefs, Situation

if TYPE_CHECKING:
    from fewlabel.labelling.features import Features

_FOR_DIRECTIONS = 4000  # images


class Learner:
    def __init__(self, features: "Features") -> None:
        self._features = features
        self._read, self._answers = np.empty(0, bool), np.empty(0, int)
        self._points = np.empty((0, 0), np.float32)
        self._words: object = None
        self._names: np.ndarray | None = None
        self._beliefs: Beliefs | None = None

    def beliefs(self, situation: Situation, descriptions: Mapping[str, str], read: np.ndarray, eager: bool) -> Beliefs:
        """Unless ``eager``, it learns only once there is a page of new answers, as a check gives them one by one."""
        features, words = self._features, (situation.classes, descriptions)
        if read is not self._read:
            sample = features.values[head.spread(np.flatnonzero(read), _FOR_DIRECTIONS)]
            projections = [(part, head.Projection.of(sample[:, part])) for part in features.parts]
            self._points = features.mapped(
                lambda values: head.joined([project(values[:, part]) for part, project in projections]), read
            )
            self._read, self._words = read, None
        if words != self._words:
            self._names, self._beliefs = features.name_logits(*words, read), None
            self._words = words
        enough = 1 if eager else teaching.page_size(situation.taught)
        if self._beliefs is None or np.count_nonzero(situation.answers != self._answers) >= enough:
            self._beliefs = head.believe(read, self._points, self._names, situation.answers, len(situation.classes))
            self._answers = situation.answers
        return self._beliefs
