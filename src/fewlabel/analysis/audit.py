"""The check that carries a promise of accuracy: how many of a whole set of frozen guesses can be wrong.

Guesses are drawn without replacement, the doubtful ones more often, in an order that is fixed before any answer. The
evidence is that order up to the first guess without an answer, so neither other questions nor the moment of stopping
can bend it. It bounds the errors that there were at the start, for every number at once, and each error that a person
has found since, in whatever way, is one fewer that is left.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fewlabel.analysis.betting import has_won, weighted_answers_to_show, weighted_winnings
from fewlabel.analysis.ladder import OPEN, WRONG

GONE = 2
"""The verdict on a guess that can no longer be asked about. It counts as an error when drawn, but never as found."""

_PLAIN = 0.2  # of the share of errors that is allowed: guesses with less doubt all have the least weight
_POWER = 0.5
_BANDS = (1.0, 1.5, 3.0, np.inf)
_POINTS = 400  # of a set of doubts, which stand for all of them in a forecast


def draw_weights(doubts: np.ndarray, allowed_share: float) -> np.ndarray:
    """The wealth grows fastest where a weight goes with the root of the doubt."""
    return np.maximum(doubts / (_PLAIN * max(allowed_share, 1e-3)), 1) ** _POWER


def evenly(values: np.ndarray) -> np.ndarray:
    """A few of these sorted values that stand for all."""
    step = -(-len(values) // _POINTS) or 1
    return values[step // 2 :: step]


@dataclass(frozen=True)
class Audit:
    luck: np.ndarray
    doubts: np.ndarray
    """The chance that each guess is wrong, as the model sees it. It steers the questions, and vouches for nothing."""
    weights: np.ndarray
    risk: float
    closed_at: int = -1
    """Once set, no more is asked, and no fewer errors than this are ever shown."""

    @cached_property
    def order(self) -> np.ndarray:
        """Exponential waiting times, each at the rate of its weight, end in the order of such draws."""
        return np.argsort(-np.log1p(-self.luck) / self.weights, kind="stable")

    def shows(self, verdicts: np.ndarray, errors: int) -> bool:
        """Whether at most ``errors`` of the open guesses are wrong."""
        if errors >= np.count_nonzero(verdicts == OPEN):
            return True
        return errors >= max(self.closed_at, 0) and has_won(self._winnings(verdicts, errors), self.risk)

    def most_errors(self, verdicts: np.ndarray) -> int:
        return bisect_left(range(len(verdicts)), True, key=lambda errors: self.shows(verdicts, errors))

    def next_questions(self, verdicts: np.ndarray, errors: int, doubts: np.ndarray) -> np.ndarray:
        """The open places that it should take to show ``errors``, by these newer ``doubts``.

        If too many errors seem to be left, it is quicker to put the likeliest ones right first.
        """
        open_places = np.flatnonzero(verdicts == OPEN)
        doubtful = open_places[np.argsort(-doubts[open_places], kind="stable")]
        undrawn = self.order[len(self._sample(verdicts)) :]
        found, weights = np.r_[0, doubts[doubtful].cumsum()], self.weights[undrawn]
        known = np.where(verdicts == OPEN, doubts, np.isin(verdicts, (WRONG, GONE)))[undrawn]
        groups = np.array_split(np.argsort(known, kind="stable"), min(len(undrawn), _POINTS))
        mean_doubts, mean_weights = (np.array([part[group].mean() for group in groups]) for part in (known, weights))
        ahead = np.count_nonzero(verdicts[undrawn] == WRONG)
        best = doubtful[: len(doubtful) - max(errors, 0)]
        for fixes in np.r_[0, np.unique(np.geomspace(4, len(doubtful), 24).astype(int))] if errors >= 0 else []:
            if fixes >= len(best):
                break
            won = self._winnings(verdicts, errors + round(found[fixes])).sum(1)
            left = errors + 1 + ahead + found[fixes]
            draws = weighted_answers_to_show(left, len(undrawn), mean_doubts, mean_weights, self.risk, won)
            if fixes + draws < len(best):
                rest = undrawn[(verdicts[undrawn] == OPEN) & ~np.isin(undrawn, doubtful[:fixes])]
                best = np.r_[doubtful[:fixes], rest[: int(draws)]]
        return best

    def strata(self) -> list[np.ndarray]:
        """Places of about one weight, in an order of which any first part is a uniform sample of them."""
        by_luck = np.argsort(self.luck, kind="stable")
        weights = self.weights[by_luck]
        return [by_luck[(low <= weights) & (weights < high)] for low, high in pairwise(_BANDS)]

    def _sample(self, verdicts: np.ndarray) -> np.ndarray:
        return self.order[: np.append(verdicts[self.order] == OPEN, True).argmax()]

    def _winnings(self, verdicts: np.ndarray, errors: int) -> np.ndarray:
        """Against one more than ``errors`` being left."""
        sample = self._sample(verdicts)
        weights, wrong = self.weights[sample], np.isin(verdicts[sample], (WRONG, GONE))
        undrawn = self.weights.sum() - weights.cumsum() + weights
        return weighted_winnings(errors + 1 + int((verdicts == WRONG).sum()), wrong, weights, undrawn)
