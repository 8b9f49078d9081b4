"""The recipe in which heads on the frozen backbone label the pool, and a student is tuned on those labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fewlabel.analysis.calibration import match_temperature
from fewlabel.analysis.shares import label_shares
from fewlabel.data.images import Images
from fewlabel.recipes.adapted import AdaptedToPool, Teacher
from fewlabel.recipes.base import Fitted, Job, Predict, Recipe, training_jobs
from fewlabel.recipes.learner import STARTING_SAMPLE, Learner, UsedPool
from fewlabel.recipes.solved_head import SolvedHead


class TeacherStudent(AdaptedToPool):
    """On a pretrained backbone, the teacher is a solved head. Otherwise it is the probes, at their full length."""

    probe_title = "Training the teacher"

    def fit(self, labelled: Images, pool: Images, checkpoint: Path | None = None, title: str = "Training") -> Fitted:
        learner, settings = self.learner, self.learner.settings
        used, teacher = self.examine(labelled, pool, checkpoint) if len(pool) else (learner.whole(pool), None)
        if teacher is None:
            return learner.train(labelled, used, checkpoint=checkpoint, title=title)
        if not len(used.images):  # all of it was refused, so its time goes to the labels
            learner = learner.changed(steps=settings.run.steps * (1 + settings.pool_batch // settings.run.batch_size))
        adapts = used.shares is not None and len(used.images)
        shift = np.log(used.shares / label_shares(labelled.labels, len(learner.classes))) if adapts else 0.0
        apart = _apart(len(used.images))
        unseen = used.images[:apart] if apart else pool[:STARTING_SAMPLE]
        taught = replace(used, images=used.images[apart:])
        fitted = teach(learner, labelled, taught, unseen, lambda images: teacher(images) + shift, checkpoint, title)
        return replace(fitted, pool=used)

    def examine(self, labelled: Images, pool: Images, checkpoint: Path | None) -> tuple[UsedPool, Teacher | None]:
        if (head := self.stand_in(len(labelled))) is self:
            return super().examine(labelled, pool, checkpoint)
        fitted = head.fit(labelled, pool)
        even, mix = fitted.model.as_balanced(), np.log(label_shares(labelled.labels, len(self.learner.classes)))
        return replace(fitted.pool, temperature=1.0), lambda images: even.logits(images) + mix

    def jobs(self, labelled: int, pool: int) -> list[Job]:
        if not pool:
            return training_jobs(self.learner, labelled)
        (probe, count), head, apart = self.probes(labelled), self.stand_in(labelled), _apart(pool)
        teacher = head.jobs(labelled, pool) if head is not self else self.examining_jobs(labelled, pool)
        labelling = [Predict(probe, "pool", pool)] * (count if head is self else 1)
        return [*teacher, *labelling, *teaching_jobs(self.learner, labelled, pool - apart, apart)]

    def examines(self, pool: int) -> bool:
        return pool > 0

    def probes(self, labelled: int) -> tuple[Learner, int]:
        return self.learner.head(labelled).labels_only(), self.learner.settings.run.folds

    def stand_in(self, labelled: int) -> Recipe:
        head = self.learner.head(labelled)
        return self if head is self.learner else SolvedHead(head)


def teach(
    learner: Learner,
    labelled: Images,
    pool: UsedPool,
    unseen: Images,
    teacher: Teacher,
    checkpoint: Path | None,
    title: str,
) -> Fitted:
    """Train a student, and make it as confident as its teacher is of pool images that it has not learnt.

    That calibrates it at no cost in labels.
    """
    centred_on = unseen[: len(unseen) * bool(len(pool.images))]
    fitted = learner.train(labelled, pool, centred_on, checkpoint, title, teacher(pool.images))
    temperature = match_temperature(fitted.model.logits(unseen), teacher(unseen)[:, : len(learner.classes)])
    return replace(fitted, model=fitted.model.with_temperature(temperature))


def teaching_jobs(learner: Learner, labelled: int, pool: int, unseen: int) -> list[Job]:
    return [*training_jobs(learner, labelled, pool, unseen), Predict(learner, "pool", unseen)]


def _apart(pool: int) -> int:
    return min(STARTING_SAMPLE, pool // 5)
