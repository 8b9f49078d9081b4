"""Which images teach most, and how much the model should gain by them."""

import numpy as np

from fewlabel.analysis.coverage_sampling import pick_covering
from fewlabel.labelling.head import spread
from fewlabel.labelling.situation import Beliefs, Situation
from fewlabel.runtime.seeds import generator

PAGE = 24
FIRST_LESSONS = 2 * PAGE
"""Before this many guesses have been tested, the model's doubts say too little to stop teaching on."""

_SURVEY = 24  # every so many questions, one is drawn by chance, which finds the errors that the model is sure of
_TWIN = 0.9  # images that are more alike than this teach the same
_CANDIDATES = 2000
_PACE, _HEAD_START = 0.35, 100


def page_size(taught: int) -> int:
    """For a function that answers. A model that knows much changes little with each answer."""
    return max(PAGE, taught // 12)


def learning_gain(taught: int, more: np.ndarray | int) -> np.ndarray:
    """The errors that should be left among the other images after ``more`` lessons, of those there are now."""
    return ((taught + _HEAD_START) / (taught + _HEAD_START + np.asarray(more))) ** _PACE


def lessons(situation: Situation, beliefs: Beliefs, rows: np.ndarray) -> np.ndarray:
    """The next few pages of these open ``rows``."""
    count = min(4 * page_size(situation.taught), len(rows))
    rng = generator(situation.seed, "lessons", situation.taught)
    if not count:
        return rows
    if not beliefs.informed:
        rows = rng.permutation(rows)[:_CANDIDATES]
        known = beliefs.points[spread(np.flatnonzero(beliefs.read & ~situation.open), _CANDIDATES)]
        known = np.r_[known, np.zeros((1, known.shape[1]), known.dtype)]
        return rows[pick_covering(beliefs.points[rows], known, np.ones(len(rows)), count)]
    doubts = situation.doubts(beliefs, rows)
    second, first = np.partition(beliefs.probabilities[rows], -2, axis=1)[:, -2:].T
    unsure = rows[np.argsort(first - second + 0.1 * rng.random(len(rows)))[: 2 * count]]
    twins = np.tril(beliefs.points[unsure] @ beliefs.points[unsure].T > _TWIN, -1).any(1)
    unsure = unsure[np.argsort(twins, kind="stable")]
    survey = rows[np.argsort(rng.exponential(size=len(rows)) / doubts)[: count // _SURVEY]]
    mixed = np.insert(unsure, (_SURVEY - 1) * np.arange(1, len(survey) + 1), survey)
    return mixed[np.sort(np.unique(mixed, return_index=True)[1])][:count]
