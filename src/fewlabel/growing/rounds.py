"""IL-E's loop: train, classify, analyse and update, saved after every round."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from fewlabel.analysis.calibration import fit_temperature
from fewlabel.analysis.confidence import learn_threshold, learn_weights
from fewlabel.analysis.logit_adjustment import Profile
from fewlabel.analysis.shares import estimate_mix, label_shares
from fewlabel.data.images import Images
from fewlabel.growing.scorer import Judge, Scorer, first_of_each
from fewlabel.growing.settings import GrowSettings
from fewlabel.growing.task import Judgement
from fewlabel.runtime.array_files import load_arrays, save_arrays
from fewlabel.runtime.seeds import derive_seed


@dataclass
class State:
    """All that one round hands to the next. Rows are the candidates."""

    labels: np.ndarray
    """[rounds + 1, candidates]: the added labels at the start and after each round, -1 where there is none."""
    confidence: np.ndarray
    """The top probability at admission; for any other candidate, in the latest round."""
    weights: np.ndarray
    threshold: float = np.inf
    losses: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The Brier score of each round's model on the validation images, if there are any."""
    shares: np.ndarray = field(default_factory=lambda: np.empty(0))
    mean_confidence: float = 0.0

    @property
    def rounds(self) -> int:
        return len(self.labels) - 1

    @property
    def profile(self) -> Profile | None:
        return Profile(self.shares, float(self.mean_confidence)) if len(self.shares) else None

    @property
    def best_labels(self) -> np.ndarray:
        """The newest labels, unless an earlier model did better than the newest: then those that it was trained on."""
        best = int(np.argmin(self.losses)) if len(self.losses) else self.rounds - 1
        return self.labels[-1 if best == self.rounds - 1 else best]


@dataclass(frozen=True)
class Rounds:
    """One sequence of rounds. It sees no label of its ``candidates``."""

    judge: Judge
    given: Images
    calibration: Images
    """Labelled images on which the threshold is learned. In the paper these are the given ones."""
    validation: Images
    candidates: Images
    folder: Path
    title: str

    @property
    def settings(self) -> GrowSettings:
        return self.judge.settings

    def run(self, most: int) -> State:
        file = self.folder / "state.npz"
        state = State(**saved) if (saved := load_arrays(file)) else self._start()
        while state.rounds < most and not self._is_done(state):
            self._advance(state)
            save_arrays(file, {part.name: getattr(state, part.name) for part in fields(state)})
            for checkpoint in self.folder.glob("round-*.pt"):
                checkpoint.unlink()
        return state

    def scorer(self, given: Images, added: np.ndarray, number: int) -> Scorer:
        """A freshly initialised model, trained for round ``number``."""
        judge = self.judge.changed(seed=derive_seed(self.judge.recipe.learner.settings.run.seed, self.title, number))
        title = f"{self.title}round {number}".capitalize()
        return judge.fit(given, self.candidates, added, self.folder / f"round-{number}.pt", title)

    def _start(self) -> State:
        count, given = len(self.candidates), self.settings.measure_weights
        weights = np.ones(3) if given == "learned" else np.array(given)
        return State(np.full((1, count), -1, np.int32), np.zeros(count), weights / weights.sum())

    def _is_done(self, state: State) -> bool:
        recent = state.labels[-self.settings.patience - 1 :]
        stalled = len(recent) > self.settings.patience and (recent == recent[0]).all()
        return bool(stalled or (self.settings.permanent and (state.labels[-1] >= 0).all()))

    def _advance(self, state: State) -> None:
        settings, first = self.settings, state.rounds == 0
        scorer = self.scorer(self.given, state.labels[-1], state.rounds + 1)
        is_open = state.labels[-1] < 0 if settings.permanent else np.ones(len(self.candidates), bool)
        needs_all = settings.calibration != "training"  # a profile is of the whole pool
        logits = scorer.logits(self.candidates if needs_all else self.candidates[is_open])
        calibrates = first or settings.recalibrate
        known = scorer.logits(self.calibration if calibrates else self.calibration[:0])
        if needs_all:
            if first:
                state.shares, state.mean_confidence = self._first_profile(
                    logits[0], known[0], scorer.fitted.pool.shares
                )
            scorer.aim_at(Profile(state.shares, float(state.mean_confidence)), logits)
            logits = logits[:, is_open]
        if calibrates:
            self._calibrate(state, scorer, known)
        if len(self.validation):
            reused = calibrates and self.validation is self.calibration
            probabilities = scorer.probabilities(known if reused else scorer.logits(self.validation))
            errors = probabilities - np.eye(probabilities.shape[1])[self.validation.labels]
            state.losses = np.append(state.losses, np.square(errors).sum(1).mean())
        self._update(state, scorer.judge(logits, state.weights), np.flatnonzero(is_open))

    def _first_profile(
        self, pool: np.ndarray, known: np.ndarray, shares: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """What honest predictions for this pool look like, from the one model that no added label has skewed."""
        labels, classes = self.calibration.labels, self.judge.recipe.learner.classes
        temperature = fit_temperature(known, labels)
        trained = label_shares(self.given.labels, len(classes))
        shares = estimate_mix(pool, known, labels).shares if shares is None else shares
        shifted = special.softmax(pool.astype(float) / temperature, axis=1) * shares / trained
        return shares, float((shifted.max(1) / shifted.sum(1)).mean())

    def _calibrate(self, state: State, scorer: Scorer, logits: np.ndarray) -> None:
        settings, probabilities = self.settings, scorer.probabilities(logits)
        measured, right = scorer.measures(probabilities), probabilities.argmax(1) == self.calibration.labels
        if settings.measure_weights == "learned":
            state.weights = learn_weights(measured, right, settings.precision)
        fixed = settings.score_threshold
        state.threshold = (
            learn_threshold(measured @ state.weights, right, settings.precision) if fixed is None else fixed
        )

    def _update(self, state: State, judgement: Judgement, rows: np.ndarray) -> None:
        labels, guesses = state.labels[-1].copy(), judgement.guesses
        sure = np.argsort(-judgement.scores, kind="stable")[: (judgement.scores >= state.threshold).sum()]
        if quota := self.settings.class_quota:  # labels that are judged afresh compete with those of earlier rounds
            sure = sure[first_of_each(guesses[sure], quota * (1 if self.settings.permanent else state.rounds + 1))]
        labels[rows] = -1
        labels[rows[sure]] = guesses[sure]
        state.labels = np.vstack([state.labels, labels])
        state.confidence[rows] = judgement.probabilities.max(1)


def admission_rounds(labels: np.ndarray) -> np.ndarray:
    """From [rounds + 1, images]: the round since which each image has had its last label."""
    differs = labels != labels[-1]
    return np.where(differs.any(0), len(labels) - differs[::-1].argmax(0), 0)


def growth(labels: np.ndarray, hidden: np.ndarray, classes: int) -> list[dict[str, Any]]:
    """For each round, the added labels by class and, where hidden labels tell, how many of them are right."""
    return [
        {
            "round": number,
            "added": int((row >= 0).sum()),
            "by_class": np.bincount(row[row >= 0], minlength=classes).tolist(),
            "true_precision": true_precision(row, hidden),
        }
        for number, row in enumerate(labels[1:], 1)
    ]


def true_precision(added: np.ndarray, hidden: np.ndarray) -> float | None:
    known = (added >= 0) & (hidden != -1)
    return float((added == hidden)[known].mean()) if known.any() else None
