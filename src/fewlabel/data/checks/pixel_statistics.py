"""How easily simple pixel statistics tell the pool from the labelled images."""

import numpy as np

from fewlabel.analysis.foreign import source_test
from fewlabel.data.checks.alignment import unit
from fewlabel.data.findings import NO_ACTION, Ledger
from fewlabel.data.images import Images
from fewlabel.data.pixels.pictures import resized
from fewlabel.runtime.seeds import generator

_SAMPLE, _FEWEST = 600, 10
_SIDE = 32


def note_foreignness(labelled: Images, pool: Images, ledger: Ledger) -> None:
    if min(len(labelled), len(pool)) < _FEWEST:
        return
    ours = labelled[generator("foreignness").permutation(len(labelled))[:_SAMPLE]]
    theirs = pool[:_SAMPLE]  # already in random order
    both = Images.join([ours, theirs])
    features = np.concatenate([_statistics(both.pixels(slice(at, at + 64))) for at in range(0, len(both), 64)])
    features = unit(((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-6)).clip(-4, 4))
    features *= np.sqrt(len(both) / 10)  # the more images, the less the test's ridge holds these few features back
    test = source_test(features, np.arange(len(both)) < len(ours), both.groups)
    area, foreign = test.auc, test.differs
    verdict = "looks like another source than" if foreign else "is not clearly different from"
    message = f"The pool {verdict} the labelled images: pixel statistics tell them apart with an AUC of {area:.2f} "
    message += "(0.5 is chance, 1 is always)."
    action = "left to training, which tests whether the pool helps" if foreign else NO_ACTION
    ledger.note("foreign_pool", len(pool) if foreign else 0, message, action, area)


def _statistics(pixels: np.ndarray) -> np.ndarray:
    """Layout, colour, contrast and sharpness."""
    colour = resized(pixels, min(_SIDE, pixels.shape[1])).astype(np.float32)
    grey = (colour[..., 0] + colour[..., 1] + colour[..., 2]) / 3
    layout = resized(grey.astype(np.uint8), 6).reshape(len(grey), -1).astype(np.float32)
    tints = [colour[..., channel] - grey for channel in (0, 2)]
    edges = [np.diff(grey, order, axis) for order in (1, 2) for axis in (1, 2) if grey.shape[1] > order]
    spreads = [np.log1p(values.std(axis=(1, 2))) for values in (grey, *tints, *edges)]
    return np.column_stack([layout, *spreads, *(tint.mean(axis=(1, 2)) for tint in tints)]).astype(np.float64)
