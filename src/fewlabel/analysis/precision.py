"""Choose a threshold so that the labels above it are at least as precise as asked, at 95% confidence."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from fewlabel.analysis.intervals import CONFIDENCE, group_numbers

RISK = 1 - CONFIDENCE
_GROWTH = 1.03  # each candidate threshold admits this many times more calibration images than the one before
_RAREST = 0.05  # of its labelled share: a class that seems absent from the pool still counts a little
_STARTS = {2: 0.1, 3: 0.35, 6: 0.55}  # multiples of ``labels_needed`` at which a share of the risk comes into play


@dataclass(frozen=True)
class Evidence:
    """Images with known labels that were scored exactly as pool images are. One that is barred scores -inf."""

    scores: np.ndarray
    right: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def counts(self, threshold: float) -> tuple[float, float]:
        """The right answers from ``threshold`` up, and the wrong ones plus one: Clopper and Pearson's beta law.

        Unequal weights and groups make these effective counts, with the same odds and the same variance of log odds.
        """
        numbers = group_numbers(self.groups, len(self.groups))
        admitted = self.weights * (self.scores >= threshold)
        right, wrong = np.bincount(numbers, admitted * self.right), np.bincount(numbers, admitted * ~self.right)
        if not right.any():
            return 0.0, 1.0 + np.count_nonzero(wrong)
        typical_weight = np.square(np.bincount(numbers, self.weights)).sum() / self.weights.sum()
        wrong = np.append(wrong, typical_weight)
        share = right.sum() / (right.sum() + wrong.sum())
        variance = right @ right / right.sum() ** 2 + wrong @ wrong / wrong.sum() ** 2
        return 1 / ((1 - share) * variance), 1 / (share * variance)

    def precision(self, threshold: float) -> float:
        return float(np.average(self.right, weights=self.weights * (self.scores >= threshold)))

    def risk(self, threshold: float, added: int, precision: float) -> float:
        """The p-value of "under ``precision`` of the ``added`` pool images from ``threshold`` up are right"."""
        return 1 - float(self._error_chances(threshold, added, int((1 - precision) * added + 1e-9)).sum())

    def bound(self, threshold: float, added: int) -> float:
        """The share of the ``added`` images that is right at least, for a threshold that was fixed beforehand."""
        errors = np.searchsorted(self._error_chances(threshold, added, added).cumsum(), CONFIDENCE)
        return max(1 - int(errors) / max(added, 1), 0.0)

    def thresholds(self, growth: float = _GROWTH) -> np.ndarray:
        """Candidates from strict to lenient. They depend on the scores alone, not on which answers are right."""
        ranked = np.sort(self.scores[np.isfinite(self.scores)])[::-1]
        if not len(ranked):
            return ranked
        sizes = np.geomspace(1, len(ranked), int(math.log(len(ranked), growth)) + 1).round().astype(int)
        return np.unique(ranked[sizes - 1])[::-1]

    def _error_chances(self, threshold: float, added: int, most: int) -> np.ndarray:
        """The chances of 0 to ``most`` errors. They are beta-binomial, since a finite pool has luck of its own."""
        right, wrong = self.counts(threshold)
        if not right or not added:
            return np.zeros(most + 1)
        errors = np.arange(most + 1)
        ways = -np.log1p(added) - special.betaln(added - errors + 1, errors + 1)
        return np.exp(ways + special.betaln(errors + wrong, added - errors + right) - special.betaln(wrong, right))


def share_weights(pool: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weights that give the ``held_out`` images the pool's class shares, from a model's probabilities on both.

    The shares are those that mix the classes' mean predictions into the pool's mean prediction (Lipton et al., 2018).
    EM's estimate is steadier, but it leans towards the labelled shares, and that could flatter a bound.
    """
    if not len(pool):
        return np.ones(len(labels))
    _, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.stack([held_out[numbers == number].mean(0) for number in range(len(counts))], axis=1)
    known = counts / len(labels)
    noise = np.sqrt(np.square(held_out - means.T[numbers]).mean() / len(labels) + pool.var(0).mean() / len(pool))
    pull = np.diag((noise + 1e-6) / known)  # a prior: each share is within about its own size of the labelled one
    shares = optimize.nnls(np.vstack([means, pull]), np.concatenate([pool.mean(0), pull @ known]))[0]
    shares = np.maximum(shares, _RAREST * known)
    return (shares / shares.sum() / known)[numbers]


def labels_needed(precision: float) -> int:
    """The fewest images, all of them right, that show ``precision``: 29 for 0.9, 59 for 0.95 and 299 for 0.99."""
    return math.ceil(math.log(RISK) / math.log(precision))


def certify(evidence: Evidence, pool_scores: np.ndarray, precision: float, risk: float = RISK) -> float:
    """The most lenient threshold that passes a fixed-sequence test, or infinity if none does.

    Thresholds are tested from strict to lenient, and a failure forfeits the risk in hand. So trying many costs nothing,
    but one early error could end the search. The risk is therefore handed out at a few fixed points, and adds up while
    the tests pass (Wiens's fallback procedure). The chance of passing any threshold wrongly stays within ``risk``.
    """
    thresholds = evidence.thresholds()
    if not len(thresholds):
        return np.inf
    checked, added = ((scores >= thresholds[:, None]).sum(1) for scores in (evidence.scores, pool_scores))
    sizes = checked * added / (checked + added)  # the luck of both samples counts, so the smaller one governs
    starts = np.searchsorted(sizes, np.array(list(_STARTS)) * labels_needed(precision))
    grants = np.bincount(np.minimum(starts, len(sizes) - 1), risk * np.array(list(_STARTS.values())), len(sizes))
    chosen, in_hand = np.inf, 0.0
    for threshold, count, grant in zip(thresholds, added, grants, strict=True):
        in_hand += grant
        if in_hand and evidence.risk(threshold, int(count), precision) <= in_hand:
            chosen = float(threshold)
        else:
            in_hand = 0.0
    return chosen
