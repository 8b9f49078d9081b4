"""Scores for each subgroup of a test set, and the gaps between subgroups that noise does not explain."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewlabel.analysis.intervals import CONFIDENCE, effective_size, exact_interval, group_numbers, share_interval


def subgroup_scores(
    predicted: np.ndarray, labels: np.ndarray, classes: list[str], subgroups: ArrayLike, groups: ArrayLike | None = None
) -> dict[str, Any]:
    """``groups``: each subgroup's scores. ``gaps``: where one differs from all other images by more than noise.

    The argument ``groups`` marks images that are no independent evidence, such as one person's. If no subgroup truly
    differs, the chance of listing any gap is at most 5%: half is shared among the accuracies, half among the recalls.
    """
    right, groups, class_count = predicted == labels, group_numbers(groups, len(labels)), len(classes)
    names, numbers = np.unique(np.asarray(subgroups, str), return_inverse=True)
    counts = np.bincount(numbers * class_count + labels, minlength=len(names) * class_count).reshape(len(names), -1)
    hits = np.bincount(numbers * class_count + labels, right, counts.size).reshape(counts.shape)
    recall = hits.sum(0) / np.maximum(counts.sum(0), 1)
    scored = []
    for number, name in enumerate(names.tolist()):
        inside = numbers == number
        own = _scores(right[inside], labels[inside], groups[inside], counts[number])
        scored.append({"name": name, **own, "expected_accuracy": float(recall[labels[inside]].mean())})

    accuracies: list[tuple[int | None, int]] = [(None, number) for number in _compared(hits.sum(1), counts.sum(1))]
    recalls: list[tuple[int | None, int]] = [
        (label, number) for label in range(class_count) for number in _compared(hits[:, label], counts[:, label])
    ]
    gaps = []
    for family in accuracies, recalls:
        for label, number in family:
            among = slice(None) if label is None else labels == label
            gap = _gap(right[among], groups[among], numbers[among] == number, (1 - CONFIDENCE) / 2 / len(family))
            if not gap["interval"][0] <= 0 <= gap["interval"][1]:
                gaps.append({"group": str(names[number]), "class": None if label is None else classes[label]} | gap)
    gaps.sort(key=lambda gap: (gap["class"] is not None, gap["difference"]))
    return {"groups": scored, "gaps": gaps, "comparisons": len(accuracies) + len(recalls)}


def recall_intervals(right: np.ndarray, labels: np.ndarray, groups: np.ndarray, class_count: int) -> list[Any]:
    """None for a class without images."""
    members = (labels == label for label in range(class_count))
    return [share_interval(right[one], groups[one], np.ones(one.sum())) if one.any() else None for one in members]


def _scores(right: np.ndarray, labels: np.ndarray, groups: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
    hits, balancing = np.bincount(labels, right, len(counts)), 1 / counts[labels]
    return {
        "count": len(right),
        "independent": len(np.unique(groups)),
        "accuracy": float(right.mean()),
        "interval": share_interval(right, groups, np.ones(len(right))),
        "balanced_accuracy": float(np.average(right, weights=balancing)) if counts.all() else None,
        "balanced_interval": share_interval(right, groups, balancing) if counts.all() else None,
        "class_counts": counts.tolist(),
        "recall": [float(hit / count) if count else None for hit, count in zip(hits, counts, strict=True)],
        "recall_intervals": recall_intervals(right, labels, groups, len(counts)),
    }


def _compared(hits: np.ndarray, counts: np.ndarray) -> list[int]:
    """The subgroups to set against the rest. Two make a single comparison, which is told of the lower."""
    present = sorted(np.flatnonzero(counts).tolist(), key=lambda number: hits[number] / counts[number])
    return present if len(present) > 2 else present[:-1]


def _gap(right: np.ndarray, groups: np.ndarray, inside: np.ndarray, risk: float) -> dict[str, Any]:
    """The two sides' exact intervals, joined into one for their difference (Newcombe's way, known as MOVER)."""
    sides = []
    for side in inside, ~inside:
        share, size = float(right[side].mean()), effective_size(right[side], groups[side], np.ones(side.sum()), risk)
        low, high = exact_interval(share * size, size, risk)
        sides.append((share, share - low, high - share))
    (own, own_below, own_above), (rest, rest_below, rest_above) = sides
    interval = [
        own - rest - float(np.hypot(own_below, rest_above)),
        own - rest + float(np.hypot(own_above, rest_below)),
    ]
    return {"value": own, "others": rest, "difference": own - rest, "interval": interval}
