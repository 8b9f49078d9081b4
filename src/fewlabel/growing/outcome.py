"""A guess and a score for every pool image, and the labels that can be added before any question is asked."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from fewlabel.analysis.calibration import fit_temperature, match_temperature
from fewlabel.analysis.precision import labels_needed
from fewlabel.data.images import Images
from fewlabel.growing.admission import FOREIGN, UNSURE, UNVOUCHED, Gate
from fewlabel.growing.calibration_set import barred_by, of_given_labels, of_sample, screen_of
from fewlabel.growing.crossfit import cross_fit, deal
from fewlabel.growing.defaults import Voucher
from fewlabel.growing.rounds import Rounds, true_precision
from fewlabel.growing.scorer import Judge, Scorer, read_views
from fewlabel.growing.task import Judgement, Task
from fewlabel.recipes.cross_validation import HeldOut
from fewlabel.recipes.learner import STARTING_SAMPLE, Fitted
from fewlabel.runs.result import Promise

ASSUMPTIONS = [
    "Each class's labelled images are a fair draw of that class: no hard or unclear image was passed over.",
    "The pool holds no class that has no labels, and whatever belongs to no class looks unlike the labelled images.",
    "The pool comes from the same source as the labelled images, so that only the classes' shares differ.",
    "The model tells the classes apart well enough to estimate those shares.",
]
_FIXED = "The threshold was fixed by hand."


@dataclass(frozen=True)
class Outcome:
    """Arrays over the pool."""

    history: np.ndarray
    """[rounds + 1, pool]: the added labels at the start and after each round, -1 where there is none."""
    guesses: np.ndarray
    scores: np.ndarray
    """Minus infinity for an image that is unlike any labelled one."""
    confidence: np.ndarray
    problems: np.ndarray
    precision: Promise
    """The entry of that name in ``result.json``."""
    features: np.ndarray
    """Of ``task.images``."""
    mix: np.ndarray | None = None
    """The mean prediction. None in the paper's mode."""
    curve: list[dict[str, Any]] = field(default_factory=list)
    held: HeldOut | None = None
    """Calibrated predictions for all the labelled images, where they were cross-fitted."""
    tried: bool = False
    """Whether a promise was tried for, which uses up some of the risk."""

    @property
    def added(self) -> np.ndarray:
        return self.history[-1]

    @property
    def provisional(self) -> bool:
        """Whether the rounds before the last only served to train the next model."""
        return self.mix is not None


def for_questions(judge: Judge, task: Task, saved: Fitted, is_its_own: bool, folder: Path) -> Outcome:
    """Nothing is added, unless the user has fixed a threshold. The ``saved`` model may be its own judge."""
    grow, pool, screen = judge.settings, ~task.is_labelled, screen_of(task, judge.recipe.learner)
    barred = barred_by(screen, task.is_labelled)
    if is_its_own:
        scorer, provisional = Scorer(judge, saved, task.labelled), np.full((1, len(task.pool)), -1)
        weights = np.ones(3) if grow.measure_weights == "learned" else np.array(grow.measure_weights)
        judgement = scorer.judge(scorer.logits(task.pool) / saved.model.card.temperature, weights / weights.sum())
    else:
        crossed = cross_fit(judge, task, barred, folder, np.where(pool, 0, -1))
        judgement, provisional = crossed.judgement[pool], crossed.provisional[:, pool]
    logits, some = _logits(judgement), slice(STARTING_SAMPLE)
    honest = saved.model.logits(task.pool[some]) / saved.model.card.temperature
    probabilities = special.softmax(logits / match_temperature(logits[some], honest), axis=1)

    scores, fixed = np.where(barred[pool], -np.inf, judgement.scores), grow.score_threshold
    problems = np.where(barred[pool], FOREIGN, UNVOUCHED if fixed is None else UNSURE).astype(object)
    problems[scores >= (np.inf if fixed is None else fixed)] = ""
    return Outcome(
        history=np.vstack([provisional, np.where(problems == "", judgement.guesses, -1)]),
        guesses=judgement.guesses,
        scores=scores,
        confidence=probabilities.max(1),
        problems=problems,
        precision=_no_promise(grow.precision, "" if fixed is None else _FIXED, fixed),
        features=screen.features,
        mix=probabilities.mean(0),
    )


