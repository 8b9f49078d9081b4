"""The default recipe: a head on the frozen backbone, solved at once from names, labels and the pool's clusters."""

from dataclasses import replace
from pathlib import Path

from fewlabel.data.images import Images
from fewlabel.recipes.base import Fitted, Job, Recipe, Train
from fewlabel.recipes.screening import screened, screening_jobs


class SolvedHead(Recipe):
    """A pool from elsewhere shows only once its class shares are known, so the head is then solved again without it."""

    def fit(self, labelled: Images, pool: Images, checkpoint: Path | None = None, title: str = "Training") -> Fitted:
        screening = screened(self.learner, labelled, self.learner.whole(pool))
        fitted = self.learner.train(labelled, screening.pool)
        if not screening.from_elsewhere(fitted.pool.shares):
            return fitted
        return self.learner.train(labelled, replace(screening.pool, shares=None).from_elsewhere())

    def jobs(self, labelled: int, pool: int) -> list[Job]:
        learner, pool = self.learner, pool * self.learner.settings.method.uses_pool()
        training = Train(learner if pool else learner.without_pool(), labelled, pool)
        return [*screening_jobs(learner, labelled, pool), training]

    def baseline(self) -> Recipe:
        return SolvedHead(self.learner.labels_only())
