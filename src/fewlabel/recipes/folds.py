"""Holding out each fold of the labels in turn."""

from collections.abc import Iterator

import numpy as np

from fewlabel.data.images import Images
from fewlabel.data.labels.folds import folds


def held_out_folds(labelled: Images, count: int, seed: int) -> Iterator[tuple[int, Images, Images]]:
    """Each fold's number, the labels of the other folds, and those of its own whose class the others have."""
    fold_of = folds(labelled.labels, labelled.groups, count, seed) if len(labelled) else labelled.labels
    for fold in np.unique(fold_of).tolist():
        kept = labelled[fold_of != fold]
        if len(held := labelled[(fold_of == fold) & np.isin(labelled.labels, kept.labels)]):
            yield fold, kept, held
