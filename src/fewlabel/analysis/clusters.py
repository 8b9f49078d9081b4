"""Clusters: the images that pairs, shared groups or nearness connect. Each is named by its lowest row."""

import numpy as np

from fewlabel.analysis.neighbours import nearest

_LARGEST_CLUMP = 0.2  # of the labelled images, or of the pool


def clusters(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of ``count`` items, the lowest item that ``pairs`` connect it to."""
    lowest = np.arange(count)
    while True:
        ends = lowest[pairs]
        if not len(ends := ends[ends[:, 0] != ends[:, 1]]):
            return lowest
        np.minimum.at(lowest, ends.max(axis=1), ends.min(axis=1))
        while ((onward := lowest[lowest]) != lowest).any():
            lowest = onward


def joined(*groupings: np.ndarray) -> np.ndarray:
    """The groups in which images lie together if they do in any of ``groupings``."""
    rows, pairs = np.arange(len(groupings[0])), []
    for groups in groupings:
        _, first, numbers = np.unique(groups, return_index=True, return_inverse=True, equal_nan=False)
        pairs.append(np.column_stack([rows, first[numbers]]))
    return clusters(len(rows), np.concatenate(pairs))


def clumps(features: np.ndarray, labelled: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """``groups``, joined wherever a few images seem to show one person or scene that only their own side has.

    Each image is tied to its two nearest. In most collections that ties nearly everything together, and joins nothing.
    """
    rows = np.arange(len(features))
    tied = clusters(len(rows), nearest(features, rows, rows, 2))
    ours, theirs = (np.bincount(tied, side) / max(side.sum(), 1) for side in (labelled, ~labelled))
    small = (ours * theirs == 0) & (ours + theirs <= _LARGEST_CLUMP)
    return joined(groups, np.where(small[tied], tied, rows))
