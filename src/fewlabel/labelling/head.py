"""From the backbones' features, the class names and the answers so far to each image's class probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from fewlabel.annotation.check import IS_OTHER, NONE
from fewlabel.labelling.situation import Beliefs

SAMPLE = 12_000
"""More images than these add nothing to what is known of a pool's structure."""

_COMPONENTS, _WHITENING = 192, 0.15
_RIDGE, _TRUST, _LEEWAY = 0.25, 0.25, 0.06
_W, _ROUNDS, _SH, _T = 4, 5, 0.6, 2
_BLOCK, _FOLDS = 8192, 5
_NEVER = -30.0  # the logit of "other" while no image is known to be that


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
    """The names and the pool's clusters give a first opinion.

    The answers are about the hardest images, which say most about the borders, so a logistic regression on them alone
    corrects it.
    """
    labels = np.where(read & (answers >= 0), answers, np.where(read & (answers == IS_OTHER), classes, -1))
    known = np.flatnonzero(labels >= 0)
    kinds = classes + bool((labels == classes).any())
    probabilities = np.zeros((len(read), classes + 1), np.float32)
    if names is None and len(np.unique(labels[known])) < 2:
        probabilities[:, :classes] = 1 / classes
        return Beliefs(read, points, probabilities, names, informed=False)
    prior = np.zeros((len(read), kinds), np.float32)
    if names is not None:
        prior[:, :classes] = names
    sample = np.union1d(known, spread(np.flatnonzero(read)))
    weights, bias = _clusters(points[sample], prior[sample], labels[sample], named=names is not None)
    opinions = _TRUST * np.array([prior, points @ weights + bias])
    mix, correction = logistic(
        points[known], np.eye(kinds, dtype=np.float32)[labels[known]], opinions[:, known], _RIDGE
    )
    probabilities[:, :kinds] = special.softmax(np.tensordot(mix, opinions, 1) + points @ correction, axis=1)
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


def _clusters(points: np.ndarray, prior: np.ndarray, labels: np.ndarray, named: bool) -> tuple[np.ndarray, np.ndarray]:
    known = labels >= 0
    counts = np.where(known, _W, 1).astype(np.float32)[:, None]
    soft, scatter = special.softmax(prior, axis=1) * named, (points * counts).T @ points
    for _ in range(_ROUNDS):
        soft[known] = np.eye(prior.shape[1], dtype=np.float32)[labels[known]]
        sizes = (soft * counts).sum(0) + 1e-3
        means = (soft * counts).T @ points / sizes[:, None]
        within = (scatter - (means.T * sizes) @ means) / counts.sum()
        within = (1 - _SH) * within + _SH * (within.trace() / len(within) + 1e-5) * np.eye(
            len(within), dtype=np.float32
        )
        weights = np.linalg.solve(within, means.T) / _T
        bias = -(means * weights.T).sum(1) / 2 + _NEVER * (sizes < 0.01)
        soft = special.softmax(points @ weights + bias + prior, axis=1)
    return weights, bias


def logistic(
    inputs: np.ndarray, targets: np.ndarray, opinions: np.ndarray, ridge: float, steps: int = 40
) -> tuple[np.ndarray, np.ndarray]:
    """A weight near 1 for each of the ``opinions``, which are logits, and weights near 0 for the ``inputs``.

    A row of ``targets`` holds class probabilities, times the row's importance.
    """
    count, importance = len(opinions), targets.sum(1, keepdims=True)

    def parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = values.astype(np.float32)
        return 1 + _LEEWAY * values[:count], values[count:].reshape(-1, targets.shape[1])

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        mix, weights = parts(values)
        logs = special.log_softmax(np.tensordot(mix, opinions, 1) + inputs @ weights, axis=1)
        errors = np.exp(logs) * importance - targets
        slopes = np.r_[_LEEWAY * (opinions * errors).sum((1, 2)), (inputs.T @ errors).ravel()]
        return ridge * (values @ values) / 2 - (logs * targets).sum(dtype=float), slopes + ridge * values

    values = np.zeros(count + inputs.shape[1] * targets.shape[1])
    if len(inputs):
        values = optimize.minimize(loss, values, jac=True, method="L-BFGS-B", options={"maxiter": steps, "maxcor": 5}).x
    return parts(values)
