"""How easily simple pixel statistics tell the pool from the labelled images."""

import numpy as np

from fewlabel.data.checks.alignment import unit
from fewlabel.data.checks.groups import clumps
from fewlabel.data.findings import NO_ACTION, Ledger
from fewlabel.data.images import Images
from fewlabel.data.labels.folds import folds
from fewlabel.data.pixels.pictures import resized
from fewlabel.runtime.seeds import generator

_SAMPLE, _FEWEST = 600, 10
_SIDE = 32
_FOREIGN = 0.7


def note_foreignness(labelled: Images, pool: Images, ledger: Ledger) -> None:
    if min(len(labelled), len(pool)) < _FEWEST:
        return
    ours = labelled[generator("foreignness").permutation(len(labelled))[:_SAMPLE]]
    theirs = pool[:_SAMPLE]  # already in random order
    both, is_pool = Images.join([ours, theirs]), np.arange(len(ours) + len(theirs)) >= len(ours)
    features = np.concatenate([_statistics(both.pixels(slice(at, at + 64))) for at in range(0, len(both), 64)])
    features, groups = ((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-6)).clip(-4, 4), both.groups
    if (area := _separability(features, is_pool, groups)) >= _FOREIGN:  # perhaps it only knows a person or a scene
        groups = clumps(unit(features), ~is_pool, groups)
        area = _separability(features, is_pool, groups)
    sizes = [np.unique(groups[side], return_counts=True)[1] for side in (is_pool, ~is_pool)]
    variance = sum(size @ size / size.sum() ** 2 for size in sizes)
    foreign = area >= _FOREIGN and area - 0.5 > 3 * np.sqrt(variance / 12)
    verdict = "looks like another source than" if foreign else "is not clearly different from"
    message = f"The pool {verdict} the labelled images: pixel statistics tell them apart with an AUC of {area:.2f} "
    message += "(0.5 is chance, 1 is always)."
    action = "left to training, which tests whether the pool helps" if foreign else NO_ACTION
    ledger.note("foreign_pool", len(pool) if foreign else 0, message, action, area)


def _separability(features: np.ndarray, is_second: np.ndarray, groups: np.ndarray) -> float:
    """The area under the ROC curve of a linear classifier of ``is_second``, on groups that it has not seen."""
    fold = folds(is_second, groups, 5, seed=0)
    scores = np.zeros(len(features))
    for number in range(5):
        known, target = features[fold != number], is_second[fold != number]
        if len(known):
            centre = known.mean(axis=0)
            ridge = (known - centre).T @ (known - centre) + 10 * np.eye(features.shape[1])
            scores[fold == number] = (features[fold == number] - centre) @ np.linalg.solve(
                ridge, (known - centre).T @ target
            )
    gaps = scores[is_second, None] - scores[~is_second]
    return float((np.sign(gaps).mean() + 1) / 2)


def _statistics(pixels: np.ndarray) -> np.ndarray:
    """Layout, colour, contrast and sharpness."""
    colour = resized(pixels, min(_SIDE, pixels.shape[1])).astype(np.float32)
    grey = (colour[..., 0] + colour[..., 1] + colour[..., 2]) / 3
    layout = resized(grey.astype(np.uint8), 6).reshape(len(grey), -1).astype(np.float32)
    tints = [colour[..., channel] - grey for channel in (0, 2)]
    edges = [np.diff(grey, order, axis) for order in (1, 2) for axis in (1, 2) if grey.shape[1] > order]
    spreads = [np.log1p(values.std(axis=(1, 2))) for values in (grey, *tints, *edges)]
    return np.column_stack([layout, *spreads, *(tint.mean(axis=(1, 2)) for tint in tints)]).astype(np.float64)