def by_held_out_labels(judge: Judge, task: Task, by: Voucher, sample: np.ndarray, risk: float, folder: Path) -> Outcome:
    """Labels that are at hand vouch for the pool, each scored by a model that never saw it."""
    run, pool = judge.recipe.learner.settings.run, ~task.is_labelled
    asked, screen = judge.settings.precision, screen_of(task, judge.recipe.learner)
    crossed = cross_fit(judge, task, barred_by(screen, task.is_labelled), folder, deal(task, run.folds, run.seed))
    judgement = crossed.judgement
    calibration = (
        of_sample(task, screen, sample) if by == "sample" else of_given_labels(task, judgement, screen, by == "drawn")
    )
    gate = Gate(task, judgement, calibration, risk)
    admission, trusted, count = gate.admit(asked), calibration.guarantee != "none", len(gate.evidence.scores)
    precision = _no_promise(asked, calibration.reason or f"The {count:,} labels that may vouch do not show it.", None)
    precision |= {"calibration_labels": count * trusted, "source_auc": calibration.source_auc}
    if admission.bound:
        precision |= {
            "bound": admission.bound,
            "guarantee": calibration.guarantee,
            "reason": "",
            "threshold": admission.threshold,
            "estimate": gate.evidence.precision(admission.threshold),
            "doubtful_classes": [task.classes[label] for label in admission.doubtful_classes],
            "assumptions": ASSUMPTIONS * (by == "given"),
        }
    # Honest confidences for the files that we write. All decisions have been taken by now.
    logits, known = _logits(judgement), task.is_labelled
    logits = special.log_softmax(logits / fit_temperature(logits[known], task.labelled.labels), axis=1)
    return Outcome(
        history=np.vstack([crossed.provisional[:, pool], np.where(admission.admitted, gate.guesses, -1)]),
        guesses=gate.guesses,
        scores=gate.scores,
        confidence=np.exp(logits[pool].max(1)),
        problems=admission.problems,
        precision=precision,
        features=screen.features,
        mix=np.exp(logits[pool]).mean(0),
        curve=[point | {"true": _true(gate, task, point["threshold"])} for point in gate.curve() if trusted],
        held=HeldOut(task.labelled, logits[known]),
        tried=trusted and count >= labels_needed(asked),
    )


def by_training_labels(judge: Judge, task: Task, validation: Images, folder: Path) -> tuple[Outcome, np.ndarray]:
    """The paper's way. The model has learned the labels that set its threshold, so the threshold means little.

    Also returns the added labels that the final model should learn from.
    """
    grow = judge.settings
    read_views(judge.recipe.learner, task.images, grow.views)
    state = Rounds(judge, task.labelled, task.labelled, validation, task.pool, folder, "").run(grow.rounds)
    learned = "The threshold was learned on the training labels, as in the paper."
    threshold = float(state.threshold) if np.isfinite(state.threshold) else None
    precision = _no_promise(grow.precision, learned if grow.score_threshold is None else _FIXED, threshold)
    added, nothing = state.labels[-1], np.zeros((len(task.images), 0))
    problems = np.where(added < 0, UNSURE, "").astype(object)
    outcome = Outcome(state.labels, added, state.confidence, state.confidence, problems, precision, nothing)
    return outcome, state.best_labels


def _true(gate: Gate, task: Task, threshold: float) -> float | None:
    return true_precision(np.where(gate.scores >= threshold, gate.guesses, -1), task.hidden_labels)


def _logits(judgement: Judgement) -> np.ndarray:
    return np.log(judgement.probabilities + 1e-30)


def _no_promise(asked: float, reason: str, threshold: float | None) -> Promise:
    return {"asked": asked, "bound": None, "guarantee": "none", "reason": reason, "threshold": threshold, "true": None}
