"""The recipe that looks at the pool first: what does not belong there, and how common each class is."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from fewlabel.analysis.shares import estimate_mix
from fewlabel.data.images import Images
from fewlabel.recipes.base import Fitted, Job, Predict, Recipe, training_jobs
from fewlabel.recipes.folds import held_out_folds
from fewlabel.recipes.learner import Learner, UsedPool
from fewlabel.recipes.screening import compared_labels, screened, screening_jobs

Teacher = Callable[[Images], np.ndarray]
"""The calibrated logits of labels-only models, for the labelled mix of classes."""


class AdaptedToPool(Recipe):
    """Labels-only *probes*, one for each fold of the labels, tell the pool's class shares. Then the method trains."""

    probe_title = "Estimating the pool's class shares"

    def fit(self, labelled: Images, pool: Images, checkpoint: Path | None = None, title: str = "Training") -> Fitted:
        used = self.examine(labelled, pool, checkpoint)[0] if self.examines(len(pool)) else self.learner.whole(pool)
        return self.learner.train(labelled, used, checkpoint=checkpoint, title=title)

    def jobs(self, labelled: int, pool: int) -> list[Job]:
        return self.examining_jobs(labelled, pool) + super().jobs(labelled, pool)

    def examines(self, pool: int) -> bool:
        settings = self.learner.settings
        return pool > 0 and settings.method.uses_pool() and (settings.run.screen_pool or settings.run.estimate_shares)

    def probes(self, labelled: int) -> tuple[Learner, int]:
        """The probes' learner, and their number. Short trainings suffice for the shares."""
        return self.learner.labels_only().changed(steps=max(1, round(0.4 * self.learner.settings.run.steps))), 3

    def examine(self, labelled: Images, pool: Images, checkpoint: Path | None) -> tuple[UsedPool, Teacher | None]:
        probe, count = self.probes(len(labelled))
        screening = screened(probe, labelled, self.learner.whole(pool))
        used, given = screening.pool, screening.given
        if not len(used.images):  # a teacher can still calibrate its student
            return used, self._with_shares(probe, count, given, used, pool, checkpoint)[1] if self.teaches else None
        used, teacher = self._with_shares(probe, count, given, used, used.images, checkpoint)
        if screening.from_elsewhere(used.shares):
            used = replace(used, shares=None).from_elsewhere()
        return used, teacher

    @property
    def teaches(self) -> bool:
        return self.learner.settings.method.taught

    def examining_jobs(self, labelled: int, pool: int) -> list[Job]:
        if not self.examines(pool):
            return []
        (probe, count), labelled = self.probes(labelled), compared_labels(labelled)
        each = [
            *training_jobs(probe, labelled - labelled // count, 0, pool),
            Predict(probe, "labelled", labelled // count),
        ]
        return [*each, Predict(probe, "pool", pool)] * count + screening_jobs(probe, labelled, pool)

    def _with_shares(
        self, probe: Learner, count: int, given: Images, used: UsedPool, pool: Images, checkpoint: Path | None
    ) -> tuple[UsedPool, Teacher | None]:
        """Compare what the probes predict for the pool and for labels that they have not seen."""
        run, models, held_logits, held_labels = probe.settings.run, [], [], []
        for fold, kept, held in held_out_folds(given, count, run.seed):
            if len(kept) > 1:
                slow = checkpoint if not probe.settings.tuning.head_only else None
                saved = slow and slow.with_stem(f"{slow.stem}-probe-{fold}")
                models.append(probe.train(kept, centred_on=pool, checkpoint=saved, title=self.probe_title).model)
                held_logits.append(models[-1].logits(held))
                held_labels.append(held.labels)
        if not models:
            return used, None

        def logits(images: Images) -> np.ndarray:
            return np.mean([model.logits(images) for model in models], axis=0)

        mix = estimate_mix(logits(pool), np.concatenate(held_logits), np.concatenate(held_labels))
        shares = mix.shares if used.shares is None and run.estimate_shares else used.shares
        return replace(
            used, shares=shares, temperature=mix.temperature
        ), lambda images: logits(images) / mix.temperature + mix.biases
