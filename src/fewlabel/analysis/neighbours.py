"""Nearest neighbours among unit vectors: exact for a few thousand, and beyond that by an inverted file."""

import numpy as np

from fewlabel.runtime.seeds import generator

_EXACT, _CELL, _PROBES = 4096, 256, 8
_BLOCK = 1024


def nearest(vectors: np.ndarray, asking: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Pairs ``[n, 2]`` of each row in ``asking`` with up to ``count`` of the rows of other groups nearest to it."""
    centres = vectors[generator("cells").permutation(len(vectors))[: len(vectors) // _CELL]]
    if len(vectors) <= _EXACT:
        home, probed = np.zeros(len(vectors), np.int64), np.zeros((len(asking), 1), np.int64)
    else:
        blocks = np.split(vectors, range(_BLOCK, len(vectors), _BLOCK))
        cells = np.concatenate([_highest(block @ centres.T, _PROBES)[0] for block in blocks])
        home, probed = cells[:, 0], cells[asking]
    found, scores = np.zeros((*probed.shape, count), np.int64), np.full((*probed.shape, count), -np.inf, np.float32)
    for cell in np.unique(home):
        members, (rows, probes) = np.flatnonzero(home == cell)[:_EXACT], np.nonzero(probed == cell)
        for start in range(0, len(rows), _BLOCK):
            row, probe = rows[start : start + _BLOCK], probes[start : start + _BLOCK]
            similarity = vectors[asking[row]] @ vectors[members].T
            similarity[groups[asking[row], None] == groups[members]] = -np.inf
            best, scores[row, probe] = _highest(similarity, count)
            found[row, probe] = members[best]
    best, scores = _highest(scores.reshape(len(asking), -1), count)
    others = np.take_along_axis(found.reshape(len(asking), -1), best, 1)
    return np.stack([asking.repeat(count), others.ravel()], axis=1)[np.isfinite(scores.ravel())]


def _highest(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's highest ``scores``, which are overwritten. Quicker than sorting."""
    rows, columns, values = np.arange(len(scores)), [], []
    for _ in range(count):
        columns.append(scores.argmax(1))
        values.append(scores[rows, columns[-1]])
        scores[rows, columns[-1]] = -np.inf
    return np.stack(columns, axis=1), np.stack(values, axis=1)
