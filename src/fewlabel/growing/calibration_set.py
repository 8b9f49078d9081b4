"""Labels that speak for the pool without any question: a uniform sample of it, or given ones where that is allowed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fewlabel.analysis.foreign import compact_features, foreign, oddness, source_test
from fewlabel.analysis.intervals import lower_bound
from fewlabel.analysis.precision import Evidence, share_weights
from fewlabel.data.images import Images
from fewlabel.data.pixels.pictures import resized
from fewlabel.growing.task import Judgement, Task
from fewlabel.recipes.learner import Learner
from fewlabel.runtime.seeds import generator

Guarantee = Literal["pool-sample", "assumes-same-source", "none"]

_THUMBNAIL = 12
_RARE = 0.5  # of the mean number of labels in a class
_MOSTLY_FOREIGN = 0.5  # beyond this share, what is left is more likely to have slipped through than to belong


@dataclass(frozen=True)
class Standing:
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


@dataclass(frozen=True)
class Looks:
    """How ``task.images`` look, to eyes that no label has trained."""

    features: np.ndarray
    oddness: np.ndarray

    @staticmethod
    def of(task: Task, learner: Learner) -> "Looks":
        images, rng = task.images, generator(learner.settings.run.seed, "looks")
        features = compact_features(lambda rows: untrained_features(learner, images[rows]), len(images), rng)
        return Looks(features, oddness(features, task.is_labelled, images.groups, rng))

    def barred(self, typical: np.ndarray) -> np.ndarray:
        """The images that are unlike the ``typical`` ones. If most are, it is just how this pool looks."""
        odd = foreign(self.oddness, typical) if typical.any() else typical
        return odd & (odd[~typical].mean() <= _MOSTLY_FOREIGN)


def untrained_features(learner: Learner, images: Images) -> np.ndarray:
    """The pretrained backbone's features, or without one, thumbnails."""
    if learner.backbone.pretrained or (learner.settings.own is not None and learner.settings.run.tune != "scratch"):
        return learner.backbone.features(images).cpu().numpy()
    return resized(images.pixels(), min(images.side, _THUMBNAIL)).reshape(len(images), -1).astype(np.float32)


def of_sample(task: Task, looks: Looks, sample: np.ndarray) -> Standing:
    """A uniform sample vouches alone, however small it is: given labels would outvote its images of no class."""
    return Standing("pool-sample", sample * 1.0, looks.barred(sample & task.is_labelled))


def of_given_labels(task: Task, judgement: Judgement, looks: Looks, drawn: bool) -> Standing:
    """The given labels, weighted to the pool's class shares. They are ``drawn`` from its source, or said to be."""
    images = task.images
    given = (images.label_sources == "given") & ~task.from_pool
    if missing := sorted(set(range(len(task.classes))) - set(images.labels[given].tolist())):
        reason = f"Only answers to questions show the class '{task.classes[missing[0]]}'."
        return Standing("none", np.zeros(len(images)), looks.barred(task.is_labelled), reason)
    barred = foreign(looks.oddness, given)
    pool, weights = ~task.is_labelled & ~barred, np.zeros(len(images))
    weights[given] = share_weights(judgement.probabilities[pool], judgement.probabilities[given], images.labels[given])
    auc, differs = None, bool(barred[~task.is_labelled].mean() > _MOSTLY_FOREIGN)
    if pool.any() and (given & ~barred).any():
        both = pool | (given & ~barred)
        test = source_test(looks.features[both], given[both], images.groups[both], np.where(given, weights, 1)[both])
        auc, differs = test.auc, differs or test.differs

    if differs:
        reason = "The pool looks like another source than the labelled images, so those cannot speak for it."
        return Standing("none", weights, looks.barred(given), reason, auc)
    if not drawn and len(unseen := _unseen_classes(images.labels[given], judgement.guesses[given])):
        reason = (
            f"The class '{task.classes[unseen[0]]}' has few labels, and they do not show that the model can tell it "
            "from the others. The pool could hold any number of its images unnoticed."
        )
        return Standing("none", weights, barred, reason, auc)
    return Standing("assumes-same-source", weights, barred, source_auc=auc)


def _unseen_classes(labels: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """The rare classes of which the model may miss most images. Their share of the pool cannot be estimated."""
    counts = np.bincount(labels)
    found = lower_bound(np.bincount(labels, guesses == labels), counts)
    return np.flatnonzero((counts < _RARE * counts.mean()) & (found < 0.5))
