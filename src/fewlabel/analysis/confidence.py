"""IL-E's confidence score and learned threshold.

Dupre, Fajtl, Argyriou and Remagnino, "Iterative Self-Learning: Semi-Supervised Improvement to Dataset Volumes and
Model Accuracy". Equation numbers are the paper's.
"""

import numpy as np


def surest_view(views: np.ndarray) -> np.ndarray:
    """Eq. 2, from [views, images, classes]: each image's row that peaks highest once disagreement is taken off."""
    best = (views - views.std(0)).max(2).argmax(0)
    return views[best, np.arange(views.shape[1])]


def prototypes(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mean predicted distribution of each class's training images; one-hot for a class that has none."""
    means = np.eye(probabilities.shape[1])
    for label in np.unique(labels):
        means[label] = probabilities[labels == label].mean(0)
    return means


def measures(probabilities: np.ndarray, class_prototypes: np.ndarray, reciprocal: bool = False) -> np.ndarray:
    """Eqs. 4 to 6 as [images, 3], higher being surer: top probability, its lead, and closeness to the prototype.

    The paper's closeness is the ``reciprocal`` of the distance, which has no limit and swamps the other two. Ours lies
    between 0 and 1 as they do.
    """
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    distance = np.linalg.norm(probabilities - class_prototypes[probabilities.argmax(1)], axis=1)
    closeness = 1 / np.maximum(distance, 1e-6) if reciprocal else 1 - distance / np.sqrt(2)
    return np.stack([first, first - second, closeness], axis=1)


def learn_threshold(scores: np.ndarray, right: np.ndarray, precision: float) -> float:
    """Eq. 9: the lowest score from which the share of right answers reaches ``precision``; infinite if none does.

    The paper writes "largest", which would admit a single image. This is a plain fit with no margin for chance:
    ``precision.certify`` is the one that makes a promise.
    """
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    precise = np.cumsum(right[order]) >= precision * np.arange(1, len(order) + 1) - 1e-9
    cuts = np.flatnonzero(precise & (np.diff(ranked, append=-np.inf) < 0))  # never between equal scores
    return float(ranked[cuts[-1]]) if len(cuts) else np.inf


def learn_weights(measured: np.ndarray, right: np.ndarray, precision: float) -> np.ndarray:
    """Weigh each measure by how many images it alone admits at ``precision``."""
    admitted = np.array([(column >= learn_threshold(column, right, precision)).sum() for column in measured.T])
    return admitted / admitted.sum() if admitted.any() else np.full(3, 1 / 3)
