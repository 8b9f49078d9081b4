"""What a recipe is: a way to fit a model that can list its own work."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from fewlabel.data.images import Images
from fewlabel.recipes.jobs import Compare, Job, Predict, Train
from fewlabel.recipes.learner import Fitted, Learner

__all__ = ["Compare", "Fitted", "Job", "Predict", "Recipe", "Train", "training_jobs"]


@dataclass(frozen=True)
class Recipe:
    """One training by the run's method, as published. A subclass writes its own ``fit`` and ``jobs``.

    A recipe reads no labels but those passed to ``fit``. So cross-validation and growing can repeat any recipe whole,
    and the labels that they hold out stay unseen.
    """

    learner: Learner

    def fit(self, labelled: Images, pool: Images, checkpoint: Path | None = None, title: str = "Training") -> Fitted:
        return self.learner.train(labelled, self.learner.whole(pool), checkpoint=checkpoint, title=title)

    def jobs(self, labelled: int, pool: int) -> list[Job]:
        """All that ``fit`` does with this many images."""
        return training_jobs(self.learner, labelled, pool)

    def baseline(self) -> "Recipe":
        """The same network, augmentation of the labelled images, optimiser and steps, without the pool."""
        return Recipe(self.learner.labels_only())

    def stand_in(self, labelled: int) -> "Recipe":
        """What is repeated where there is no time to repeat this recipe."""
        return self

    def changed(self, **values: object) -> Self:
        """With other run settings, such as ``seed`` or ``steps``."""
        return replace(self, learner=self.learner.changed(**values))


def training_jobs(learner: Learner, labelled: int, pool: int = 0, centred_on: int | None = None) -> list[Job]:
    """Of ``learner.train``: the training, and before it a look at the features of a few images."""
    pool *= learner.settings.method.uses_pool()
    training = Train(learner if pool else learner.without_pool(), labelled, pool)
    from_pool = min(pool if centred_on is None else centred_on, learner.starting_sample)
    centring = (
        Predict(learner, "pool", from_pool),
        Predict(learner, "labelled", min(labelled, learner.starting_sample - from_pool)),
    )
    for_prior = min(labelled, learner.starting_sample) * learner.settings.run.name_prior
    return [*centring, Predict(learner, "labelled", for_prior), training]
