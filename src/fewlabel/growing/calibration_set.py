"""Labels that speak for the pool without any question: a uniform sample of it, or given ones where that is allowed."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from fewlabel.analysis.intervals import lower_bound
from fewlabel.analysis.precision import Evidence, share_weights
from fewlabel.data.images import Images
from fewlabel.data.pixels.pictures import resized
from fewlabel.growing.task import Judgement, Task
from fewlabel.recipes.learner import Learner
from fewlabel.recipes.screening import PoolScreen
from fewlabel.runtime.seeds import generator

Guarantee = Literal["pool-sample", "assumes-same-source", "none"]

_THUMBNAIL = 12
_RARE = 0.5  # of the mean number of labels in a class
_MOSTLY_FOREIGN = 0.5  # beyond this share, what is left is more likely to have slipped through than to belong


@dataclass(frozen=True)
class CalibrationSet:
    """Arrays over ``task.images``."""

    guarantee: Guarantee
    weights: np.ndarray
    """How much each image counts as evidence; 0 for all that do not calibrate."""
    barred: np.ndarray
    """Unlike any labelled image."""
    reason: str = ""
    """Why there is no guarantee."""
    source_auc: float | None = None

    def evidence(self, task: Task, judgement: Judgement) -> Evidence:
        """A sampled image that a person left unanswered counts as wrong: it may belong to no class at all."""
        rows = self.weights > 0
        scores = np.where(self.barred, -np.inf, judgement.scores)
        right = judgement.guesses == task.images.labels
        return Evidence(scores[rows], right[rows], self.weights[rows], task.images.groups[rows])


def screen_of(task: Task, learner: Learner) -> PoolScreen:
    return PoolScreen.of(
        task.images, partial(untrained_features, learner), generator(learner.settings.run.seed, "looks")
    )


def barred_by(screen: PoolScreen, typical: np.ndarray) -> np.ndarray:
    """The images that are unlike the ``typical`` ones. If most are, it is just how this pool looks."""
    odd = screen.foreign(typical)
    return odd & (odd[~typical].mean() <= _MOSTLY_FOREIGN)


def untrained_features(learner: Learner, images: Images) -> np.ndarray:
    """The pretrained backbone's features, or without one, thumbnails."""
    if learner.backbone.pretrained or (learner.settings.own is not None and learner.settings.tuning.keeps_weights):
        return learner.backbone.features(images).cpu().numpy()
    return resized(images.pixels(), min(images.side, _THUMBNAIL)).reshape(len(images), -1).astype(np.float32)


def of_sample(task: Task, screen: PoolScreen, sample: np.ndarray) -> CalibrationSet:
    """A uniform sample vouches alone, however small it is: given labels would outvote its images of no class."""
    return CalibrationSet("pool-sample", sample * 1.0, barred_by(screen, sample & task.is_labelled))


def of_given_labels(task: Task, judgement: Judgement, screen: PoolScreen, drawn: bool) -> CalibrationSet:
    """The given labels, weighted to the pool's class shares. They are ``drawn`` from its source, or said to be."""
    images = task.images
    given = (images.label_sources == "given") & ~task.from_pool
    if missing := sorted(set(range(len(task.classes))) - set(images.labels[given].tolist())):
        reason = f"Only answers to questions show the class '{task.classes[missing[0]]}'."
        return CalibrationSet("none", np.zeros(len(images)), barred_by(screen, task.is_labelled), reason)
    barred = screen.foreign(given)
    pool, weights = ~task.is_labelled & ~barred, np.zeros(len(images))
    weights[given] = share_weights(judgement.probabilities[pool], judgement.probabilities[given], images.labels[given])
    auc, differs = None, bool(barred[~task.is_labelled].mean() > _MOSTLY_FOREIGN)
    if pool.any() and (given & ~barred).any():
        test = screen.source_test(given & ~barred, pool, weights)
        auc, differs = test.auc, differs or test.differs

    if differs:
        reason = "The pool looks like another source than the labelled images, so those cannot speak for it."
        return CalibrationSet("none", weights, barred_by(screen, given), reason, auc)
    if not drawn and len(unseen := _unseen_classes(images.labels[given], judgement.guesses[given])):
        reason = (
            f"The class '{task.classes[unseen[0]]}' has few labels, and they do not show that the model can tell it "
            "from the others. The pool could hold any number of its images unnoticed."
        )
        return CalibrationSet("none", weights, barred, reason, auc)
    return CalibrationSet("assumes-same-source", weights, barred, source_auc=auc)


def _unseen_classes(labels: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """The rare classes of which the model may miss most images. Their share of the pool cannot be estimated."""
    counts = np.bincount(labels)
    found = lower_bound(np.bincount(labels, guesses == labels), counts)
    return np.flatnonzero((counts < _RARE * counts.mean()) & (found < 0.5))
