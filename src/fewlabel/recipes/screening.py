"""Which pool images are unlike the labelled ones, and whether the pool as a whole has another source."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewlabel.analysis.clusters import clumps
from fewlabel.analysis.foreign import SourceTest, compact_features, foreign, oddness, source_test
from fewlabel.analysis.shares import label_shares
from fewlabel.data.checks.copies import look_alikes
from fewlabel.data.images import Images
from fewlabel.recipes.jobs import Compare, Job, Predict
from fewlabel.recipes.learner import Learner, UsedPool
from fewlabel.runtime.seeds import generator

_MANY_FOREIGN = 0.1
_COMPARED_LABELS = 4000
_FEWEST_LABELS = 20  # fewer cannot say what a usual image looks like


@dataclass(frozen=True)
class PoolScreen:
    """Arrays over the labelled images and the pool together."""

    images: Images
    features: np.ndarray
    oddness: np.ndarray

    @staticmethod
    def of(images: Images, read: Callable[[Images], np.ndarray], rng: np.random.Generator) -> "PoolScreen":
        """``read`` gives features that no label has shaped."""
        features, known = compact_features(lambda rows: read(images[rows]), len(images), rng), images.labels >= 0
        measured = oddness(features, known, images.groups, rng)
        if foreign(measured, known)[~known].mean() > _MANY_FOREIGN:  # or only further off than one person's pictures
            people = clumps(features, known, images.groups)
            measured = oddness(
                features, known, np.where(look_alikes(people, images.labels), ~images.groups, people), rng
            )
        return PoolScreen(images, features, measured)

    def foreign(self, typical: np.ndarray) -> np.ndarray:
        """Which images are odder than nearly all of the ``typical`` ones."""
        return foreign(self.oddness, typical)

    def source_test(self, labelled: np.ndarray, pool: np.ndarray, weights: np.ndarray) -> SourceTest:
        """Between two masks. ``weights`` give the labelled images the pool's class shares."""
        both = labelled | pool
        return source_test(
            self.features[both], labelled[both], self.images.groups[both], np.where(labelled, weights, 1)[both]
        )


@dataclass(frozen=True)
class Screening:
    pool: UsedPool
    """Without its foreign images."""
    given: Images
    """The labelled images that it was compared with."""
    screen: PoolScreen | None = None
    kept: np.ndarray | None = None

    def from_elsewhere(self, shares: np.ndarray | None) -> bool:
        """Whether the pool differs from the labelled images in more than these ``shares`` of the classes."""
        if self.screen is None or self.kept is None or not self.kept.any():
            return False
        labels = self.screen.images.labels
        weights = np.ones(1) if shares is None else shares / label_shares(self.given.labels, len(shares))
        return self.screen.source_test(labels >= 0, self.kept, weights[labels * (shares is not None)]).differs


def screened(learner: Learner, labelled: Images, pool: UsedPool) -> Screening:
    """Labels can say what is foreign only if every class has some."""
    run, backbone = learner.settings.run, learner.backbone
    rng, given = generator(run.seed, "pool study"), labelled[labelled.label_sources != "model"]
    given = given[np.sort(rng.permutation(len(given))[:_COMPARED_LABELS])]
    enough = len(given) >= _FEWEST_LABELS and len(np.unique(labelled.labels)) == len(learner.classes)
    if not (run.screen_pool and enough and len(pool.images)):
        return Screening(pool, given)
    both = Images.join([given, pool.images])
    backbone.cache.view().fill(both)  # under one progress bar, not one for each block
    screen, known = PoolScreen.of(both, lambda images: backbone.features(images).cpu().numpy(), rng), both.labels >= 0
    kept = ~known & ~screen.foreign(known)
    return Screening(pool.without(~kept[~known], "foreign", "unlike any labelled image"), given, screen, kept)


def compared_labels(labelled: int) -> int:
    return min(labelled, _COMPARED_LABELS)


def screening_jobs(learner: Learner, labelled: int, pool: int) -> list[Job]:
    if not (learner.settings.run.screen_pool and pool and (labelled := compared_labels(labelled)) >= _FEWEST_LABELS):
        return []
    return [Predict(learner, "labelled", labelled), Predict(learner, "pool", pool), Compare(labelled + pool)]
