"""Which images to show to a person who is looking for more of some classes."""

from collections.abc import Sequence

import numpy as np


def likeliest(probabilities: np.ndarray, wanted: Sequence[int], groups: np.ndarray, count: int) -> np.ndarray:
    """Rows, best first, with a group's further images last.

    The classes take turns, so that the rarest is not crowded out. As many turns again go to the likeliest images of
    any of them, so that a class which the pool hardly holds does not waste its whole share.
    """
    each = _ranks(probabilities[:, wanted])
    turns = np.column_stack([each, _ranks(probabilities[:, wanted].sum(1)) // len(wanted)])
    order = np.lexsort((turns.argmin(1), turns.min(1)))
    repeats = np.ones(len(order), bool)
    repeats[np.unique(groups[order], return_index=True)[1]] = False
    return order[np.argsort(repeats, kind="stable")[:count]]


def _ranks(scores: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-scores, axis=0, kind="stable"), axis=0)
