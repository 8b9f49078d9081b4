"""From the backbones' features, the class names and the answers so far to each image's class probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fewlabel.analysis.transduction import solve
from fewlabel.annotation.check import IS_OTHER, NONE
from fewlabel.labelling.situation import Beliefs

SAMPLE = 12_000
"""More images than these add nothing to what is known of a pool's structure."""

_COMPONENTS, _WHITENING = 192, 0.15
_RIDGE = 0.15
_BLOCK, _FOLDS = 8192, 5


def unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float32)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def in_blocks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    return np.concatenate([function(rows[start : start + _BLOCK]) for start in range(0, len(rows), _BLOCK)])


def spread(rows: np.ndarray, most: int = SAMPLE) -> np.ndarray:
    """At most this many, evenly."""
    return rows[:: -(-len(rows) // most) or 1]


@dataclass(frozen=True)
class Projection:
    """Onto one backbone's main directions within a pool, partly whitened."""

    centre: np.ndarray
    directions: np.ndarray

    @staticmethod
    def of(features: np.ndarray) -> "Projection":
        centred = unit(features) - (centre := unit(features).mean(0))
        variances, directions = (part[..., -_COMPONENTS:] for part in np.linalg.eigh(centred.T @ centred))
        return Projection(centre, directions / (np.maximum(variances, 0) + 1e-3 * variances[-1] + 1e-9) ** _WHITENING)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return unit((unit(features) - self.centre) @ self.directions)


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return unit(np.concatenate(parts, axis=1))


def believe(
    read: np.ndarray, points: np.ndarray, names: np.ndarray | None, answers: np.ndarray, classes: int
) -> Beliefs:
    labels = np.where(read & (answers >= 0), answers, np.where(read & (answers == IS_OTHER), classes, -1))
    known = np.flatnonzero(labels >= 0)
    kinds = classes + bool((labels == classes).any())
    probabilities = np.zeros((len(read), classes + 1), np.float32)
    if names is None and len(np.unique(labels[known])) < 2:
        probabilities[:, :classes] = 1 / classes
        return Beliefs(read, points, probabilities, names, informed=False)
    named = np.zeros((len(read), kinds), np.float32)
    if names is not None:
        named[:, :classes] = names
    sample, scale = np.union1d(known, spread(np.flatnonzero(read))), np.float32(points.shape[1] ** 0.5)
    head = solve(scale * points[sample], labels[sample], named[sample], ridge=_RIDGE, hardest=True)
    logits = replace(head, weights=scale * head.weights).logits(points, named)
    probabilities[:, :kinds] = special.softmax(logits, axis=1)
    return Beliefs(read, points, probabilities, names)


def second_opinion(beliefs: Beliefs, answers: np.ndarray) -> Beliefs:
    """Of the labelled images alone, each judged by a model that has not learnt from its label."""
    known = beliefs.read & ((answers >= 0) | (answers == IS_OTHER))
    rows = np.union1d(np.flatnonzero(known), spread(np.flatnonzero(beliefs.read), SAMPLE // 4))
    names, classes = None if beliefs.names is None else beliefs.names[rows], beliefs.probabilities.shape[1] - 1
    probabilities, folds = np.zeros_like(beliefs.probabilities), known[rows].cumsum() % _FOLDS
    for fold in range(_FOLDS):
        held = known[rows] & (folds == fold)
        found = believe(beliefs.read[rows], beliefs.points[rows], names, np.where(held, NONE, answers[rows]), classes)
        probabilities[rows[held]] = found.probabilities[held]
    return replace(beliefs, read=known, probabilities=probabilities)
