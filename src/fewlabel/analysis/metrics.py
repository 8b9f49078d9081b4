"""Scores of a classifier, with intervals that allow for groups (copies, subjects) and weights."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fewlabel.analysis.intervals import CONFIDENCE, group_numbers, mean_and_variance, share_interval

RELIABILITY_BINS = 15


def scores(
    probabilities: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    inflation: float = 1.0,
) -> dict[str, Any]:
    """Every score that we report, ready for JSON.

    ``weights`` say how much each image counts, for instance to match another mix of classes. ``confusion`` holds plain
    counts, with a row for each true class. ``recall`` is None for a class without images, and then so are the balanced
    figures: a mean of the other classes would hide the one that the model is likeliest to miss. ``inflation``
    multiplies the variance behind the intervals.
    """
    probabilities, labels = np.asarray(probabilities, float), np.asarray(labels, int)
    count, classes = probabilities.shape
    if count == 0:
        raise ValueError("there are no images to score")
    weights = _weights(weights, count)
    predicted = probabilities.argmax(1)
    right = predicted == labels
    class_weight = np.bincount(labels, weights, classes)
    class_right = np.bincount(labels, weights * right, classes)
    balancing = weights / np.maximum(class_weight[labels], 1e-300)
    complete = bool(class_weight.all())
    bins = _reliability(probabilities.max(1), right, weights)
    return {
        "accuracy": float(np.average(right, weights=weights)),
        "interval": share_interval(right, groups, weights, inflation),
        "balanced_accuracy": float(np.average(right, weights=balancing)) if complete else None,
        "balanced_interval": share_interval(right, groups, balancing, inflation) if complete else None,
        "ece": sum(part["share"] * abs(part["accuracy"] - part["confidence"]) for part in bins),
        "count": count,
        "majority_rate": float(class_weight.max() / class_weight.sum()),
        "recall": [float(hit / total) if total else None for hit, total in zip(class_right, class_weight, strict=True)],
        "confusion": np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, -1).tolist(),
        "reliability": bins,
    }


def paired_difference(
    right_a: ArrayLike, right_b: ArrayLike, groups: ArrayLike | None = None, weights: ArrayLike | None = None
) -> dict[str, Any]:
    """Accuracy of A minus accuracy of B on the same images, with an interval.

    For the interval we add one win for each side (Bonett and Price), so that a handful of images on which the two
    models happen to agree does not pass for proof that they are equal.
    """
    gains = np.asarray(right_a, float) - np.asarray(right_b, float)
    weights = _weights(weights, len(gains))
    numbers = group_numbers(groups, len(gains))
    centre, variance, count = mean_and_variance(
        np.append(gains, [1, -1]),
        np.append(numbers, [-1, -2]),
        np.append(weights, [weights.mean()] * 2),
    )
    half = float(special.stdtrit(count - 1, (1 + CONFIDENCE) / 2) * np.sqrt(variance))
    return {
        "difference": float(np.average(gains, weights=weights)),
        "interval": [max(centre - half, -1.0), min(centre + half, 1.0)],
    }


def _weights(weights: ArrayLike | None, count: int) -> np.ndarray:
    return np.ones(count) if weights is None else np.asarray(weights, float)


def _reliability(confidence: np.ndarray, right: np.ndarray, weights: np.ndarray) -> list[dict[str, float]]:
    """Mean confidence and accuracy in each occupied one of equally wide bins of confidence."""
    index = np.minimum((confidence * RELIABILITY_BINS).astype(int), RELIABILITY_BINS - 1)
    members = (index == number for number in np.unique(index[weights > 0]))
    return [
        {
            "confidence": float(np.average(confidence[inside], weights=weights[inside])),
            "accuracy": float(np.average(right[inside], weights=weights[inside])),
            "share": float(weights[inside].sum() / weights.sum()),
            "count": int(inside.sum()),
        }
        for inside in members
    ]
