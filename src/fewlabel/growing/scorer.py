"""Train, classify and analyse: a fresh model, and the confidence score that it gives to any image."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fewlabel.analysis.confidence import measures, prototypes, surest_view
from fewlabel.analysis.logit_adjustment import Adjustment, Profile, match
from fewlabel.augment.views import Weak
from fewlabel.data.images import Images
from fewlabel.growing.settings import GrowSettings
from fewlabel.growing.task import Judgement
from fewlabel.model.classifier import Model
from fewlabel.recipes.base import Job, Predict, Recipe
from fewlabel.recipes.learner import Fitted, Learner
from fewlabel.runtime.progress import bar
from fewlabel.runtime.seeds import generator
from fewlabel.training.feeds import cached_draws

_PROTOTYPE_IMAGES = 50  # of each class: enough for a mean, however many labels the rounds add
_BLOCK = 4096


@dataclass(frozen=True)
class Judge:
    """The recipe that ranks the pool, with the settings of ``grow``."""

    recipe: Recipe
    settings: GrowSettings

    def fit(self, given: Images, pool: Images, added: np.ndarray, checkpoint: Path, title: str) -> "Scorer":
        """Train on the given labels and on ``added``, a class or -1 for each pool image."""
        recipe, run, chosen = self.recipe, self.recipe.learner.settings.run, added >= 0
        training = Images.join([given, pool[chosen].with_labels(added[chosen], "model")])
        if chosen.any():  # further views of the pool were not planned for, and each costs a pass through the trunk
            recipe = recipe.changed(labelled_views=min(run.labelled_views, self.settings.views))
        return Scorer(self, recipe.fit(training, pool[~chosen][: run.pool_limit], checkpoint, title), training)

    def jobs(self, labelled: int, pool: int) -> list[Job]:
        """Of one ``fit``, and of scoring the pool with it."""
        return [
            *self.recipe.jobs(labelled, min(pool, self.recipe.learner.settings.run.pool_limit)),
            *self.scoring_jobs(labelled, pool),
        ]

    def scoring_jobs(self, labelled: int, pool: int) -> list[Job]:
        learner = self.recipe.learner
        return [Predict(learner, "pool", pool, self.settings.views), Predict(learner, "labelled", labelled)]

    def changed(self, **values: object) -> "Judge":
        return replace(self, recipe=self.recipe.changed(**values))


def read_views(learner: Learner, images: Images, views: int) -> None:
    """Put these views of the images through the frozen trunk, if there is one and they are not cached yet."""
    if learner.backbone.trunk.frozen:
        for draw in cached_draws(learner.backbone.cache, Weak(learner.settings.run.mirror), views):
            draw.fill(images, f"Reading images with the backbone, view {draw.number + 1} of {views}")


def view_logits(learner: Learner, model: Model, images: Images, views: int) -> np.ndarray:
    """Logits as [views, images, classes]: the plain images first, then weak views."""
    weak, parts = Weak(learner.settings.run.mirror), [np.empty((views, 0, len(model.classes)), np.float32)]
    read_views(learner, images, views)
    with bar("Classifying", len(images)) as advance:
        for start in range(0, len(images), _BLOCK):
            block = images[start : start + _BLOCK]
            parts.append(np.stack([model.logits(block, weak if view else None, view) for view in range(views)]))
            advance(len(block))
    return np.concatenate(parts, axis=1)


@dataclass
class Scorer:
    """One round's model with IL-E's ensemble and measures."""

    maker: Judge
    fitted: Fitted
    training: Images
    adjustment: Adjustment = field(default_factory=Adjustment)

    def logits(self, images: Images) -> np.ndarray:
        return view_logits(self.maker.recipe.learner, self.fitted.model, images, self.maker.settings.views)

    def aim_at(self, profile: Profile, pool_logits: np.ndarray) -> None:
        self.adjustment = match(pool_logits[0], profile)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        views = self.adjustment(logits)
        return surest_view(views) if self.maker.settings.ensemble == "surest" else views.mean(0)

    def measures(self, probabilities: np.ndarray) -> np.ndarray:
        return measures(probabilities, self._prototypes, self.maker.settings.closeness == "reciprocal")

    def judge(self, logits: np.ndarray, weights: np.ndarray) -> Judgement:
        probabilities = self.probabilities(logits)
        return Judgement(probabilities, self.measures(probabilities) @ weights)

    @property
    def _prototypes(self) -> np.ndarray:
        images, logits = self._training_sample
        return prototypes(self.adjustment(logits), images.labels)

    @cached_property
    def _training_sample(self) -> tuple[Images, np.ndarray]:
        images = self.training
        if self.maker.settings.calibration != "training":
            images = images[generator("prototypes").permutation(len(images))]
            images = images[first_of_each(images.labels, _PROTOTYPE_IMAGES)]
        return images, view_logits(self.maker.recipe.learner, self.fitted.model, images, 1)[0]


def first_of_each(labels: np.ndarray, count: int) -> np.ndarray:
    """The rows of the first ``count`` images of each class."""
    return np.concatenate([np.empty(0, int), *(np.flatnonzero(labels == label)[:count] for label in np.unique(labels))])
