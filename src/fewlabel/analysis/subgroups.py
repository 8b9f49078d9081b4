"""Scores for each subgroup of a test set, and the gaps between subgroups that noise does not explain."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewlabel.analysis.intervals import CONFIDENCE, effective_size, exact_interval, group_numbers, share_interval

_RANKED_AGAIN = 10  # of the gaps that wait; all of them would take long where there are hundreds

Compared = dict[int | None, list[int]]
"""The subgroups that are compared in the recall of each class, or under None in accuracy."""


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

    accuracies: Compared = {None: _compared(hits.sum(1), counts.sum(1))}
    recalls: Compared = {label: _compared(hits[:, label], counts[:, label]) for label in range(class_count)}
    gaps, comparisons = [], 0
    for family in accuracies, recalls:
        comparisons += (count := sum(map(len, family.values())))
        for label, compared in family.items():
            among, risk = slice(None) if label is None else labels == label, (1 - CONFIDENCE) / 2 / max(count, 1)
            found = _clear_gaps(right[among], groups[among], numbers[among], compared, risk)
            for place, (number, gap) in enumerate(found.items()):
                what = {"group": str(names[number]), "class": None if label is None else classes[label]}
                gaps.append(what | gap | {"set_aside": names[list(found)[:place]].tolist()})
    gaps.sort(key=lambda gap: (gap["class"] is not None, gap["difference"]))
    return {"groups": scored, "gaps": gaps, "comparisons": comparisons}


def _clear_gaps(
    right: np.ndarray, groups: np.ndarray, numbers: np.ndarray, compared: list[int], risk: float
) -> dict[int, dict[str, Any]]:
    """Clearest first. One poor subgroup makes all the others look good, so each must stand without those before it."""
    found: dict[int, dict[str, Any]] = {}
    waiting, looked_at = compared, len(compared)
    while waiting and len(np.unique(numbers)) > 1:
        gaps = {number: _gap(right, groups, numbers == number, risk) for number in waiting[:looked_at]}
        clear = sorted((one for one in gaps if _clearance(gaps[one]) > 0), key=lambda one: -_clearance(gaps[one]))
        if clear:
            found[clear[0]], left = gaps[clear[0]], numbers != clear[0]
            right, groups, numbers = right[left], groups[left], numbers[left]
        waiting, looked_at = clear[1:] + waiting[looked_at:], _RANKED_AGAIN
    return found


def _clearance(gap: dict[str, Any]) -> float:
    """How far its interval stays from zero."""
    return max(gap["interval"][0], -gap["interval"][1])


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
