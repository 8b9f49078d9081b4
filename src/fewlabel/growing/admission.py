"""The one step that reads the calibration labels: which pool images get a label, and what can be said of them."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fewlabel.analysis.precision import Evidence, certify, labels_needed
from fewlabel.growing.standing import Standing
from fewlabel.growing.task import Judgement, Task

UNSURE = "not sure enough"
FOREIGN = "unlike any labelled image"
DOUBTFUL_CLASS = "guesses of this class may be mostly wrong"
NO_EVIDENCE = "no label can vouch for this pool"

_CLASS_EVIDENCE = 10  # a class is judged by at least this many of its surest guesses, admitted or not
_SCARCE = 0.25
_LOWER_PRECISIONS = (0.99, 0.98, 0.97, 0.95, 0.93, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5)
_SMALLEST_SAMPLE = 300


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

    def __init__(self, task: Task, judgement: Judgement, standing: Standing) -> None:
        pool = ~task.is_labelled
        self.standing = standing
        self.evidence = standing.evidence(task, judgement)
        self.scores = np.where(standing.barred, -np.inf, judgement.scores)[pool]
        self.guesses = judgement.guesses[pool]
        self._evidence_guesses = judgement.guesses[standing.weights > 0]

    def admit(self, precision: float) -> Admission:
        if self.standing.guarantee == "none":
            return Admission(np.inf, np.full(len(self.scores), NO_EVIDENCE, object), None, [])
        return self.admit_from(certify(self.evidence, self.scores, precision))

    def admit_from(self, threshold: float) -> Admission:
        """Doubtful classes are taken out after the test, not before: it would flatter a choice made on its labels."""
        sure = self.scores >= threshold
        doubtful = [int(label) for label in np.unique(self.guesses[sure]) if self._is_doubtful(label, threshold)]
        problems = np.full(len(sure), "", object)
        problems[np.isin(self.guesses, doubtful)] = DOUBTFUL_CLASS
        problems[~sure] = UNSURE
        problems[np.isneginf(self.scores)] = FOREIGN
        vouched = (problems == "").any() and self.standing.guarantee != "none"
        return Admission(
            threshold, problems, self.evidence.bound(threshold, int(sure.sum())) if vouched else None, doubtful
        )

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

    def within_reach(self, below: float) -> tuple[float, int] | None:
        """The highest round precision under ``below`` that admits anything, and how many images."""
        for precision in (precision for precision in _LOWER_PRECISIONS if precision < below):
            if count := int(self.admit(precision).admitted.sum()):
                return precision, count
        return None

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

    def sample_size(self, precision: float) -> int:
        """How large a random sample should settle whether ``precision`` can be had, to judge by the evidence so far."""
        smallest = max(_SMALLEST_SAMPLE, 2 * labels_needed(precision))
        sizes = [_settling_size(self.evidence, threshold, precision) for threshold in self.evidence.thresholds(1.12)]
        hopeful = min(sizes, default=math.inf) if self.standing.guarantee != "none" else math.inf
        size = smallest if math.isinf(hopeful) else np.clip(hopeful, smallest, 5 * smallest)
        return min(50 * math.ceil(size / 50), len(self.scores))


def _settling_size(evidence: Evidence, threshold: float, precision: float) -> float:
    """The sample that shows ``precision`` at this threshold four times in five, by the normal approximation."""
    right, wrong = evidence.counts(threshold)
    expected = right / (right + wrong - 0.5)
    if expected <= precision:
        return math.inf
    spread = 1.645 * math.sqrt(precision * (1 - precision)) + 0.842 * math.sqrt(expected * (1 - expected))
    share = np.average(evidence.scores >= threshold, weights=evidence.weights)
    return float((spread / (expected - precision)) ** 2 / share)
