"""How easily simple pixel statistics tell the pool from the labelled images."""

from dataclasses import replace

import numpy as np

from fewlabel.data.findings import NO_ACTION, Ledger
from fewlabel.data.groups import joined
from fewlabel.data.images import Images
from fewlabel.data.pictures import resized
from fewlabel.data.splits import folds
from fewlabel.data.variants import find_variants
from fewlabel.draws import generator

_SAMPLE, _FEWEST = 600, 10
_SIDE = 32
_FOREIGN = 0.7


def note_foreignness(labelled: Images, pool: Images, ledger: Ledger) -> None:
    if min(len(labelled), len(pool)) < _FEWEST:
        return
    ours = labelled[generator("foreignness").permutation(len(labelled))[:_SAMPLE]]
    theirs = pool[:_SAMPLE]  # already in random order
    area = separability(ours, theirs)
    if area >= _FOREIGN:  # perhaps only because it knows a scene from other frames of it
        both = Images.join([ours, theirs])
        both = replace(both, groups=joined(both.groups, find_variants(both)))
        ours, theirs = both[: len(ours)], both[len(ours) :]
        area = separability(ours, theirs)
    variance = sum(((np.unique(side.groups, return_counts=True)[1] / len(side)) ** 2).sum() for side in (ours, theirs))
    foreign = area >= _FOREIGN and area - 0.5 > 3 * np.sqrt(variance / 12)
    verdict = "looks like another source than" if foreign else "is not clearly different from"
    message = f"The pool {verdict} the labelled images: pixel statistics tell them apart with an AUC of {area:.2f} "
    message += "(0.5 is chance, 1 is always)."
    action = "left to training, which tests whether the pool helps" if foreign else NO_ACTION
    ledger.note("foreign_pool", len(pool) if foreign else 0, message, action, area)


def separability(first: Images, second: Images) -> float:
    """The area under the ROC curve of a linear classifier of first against second, on images that it has not seen."""
    both = Images.join([first, second])
    is_second = np.arange(len(both)) >= len(first)
    features = np.concatenate([_statistics(both.pixels(slice(at, at + 64))) for at in range(0, len(both), 64)])
    features = ((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-6)).clip(-4, 4)
    fold = folds(is_second, both.groups, 5, seed=0)
    scores = np.zeros(len(both))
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
