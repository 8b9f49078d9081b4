"""What the images that a person found to be of no class teach about the rest."""

import numpy as np

from fewlabel.analysis.ladder import OPEN, RIGHT, WRONG, fitted_doubts

_MOST_EXAMPLES = 1000  # of each side
_SHARPNESS, _RIDGE = 3.0, 0.3
_BLOCK = 8192


def chance_of_other(features: np.ndarray, classed: np.ndarray, other: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """For each row of the unit ``features``, the chance that it belongs to no class. The other arguments are masks.

    Kernel ridge regression tells the ``other`` images from the ``classed`` ones, and judges each of those without
    itself. Its scores become chances by the ``answered`` ones alone, since given labels say nothing of how common
    other things are in the pool.
    """
    if not (other.any() and classed.any() and features.size):
        return np.zeros(len(features))
    some = [np.flatnonzero(side) for side in (other, classed & answered, classed & ~answered)]
    rows = np.concatenate([side[:: -(-len(side) // _MOST_EXAMPLES) or 1] for side in some])
    examples, targets = features[rows].astype(np.float32), other[rows].astype(np.float32)

    def kernel(block: np.ndarray) -> np.ndarray:
        return np.exp(_SHARPNESS * (block.astype(np.float32) @ examples.T - 1))

    inverse = np.linalg.inv(kernel(examples) + _RIDGE * np.eye(len(rows), dtype=np.float32))
    weights = inverse @ targets
    scores = np.concatenate([kernel(features[at : at + _BLOCK]) @ weights for at in range(0, len(features), _BLOCK)])
    scores[rows] = targets - weights / inverse.diagonal()

    verdicts = np.where(other, WRONG, np.where(classed & answered, RIGHT, OPEN))
    rate = (other.sum() + 0.5) / (np.count_nonzero(verdicts != OPEN) + 5)
    standard = (scores - scores.mean()) / (scores.std() + 1e-9)
    return fitted_doubts(np.log(rate / (1 - rate)) + standard, verdicts, looseness=(1.5, 1.5))
