"""Teaching a compact network what a run's model knows, on the run's own labelled and unlabelled images."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from fewlabel.algorithms.base import Method, MethodSettings, Task
from fewlabel.algorithms.settings import Ratio, RatioSettings
from fewlabel.algorithms.step import Step
from fewlabel.analysis.calibration import fit_temperature
from fewlabel.data.images import Images
from fewlabel.data.listing import Listing
from fewlabel.errors import FewlabelError
from fewlabel.model.classifier import Model
from fewlabel.recipes.announcing import announce
from fewlabel.recipes.auto import make_plan
from fewlabel.recipes.base import Job, Predict, Recipe
from fewlabel.recipes.learner import UsedPool
from fewlabel.recipes.speeds import seconds_for
from fewlabel.recipes.teacher_student import teach, teaching_jobs
from fewlabel.runs.reopen import reopen
from fewlabel.runs.scores import Scored
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import say

_STUDENT = {
    "backbone": "compact",
    "baseline": False,
    "held_folds": 0,
    "batch_size": 16,
    "optimiser": "adamw",
    "learning_rate": 3e-3,
    "weight_decay": 0.05,
    "warmup": 0.03,
}
_LARGEST_SIDE = 64
_TEACHING_SHARE = 0.6  # of the time budget, at most, for the teacher's pass over the pool
_HELD_SHARE = 0.03  # of the pool, which measures the student's agreement and is not trained on


class Distillation(Method):
    """The student sees a weak view, and should answer as the teacher did for the plain image."""

    targets: Tensor

    class Settings(RatioSettings, frozen=True):
        unlabelled_ratio: Ratio = 15

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.register_buffer("targets", task.teachings, persistent=False)

    def loss(self, step: Step) -> Tensor:
        labelled, pool = step.forward(step.labelled(self.weak), step.unlabelled(self.weak))
        taught = F.cross_entropy(pool.logits, self.targets[step.tensor(step.rows["pool"])].softmax(1))
        return taught + step.labelled_loss(labelled.logits) / self.settings.unlabelled_ratio


@dataclass(frozen=True)
class Distilled:
    student: Model
    figures: dict[str, Any]


def distil(run: Path, teacher: Model, options: dict[str, Any], clock: Clock) -> Distilled:
    """``options`` are the user's: a budget, the student's settings, and any sources that the run had in memory."""
    side = min(teacher.card.side, _LARGEST_SIDE)
    given = {key: value for key, value in options.items() if value is not None}
    student_options = _STUDENT | {"side": side, "size": max(side, 16), "method": Distillation} | given
    request, listing = reopen(run, teacher.classes, student_options)
    settings = request.before_planning()
    if listing.counts.pool < 2:
        raise FewlabelError(f"--small learns from unlabelled images, and {run} has none. Name some with --unlabelled.")

    # A tuned model's cache holds every token of an image: too much to fill for one pass over the pool.
    labeller = teacher if teacher.network.head_only else replace(teacher, cache=None)
    seconds = None if "steps" in given else _TEACHING_SHARE * 60 * settings.run.minutes - clock.seconds
    limit = settings.run.pool_limit if "pool_limit" in given else _affordable(labeller, listing, seconds)
    seen = listing.load(teacher.card.side, limit)
    say(f"The run's model labels {len(seen.pool):,} of {listing.counts.pool:,} unlabelled images for the small one.")
    taught = dict(zip(seen.pool.keys, labeller.logits(seen.pool) / teacher.card.temperature, strict=True))
    teacher_scores = Scored.of(teacher, seen.test).scores() if len(seen.test) else None

    data = listing.load(settings.run.side, limit)
    pool = data.pool[np.array([key in taught for key in data.pool.keys], bool)]
    held = max(1, int(_HELD_SHARE * len(pool)))

    def jobs(recipe: Recipe, listing: Listing) -> list[Job]:
        scoring = Predict(recipe.learner, "scored", listing.counts.validation + listing.counts.test)
        return [*teaching_jobs(recipe.learner, len(data.labelled), len(pool) - held, held), scoring]

    def targets(images: Images) -> np.ndarray:
        return np.array([taught[key] for key in images.keys], np.float32)

    plan = make_plan(replace(request, values={**request.values, "pool_limit": len(pool)}), listing, clock, jobs)
    announce(plan, listing, clock)
    learner, title = plan.recipe.learner, "Training the small model"
    student = teach(learner, data.labelled, UsedPool(pool[held:]), pool[:held], targets, None, title).model
    agreement = np.mean(student.logits(pool[:held]).argmax(1) == targets(pool[:held]).argmax(1))
    figures: dict[str, Any] = {"agreement": float(agreement), "unlabelled_used": len(pool)}
    if len(data.validation):
        student = student.with_temperature(fit_temperature(student.logits(data.validation), data.validation.labels))
    if teacher_scores:
        figures |= {"test": Scored.of(student, data.test).scores(), "teacher": {"test": teacher_scores}}
    return Distilled(student, figures)


def _affordable(teacher: Model, listing: Listing, seconds: float | None) -> int:
    """How many pool images the teacher can label in this time. Those that it has cached cost nothing."""
    if seconds is None:
        return listing.counts.pool
    uncached, sample = replace(teacher, cache=None), listing.load(teacher.card.side, teacher.trunk.batch).pool
    each = seconds_for(lambda: uncached.logits(sample), teacher.trunk.engine, 1.0) / teacher.trunk.batch
    each += 2 * listing.seconds_per_image(teacher.card.side)
    affordable = int(seconds / each) - listing.counts.test
    if teacher.cache and teacher.cache.view().count:
        read = listing.load(teacher.card.side, min(teacher.cache.view().count, listing.counts.pool))
        known = Images.join([read.pool, read.test])
        affordable += len(known) - len(teacher.cache.view().missing(known))
    return min(listing.counts.pool, max(affordable, 100))
