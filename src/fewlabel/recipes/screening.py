"""Which pool images are unlike the labelled ones, and whether the pool as a whole has another source."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewlabel.analysis.clusters import clumps
from fewlabel.analysis.foreign import SourceTest, compact_features, foreign, oddness, source_test
from fewlabel.data.checks.copies import look_alikes
from fewlabel.data.images import Images

_MANY_FOREIGN = 0.1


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
