"""The one step that reads the calibration labels: which pool images get a label, and what can be said of them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fewlabel.analysis.precision import certify
from fewlabel.growing.calibration_set import CalibrationSet
from fewlabel.growing.task import Judgement, Task

UNSURE = "not sure enough"
UNVOUCHED = "no answers vouch for this guess"
FOREIGN = "unlike any labelled image"
DOUBTFUL_CLASS = "guesses of this class may be mostly wrong"

_CLASS_EVIDENCE = 10  # a class is judged by at least this many of its surest guesses, admitted or not
_SCARCE = 0.25


@dataclass(frozen=True)
class Admission:
    threshold: float
    problems: np.ndarray
    """For each pool image, why it was refused; empty if it was admitted."""
    bound: float | None
    doubtful_classes: list[int]

    @property
    def admitted(self) -> np.ndarray:
        return self.problems == ""


class Gate:
    """Decides for any precision, from one frozen judgement."""

    def __init__(self, task: Task, judgement: Judgement, calibration: CalibrationSet, risk: float) -> None:
        pool = ~task.is_labelled
        self.calibration, self._risk = calibration, risk
        self.evidence = calibration.evidence(task, judgement)
        self.scores = np.where(calibration.barred, -np.inf, judgement.scores)[pool]
        self.guesses = judgement.guesses[pool]
        self._evidence_guesses = judgement.guesses[calibration.weights > 0]

    def admit(self, precision: float) -> Admission:
        """Doubtful classes are taken out after the test, not before: it would flatter a choice made on its labels."""
        stands = self.calibration.guarantee != "none"
        threshold = certify(self.evidence, self.scores, precision, self._risk) if stands else np.inf
        sure = self.scores >= threshold
        doubtful = [int(label) for label in np.unique(self.guesses[sure]) if self._is_doubtful(label, threshold)]
        problems = np.full(len(sure), "", object)
        problems[np.isin(self.guesses, doubtful)] = DOUBTFUL_CLASS
        problems[~sure] = UNSURE if sure.any() else UNVOUCHED
        problems[np.isneginf(self.scores)] = FOREIGN
        bound = self.evidence.bound(threshold, int(sure.sum())) if (problems == "").any() else None
        return Admission(threshold, problems, bound, doubtful)

    def _is_doubtful(self, label: int, threshold: float) -> bool:
        """Whether the evidence raises the chance that most of the class's additions are wrong.

        A class that is far rarer in the pool than among the labels gets no benefit of the doubt. Its estimated share
        may be several times too high, and a few strays from the common classes would then outnumber its own images.
        """
        evidence, guessed = self.evidence, self._evidence_guesses == label
        own, weights = guessed & evidence.right, evidence.weights
        scarce = own.any() and weights[own].mean() < _SCARCE * weights.mean()
        if scarce:
            weights = np.where(own, _SCARCE * weights, weights)
        scores = np.where(guessed, evidence.scores, -np.inf)
        surest = np.sort(scores[np.isfinite(scores)])[-_CLASS_EVIDENCE:]
        right, wrong = replace(evidence, scores=scores, weights=weights).counts(surest.min(initial=threshold))
        return bool(special.betainc(right + (0 if scarce else 3), wrong, 0.5) > special.betainc(3, 1, 0.5) + 1e-9)

    def curve(self) -> list[dict[str, float]]:
        """For thresholds from strict to lenient: the share of the pool admitted, and its estimated precision."""
        counts = {threshold: int((self.scores >= threshold).sum()) for threshold in self.evidence.thresholds(1.12)}
        return [
            {
                "threshold": float(threshold),
                "share": count / len(self.scores),
                "estimate": self.evidence.precision(threshold),
                "bound": self.evidence.bound(threshold, count),
            }
            for threshold, count in counts.items()
            if count
        ]
