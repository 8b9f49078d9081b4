"""Which pool images are unlike the labelled ones, and whether the pool as a whole has another source."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewlabel.analysis.clusters import clumps

TYPICAL = 0.99  # an image is foreign when it is odder than this share of the labelled images
_DIFFERENT_AUC = 0.6  # errors in the estimated class shares alone stay below this
_UNWEIGHTED_AUC = 0.7
_NEIGHBOUR = 3
_POOL_REFERENCE = 4000  # pool images that stand for all of it
_COMPACT_WIDTH = 256
_PARTS = 5
_BLOCK = 1024  # rows handled at once, to bound memory


def unit_features(features: np.ndarray) -> np.ndarray:
    """Centred rows of length one, so that a dot product is a similarity."""
    centred = np.asarray(features, np.float32) - features.mean(0, dtype=np.float32)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    return centred


def compact_features(read: Callable[[slice], np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    """Standardised unit features, randomly projected, which keeps their distances and saves time and memory."""
    sample = read(slice(None, None, -(-count // _BLOCK)))
    centre, spread, width = sample.mean(0), sample.std(0), sample.shape[1]
    wide = width > _COMPACT_WIDTH
    projection = rng.standard_normal((width, _COMPACT_WIDTH), np.float32) if wide else np.eye(width, dtype=np.float32)
    projection /= (spread + 0.1 * spread.mean() + 1e-6)[:, None]
    blocks = [(read(slice(start, start + _BLOCK)) - centre) @ projection for start in range(0, count, _BLOCK)]
    return unit_features(np.concatenate(blocks))


def oddness(features: np.ndarray, labelled: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Two measures, as [images, 2], of how unlike the ``labelled`` images (a mask) of other groups each image is.

    The first is the distance to the nearest one, which finds lone strays. It misses a whole foreign kind, since nearly
    every labelled set holds some junk that such images resemble. The second finds those: the share of the pool that
    lies nearer than the third nearest labelled image, which is tiny wherever the two sets mix.
    """
    known = np.flatnonzero(labelled)
    reference = np.concatenate([known, rng.permutation(np.flatnonzero(~labelled))[:_POOL_REFERENCE]])
    columns, rank = features[reference].T, min(_NEIGHBOUR, len(known))
    measured = np.empty((len(features), 2))
    for start in range(0, len(features), _BLOCK):
        block = slice(start, start + _BLOCK)
        similarity = features[block] @ columns
        similarity[groups[block, None] == groups[reference]] = -1
        nearest = np.partition(similarity[:, : len(known)], -rank, axis=1)[:, -rank:]
        measured[block, 0] = 1 - nearest.max(1)
        measured[block, 1] = np.count_nonzero(similarity[:, len(known) :] > nearest[:, :1], axis=1)
    measured[:, 1] /= max(len(reference) - len(known), 1)
    return measured


def foreign(measured: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Which images are, on either measure of ``oddness``, odder than nearly all of the ``typical`` ones (a mask)."""
    return np.asarray((measured > np.quantile(measured[typical], TYPICAL, axis=0, method="higher")).any(1))


def _pool_likeness(features: np.ndarray, labelled: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How much each image looks like the pool rather than the labelled set, to a ridge model blind to its group."""
    parts = np.unique(groups, return_inverse=True)[1] % _PARTS
    weights = weights / np.where(labelled, weights[labelled].sum(), weights[~labelled].sum()) / 2
    signs = np.where(labelled, -1.0, 1.0)
    size = features.shape[1] + 1
    moments, targets = np.zeros((_PARTS, size, size)), np.zeros((_PARTS, size))
    for part in range(_PARTS):
        roots = np.sqrt(weights[parts == part], dtype=np.float32)
        rows = np.column_stack([features[parts == part], np.ones(len(roots), np.float32)]) * roots[:, None]
        moments[part], targets[part] = rows.T @ rows, (signs[parts == part] * roots) @ rows
    ridge = np.diag([1 / (size - 1)] * (size - 1) + [1e-9])
    likeness = np.empty(len(features))
    for part in range(_PARTS):
        slope = np.linalg.solve(moments.sum(0) - moments[part] + ridge, targets.sum(0) - targets[part])
        likeness[parts == part] = features[parts == part] @ slope[:-1].astype(np.float32) + slope[-1]
    return likeness


@dataclass(frozen=True)
class SourceTest:
    auc: float  # how well a model tells pool images from labelled ones: 0.5 is guessing, 1 is always
    differs: bool


def source_test(
    features: np.ndarray, labelled: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None
) -> SourceTest:
    """A classifier two-sample test, on rows of equal length. ``weights`` give the labelled images the pool's shares.

    Without them, other class shares may tell the two apart as well, so the difference must be larger.
    Knowing a person or a scene from other pictures of it is no sign of another source, so a difference must also show
    when whole ``clumps`` are held out.
    """
    least, counts = (_UNWEIGHTED_AUC, np.ones(len(groups))) if weights is None else (_DIFFERENT_AUC, weights)

    def holding_out(groups: np.ndarray) -> SourceTest:
        auc, variance = _auc(_pool_likeness(features, labelled, groups, counts), labelled, counts), 0.0
        for side in (labelled, ~labelled):
            mass = np.bincount(np.unique(groups[side], return_inverse=True)[1], counts[side])
            variance += mass @ mass / mass.sum() ** 2 / 12
        return SourceTest(auc, bool(auc > max(least, 0.5 + 3 * np.sqrt(variance))))

    test = holding_out(groups)
    return holding_out(clumps(features, labelled, groups)) if test.differs else test


def _auc(scores: np.ndarray, labelled: np.ndarray, weights: np.ndarray) -> float:
    """The chance that a pool image scores above a labelled one. scikit-learn's takes most of a second to import."""
    ranks = np.unique(scores, return_inverse=True)[1]
    ours, theirs = (np.bincount(ranks, weights * side) / weights[side].sum() for side in (labelled, ~labelled))
    return float(theirs @ (ours.cumsum() - ours / 2))
