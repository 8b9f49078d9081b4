"""The two ways to decide which pool images get a label: ours, which is tested, and the paper's."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.analysis.calibration import fit_temperature
from fewlabel.analysis.foreign import foreign
from fewlabel.analysis.matching import Adjustment, Profile
from fewlabel.data.images import Images
from fewlabel.errors import FewlabelError
from fewlabel.growing.admission import UNSURE, Gate
from fewlabel.growing.crossfit import CrossFit, cross_fit, deal
from fewlabel.growing.rounds import Rounds, true_precision
from fewlabel.growing.scorer import read_views
from fewlabel.growing.settings import grow_settings
from fewlabel.growing.standing import Looks, Standing, find_standing
from fewlabel.growing.task import Judgement, Task
from fewlabel.recipes.learner import Learner


@dataclass(frozen=True)
class Outcome:
    """Arrays over the pool."""

    history: np.ndarray
    """[rounds + 1, pool]: the added labels at the start and after each round, -1 where there is none."""
    trained_on: np.ndarray
    """The added labels that the final model learns from."""
    confidence: np.ndarray
    problems: np.ndarray
    precision: dict[str, Any]
    """The entry of that name in ``result.json``."""
    curve: list[dict[str, Any]] = field(default_factory=list)
    crossed: CrossFit | None = None
    profile: Profile | None = None
    """What the final model's predictions for the pool should look like."""

    @property
    def added(self) -> np.ndarray:
        return self.history[-1]


def freeze(learner: Learner, task: Task, folder: Path) -> tuple[CrossFit, Gate]:
    """Run all rounds. The gate then decides for any precision."""
    run, grow = learner.settings.run, grow_settings(learner.settings)
    if len(np.unique(task.labelled.groups)) < 2:
        raise FewlabelError("All labelled images are of one subject or scene, so none can be held out to check others.")
    read_views(learner, task.images, grow.views)
    looks = Looks.of(task, learner)
    barred = foreign(looks.oddness, task.is_labelled)
    crossed = cross_fit(learner, task, barred, folder, deal(task, run.folds, run.seed))
    standing = find_standing(task, crossed.judgement, looks, grow.calibration == "pool-sample")
    return crossed, Gate(task, crossed.judgement, standing)


def by_held_out_labels(learner: Learner, task: Task, folder: Path) -> Outcome:
    grow, pool = grow_settings(learner.settings), ~task.is_labelled
    crossed, gate = freeze(learner, task, folder)
    standing, fixed = gate.standing, grow.score_threshold
    admission = gate.admit(grow.precision) if fixed is None else gate.admit_from(fixed)
    added = np.where(admission.admitted, gate.guesses, -1)
    precision: dict[str, Any] = {
        "asked": grow.precision,
        "bound": admission.bound,
        "guarantee": standing.guarantee if fixed is None else "none",
        "reason": standing.reason if fixed is None else "The threshold was fixed by hand.",
        "threshold": admission.threshold if np.isfinite(admission.threshold) else None,
        "estimate": gate.evidence.precision(admission.threshold) if admission.bound else None,
        "calibration_labels": len(gate.evidence.scores) if standing.guarantee != "none" else 0,
        "source_auc": standing.source_auc,
        "doubtful_classes": [task.classes[label] for label in admission.doubtful_classes],
    }
    if fixed is None and not admission.admitted.any():
        precision["sample_size"] = gate.sample_size(grow.precision)
        if reach := gate.within_reach(grow.precision):
            precision["within_reach"] = {"precision": reach[0], "added": reach[1]}
    trusted, usable = standing.guarantee != "none", pool & ~standing.barred
    crossed = replace(crossed, judgement=_calibrated(task, crossed.judgement, standing))
    curve = [
        (point if trusted else {"share": point["share"]})
        | {"true": true_precision(np.where(gate.scores >= point["threshold"], gate.guesses, -1), task.hidden_labels)}
        for point in gate.curve()
    ]
    return Outcome(
        history=np.vstack([crossed.provisional[:, pool], added]),
        trained_on=added,
        confidence=crossed.judgement.probabilities[pool].max(1),
        problems=admission.problems,
        precision=precision,
        curve=curve,
        crossed=crossed,
        profile=Profile.of(crossed.judgement.probabilities[usable]) if trusted and usable.any() else None,
    )


def _calibrated(task: Task, judgement: Judgement, standing: Standing) -> Judgement:
    """Honest confidences for the files that we write. All decisions have been taken by now."""
    rows, logits = task.is_labelled & (standing.weights > 0), np.log(judgement.probabilities + 1e-30)
    if not rows.any():
        return judgement
    temperature = fit_temperature(logits[rows], task.images.labels[rows], standing.weights[rows])
    return replace(judgement, probabilities=Adjustment(temperature)(logits))


def by_training_labels(learner: Learner, task: Task, validation: Images, folder: Path) -> Outcome:
    """The paper's way. The model has learned the labels that set its threshold, so the threshold means little."""
    grow = grow_settings(learner.settings)
    read_views(learner, task.images, grow.views)
    state = Rounds(learner, task.labelled, task.labelled, validation, task.pool, folder, "").run(grow.rounds)
    learned = "The threshold was learned on the training labels, as in the paper."
    precision = {
        "asked": grow.precision,
        "bound": None,
        "guarantee": "none",
        "reason": learned if grow.score_threshold is None else "The threshold was fixed by hand.",
        "threshold": float(state.threshold) if np.isfinite(state.threshold) else None,
    }
    problems = np.where(state.labels[-1] < 0, UNSURE, "").astype(object)
    return Outcome(state.labels, state.best_labels, state.confidence, problems, precision)
