"""Which labels may speak for the pool, and for which part of it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fewlabel.analysis.foreign import compact_features, foreign, oddness, source_test
from fewlabel.analysis.precision import Evidence, share_weights
from fewlabel.data.images import Images
from fewlabel.data.pictures import resized
from fewlabel.draws import generator
from fewlabel.growing.samples import find_sample
from fewlabel.growing.task import Judgement, Task
from fewlabel.recipes.learner import Learner

Guarantee = Literal["pool-sample", "assumes-same-source", "none"]

_THUMBNAIL = 12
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


def untrained_features(learner: Learner, images: Images) -> np.ndarray:
    """The pretrained backbone's features, or without one, thumbnails."""
    if learner.backbone.pretrained or (learner.settings.own is not None and learner.settings.run.tune != "scratch"):
        return learner.backbone.features(images).cpu().numpy()
    return resized(images.pixels(), min(images.side, _THUMBNAIL)).reshape(len(images), -1).astype(np.float32)


def find_standing(task: Task, judgement: Judgement, looks: Looks, need_sample: bool) -> Standing:
    """A random sample of the pool calibrates alone if it is the larger part of the labels, or the only part that may.

    The choice never depends on how well either set of labels would do.
    """
    images, features, measured = task.images, looks.features, looks.oddness
    answered, skipped = find_sample(task)
    given = (images.label_sources == "given") & ~answered

    def by_sample(auc: float | None = None) -> Standing:
        return Standing("pool-sample", (answered | skipped) * 1.0, foreign(measured, answered), source_auc=auc)

    if answered.any() and (need_sample or answered.sum() >= given.sum()):
        return by_sample()
    if not given.any():
        nobody = np.zeros(len(images))
        return Standing("none", nobody, nobody > 0, "Answers to chosen questions cannot speak for the pool.")

    barred = foreign(measured, given | answered)
    pool, calibrating = ~task.is_labelled & ~barred, given | answered
    weights = skipped * 1.0
    weights[calibrating] = share_weights(
        judgement.probabilities[pool], judgement.probabilities[calibrating], images.labels[calibrating]
    )
    auc, differs = None, bool(barred[~task.is_labelled].mean() > _MOSTLY_FOREIGN)
    if pool.any() and (given & ~barred).any():
        both = pool | (given & ~barred)
        test = source_test(features[both], given[both], images.groups[both], np.where(given, weights, 1)[both])
        auc, differs = test.auc, differs or test.differs

    if differs and answered.any():
        return by_sample(auc)
    if differs:
        reason = "The pool looks like another source than the labelled images, so those cannot speak for it."
        return Standing("none", weights, barred, reason, auc)
    if need_sample:
        return Standing("none", weights, barred, "No random sample of this pool has been labelled.", auc)
    if missing := set(range(len(task.classes))) - set(images.labels[calibrating].tolist()):
        reason = f"Only answers to chosen questions show the class '{task.classes[min(missing)]}'."
        return by_sample(auc) if answered.any() else Standing("none", weights, barred, reason, auc)
    return Standing("assumes-same-source", weights, barred, source_auc=auc)
