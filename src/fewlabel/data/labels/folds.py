"""Folds that never part a group."""

import numpy as np

from fewlabel.runtime.seeds import generator


def folds(labels: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A fold number below ``count`` for each image, with classes spread as evenly as whole groups allow.

    A label of -1 counts as one more class. With fewer groups than folds, some folds stay empty.
    """
    names, classes = np.unique(labels, return_inverse=True)
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    by_group = np.split(classes[np.argsort(members, kind="stable")], np.cumsum(sizes)[:-1])
    first_image = np.unique(members, return_index=True)[1]
    weights = 1.0 / np.bincount(classes) ** 2  # so that a rare class matters as much as a common one

    # Shuffled by image, not by group number, so that the folds do not depend on how groups are numbered.
    draw_order = generator(seed, "folds").random(len(classes))[first_image]
    filled = np.zeros((len(names), count))
    totals = np.zeros(count, np.int64)
    fold_of_group = np.zeros(len(sizes), np.int64)
    for group in np.lexsort((draw_order, -sizes)):  # large groups first: the small ones then even things out
        inside = by_group[group]
        crowding = weights[inside] @ filled[inside]
        fold = np.lexsort((totals, crowding))[0]
        np.add.at(filled[:, fold], inside, 1)
        totals[fold] += len(inside)
        fold_of_group[group] = fold
    return fold_of_group[members]
