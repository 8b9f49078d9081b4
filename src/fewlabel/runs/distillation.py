"""Teaching a compact network what a run's model knows, on the run's own labelled and unlabelled images."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.algorithms.distillation import Distillation
from fewlabel.analysis.calibration import fit_temperature
from fewlabel.data.images import Images
from fewlabel.data.listing import Listing
from fewlabel.errors import FewlabelError
from fewlabel.model.classifier import Model
from fewlabel.model.familiarising import familiarised
from fewlabel.networks.student import SIZES, pretrained_student
from fewlabel.recipes.announcing import announce
from fewlabel.recipes.auto import make_plan
from fewlabel.recipes.base import Compare, Job, Predict, Recipe
from fewlabel.recipes.learner import UsedPool
from fewlabel.recipes.teacher_student import teach, teaching_jobs
from fewlabel.runs.reopen import reopen, saved_settings
from fewlabel.runs.scores import Scored
from fewlabel.runs.teaching_pool import label_pool
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import say

_STUDENT = {
    "method": Distillation,
    "baseline": False,
    "held_folds": 0,
    "optimiser": "adamw",
    "weight_decay": 0.05,
    "warmup": 0.03,
}
_FROM_SCRATCH = {"backbone": "compact", "batch_size": 8, "learning_rate": 3e-3}
_PRETRAINED = {"batch_size": 4, "learning_rate": 2e-3}
_TEACHING_SHARE = 0.6  # of the time budget, at most, for the teacher's pass over the pool
_GATE_STEP_SECONDS, _MOST_GATE_STEPS = 0.01, 3000
_MANY_STRANGE = 0.05
_HELD_SHARE = 0.03  # of the pool, which measures the student's agreement and is not trained on


@dataclass(frozen=True)
class Distilled:
    student: Model
    pretrained: bool
    figures: dict[str, Any]


def distil(run: Path, teacher: Model, options: dict[str, Any], clock: Clock) -> Distilled:
    """``options`` are the user's: a budget, the student's settings, and any sources that the run had in memory."""
    given = {key: value for key, value in options.items() if value is not None}
    request, listing = reopen(run, teacher.classes, _STUDENT | _network(run, teacher, given) | given)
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

    guesses = targets(pool)[:, : len(teacher.classes)].argmax(1)
    labelled = data.labelled if len(data.labelled) else pool[held:].with_labels(guesses[held:], "model")

    def jobs(recipe: Recipe, listing: Listing) -> list[Job]:
        scoring = Predict(recipe.learner, "scored", listing.counts.validation + listing.counts.test)
        gate = Compare(_gate_steps(recipe.learner.settings.run.steps), _GATE_STEP_SECONDS)
        return [*teaching_jobs(recipe.learner, len(labelled), len(pool) - held, held), scoring, gate]

    plan = make_plan(replace(request, values={**request.values, "pool_limit": len(pool)}), listing, clock, jobs)
    pretrained = "backbone" not in given and request.own is not None
    announce(plan, listing, clock, pretrained)
    learner, title = plan.recipe.learner, "Training the small model"
    student = teach(learner, labelled, UsedPool(pool[held:]), pool[:held], targets, None, title).model
    familiar, gate_steps = _familiar(teacher, pool), _gate_steps(learner.settings.run.steps)
    student = familiarised(student.with_balancing(None), data.labelled, familiar, gate_steps, student=True)
    agreement = np.mean(student.logits(pool[:held]).argmax(1) == guesses[:held])
    figures: dict[str, Any] = {"agreement": float(agreement), "unlabelled_used": len(pool)}
    if len(data.validation):
        student = student.with_temperature(fit_temperature(student.logits(data.validation), data.validation.labels))
    if teacher_scores:
        figures |= {"test": Scored.of(student, data.test).scores(), "teacher": {"test": teacher_scores}}
    return Distilled(student, pretrained, figures)


def _network(run: Path, teacher: Model, given: dict[str, Any]) -> dict[str, Any]:
    """The settings of a pretrained student, unless the run did without pretraining or the user asks for another."""
    least, most = SIZES
    if teacher.card.tune != "scratch" and not given.keys() & {"backbone", "tune"}:
        side = min(teacher.card.side, most)
        try:
            network = pretrained_student((saved_settings(run) | given).get("mirror", False))
        except FewlabelError as error:
            say(f"{str(error).partition('. ')[0]}, so the small model is trained from scratch.")
        else:
            return _PRETRAINED | {"backbone": network, "side": side, "size": max(side, least)}
    side = min(teacher.card.side, least)
    return _FROM_SCRATCH | {"side": side, "size": max(side, 16)}


def _gate_steps(steps: int) -> int:
    return min(4 * steps, _MOST_GATE_STEPS)


def _familiar(teacher: Model, pool: Images) -> Images:
    """Foreign images must not become familiar to the student. The teacher can tell for those that it has cached."""
    if not (teacher.cache and teacher.network.head_only and teacher.card.side == pool.side):
        return pool
    read = pool[teacher.cache.view().holds(pool.hashes)]
    strange = teacher.outputs(read).unfamiliar if len(read) else np.zeros(1, bool)
    return read[~strange] if strange.mean() > _MANY_STRANGE else pool
