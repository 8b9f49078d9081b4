"""An estimate of accuracy from the given labels: each is predicted by a model that never saw it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewlabel.data.images import Images
from fewlabel.data.labels.folds import folds
from fewlabel.recipes.learner import Learner


@dataclass(frozen=True)
class HeldOut:
    images: Images
    logits: np.ndarray
    by_teacher: bool = False
    """Whether the model's teacher stood in for it."""


def cross_validate(
    learner: Learner, labelled: Images, pool: Images, checkpoint: Callable[[str], Path], title: str
) -> HeldOut | None:
    """Repeat the whole recipe without each held fold. None if no label can be spared.

    Model-made labels take no part, since the model that made them may have seen the held-out ones. Labels that
    were asked for because a model found them hard train, but are not scored.
    """
    run = learner.settings.run
    labelled = labelled[labelled.label_sources != "model"]
    if not len(labelled):
        return None
    fold_of = folds(labelled.labels, labelled.groups, run.folds, run.seed)
    parts, logits = [], []
    for fold in range(run.held_folds):
        kept = labelled[fold_of != fold]
        held = labelled[(fold_of == fold) & (labelled.label_sources == "given") & np.isin(labelled.labels, kept.labels)]
        if len(held):
            apart = pool[~np.isin(pool.groups, held.groups)]
            fitted = learner.fit(kept, apart, checkpoint(f"fold-{fold}"), f"{title} {fold + 1} of {run.held_folds}")
            parts.append(held)
            logits.append(fitted.model.logits(held))
    return HeldOut(Images.join(parts), np.concatenate(logits)) if parts else None
