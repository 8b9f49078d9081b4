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
from fewlabel.augment.views import Jostled
from fewlabel.data.images import Images
from fewlabel.data.listing import Listing
from fewlabel.errors import FewlabelError
from fewlabel.model.classifier import Model
from fewlabel.model.familiarising import familiarised
from fewlabel.recipes.announcing import announce
from fewlabel.recipes.auto import make_plan
from fewlabel.recipes.base import Compare, Job, Predict, Recipe
from fewlabel.recipes.learner import UsedPool
from fewlabel.recipes.teacher_student import teach, teaching_jobs
from fewlabel.runs.reopen import reopen
from fewlabel.runs.scores import Scored
from fewlabel.runs.teaching_pool import label_pool
from fewlabel.runtime.clock import Clock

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
_GATE_STEP_SECONDS, _MOST_GATE_STEPS = 0.01, 3000
_MANY_STRANGE = 0.05
_HELD_SHARE = 0.03  # of the pool, which measures the student's agreement and is not trained on


class Distillation(Method):
    """The student should answer as the teacher did for the plain image.

    It sees a jostled view, so that its many epochs do not teach it the pool by heart.
    """

    targets: Tensor
    needs_labels = False

    class Settings(RatioSettings, frozen=True):
        unlabelled_ratio: Ratio = 15

    def __init__(self, settings: MethodSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.register_buffer("targets", task.teachings, persistent=False)
        self.view = Jostled(task.mirror)

    def loss(self, step: Step) -> Tensor:
        labelled, pool = step.forward(step.labelled(self.view), step.unlabelled(self.view))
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

    seconds = None if "steps" in given else _TEACHING_SHARE * 60 * settings.run.minutes - clock.seconds
    limit, taught = label_pool(run, teacher, listing, given, seconds)
    test = listing.load(teacher.card.side, 0).test
    teacher_scores = Scored.of(teacher, test).scores() if len(test) else None

    data = listing.load(settings.run.side, limit)
    pool = data.pool[np.array([key in taught for key in data.pool.keys], bool)]
    held = max(1, int(_HELD_SHARE * len(pool)))

    def targets(images: Images) -> np.ndarray:
        return np.array([taught[key] for key in images.keys], np.float32)

    labelled = data.labelled if len(data.labelled) else pool[held:].with_labels(targets(pool[held:]).argmax(1), "model")

    def jobs(recipe: Recipe, listing: Listing) -> list[Job]:
        scoring = Predict(recipe.learner, "scored", listing.counts.validation + listing.counts.test)
        gate = Compare(_gate_steps(recipe.learner.settings.run.steps), _GATE_STEP_SECONDS)
        return [*teaching_jobs(recipe.learner, len(labelled), len(pool) - held, held), scoring, gate]

    plan = make_plan(replace(request, values={**request.values, "pool_limit": len(pool)}), listing, clock, jobs)
    announce(plan, listing, clock)
    learner, title = plan.recipe.learner, "Training the small model"
    student = teach(learner, labelled, UsedPool(pool[held:]), pool[:held], targets, None, title).model
    student = familiarised(
        student.with_balancing(None), data.labelled, _familiar(teacher, pool), _gate_steps(learner.settings.run.steps)
    )
    agreement = np.mean(student.logits(pool[:held]).argmax(1) == targets(pool[:held]).argmax(1))
    figures: dict[str, Any] = {"agreement": float(agreement), "unlabelled_used": len(pool)}
    if len(data.validation):
        student = student.with_temperature(fit_temperature(student.logits(data.validation), data.validation.labels))
    if teacher_scores:
        figures |= {"test": Scored.of(student, data.test).scores(), "teacher": {"test": teacher_scores}}
    return Distilled(student, figures)


def _gate_steps(steps: int) -> int:
    return min(4 * steps, _MOST_GATE_STEPS)


def _familiar(teacher: Model, pool: Images) -> Images:
    """Foreign images must not become familiar to the student. The teacher can tell for those that it has cached."""
    if not (teacher.cache and teacher.network.head_only and teacher.card.side == pool.side):
        return pool
    read = pool[teacher.cache.view().holds(pool.hashes)]
    strange = teacher.outputs(read).unfamiliar if len(read) else np.zeros(1, bool)
    return read[~strange] if strange.mean() > _MANY_STRANGE else pool
