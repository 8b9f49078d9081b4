"""Which images to show to a person who is looking for more of some classes."""

from collections.abc import Sequence

import numpy as np


def likeliest(probabilities: np.ndarray, wanted: Sequence[int], groups: np.ndarray, count: int) -> np.ndarray:
    """Rows, best first. The classes take turns, so that a rare one is not crowded out, and so do the groups."""
    ranks = np.argsort(np.argsort(-probabilities[:, wanted], axis=0, kind="stable"), axis=0)
    order = np.lexsort((ranks.argmin(1), ranks.min(1)))
    repeats = np.ones(len(order), bool)
    repeats[np.unique(groups[order], return_index=True)[1]] = False
    return order[np.argsort(repeats, kind="stable")[:count]]
