"""The check that carries a promise: how much of a ranking, from the surest guess down, random answers vouch for.

The ranking is cut into *rungs*: its surest 5%, its surest 6%, and so on. Every guess has a random *luck*, fixed before
any answer. A rung's evidence is its own guesses in order of luck, up to the first one without an answer. So an answer
serves every rung that holds it, and neither the choice of questions nor the moment of stopping can bend the evidence.
Rungs are tested from the top, and the first that does not pass ends the climb, so that all of them share one risk.

Everything here is arrays in the ranking's order. It knows nothing of images, files or ways of asking.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from fewlabel.analysis.betting import allowed_errors, answers_to_show, shows_at_most, shows_more_than
from fewlabel.analysis.precision import RISK, labels_needed

OPEN, WRONG, RIGHT = -1, 0, 1
"""What is known of a guess. An array of these is called ``verdicts``."""

_STEP = 0.01  # of the pool, between two rungs
_LEAST_STEP = 10
_FIRST_RUNG = 0.3  # of the pool, at most
_LIVE, _SHEET = 0.3, 1.3  # the errors that questions allow for, of those expected
_LOOSENESS = (1.2, 0.3)  # of the model's doubts: how far off their level and their spread may be
_TRUST = 150  # answers that those doubts weigh as much as, beside a rung's own
_HOPE = 0.8  # errors that are expected, of those that the doubts foretell: giving up too early costs more than a try
_ROOMY = 16  # errors that a rung allows. With fewer, answers use up its allowance as fast as they vouch for it.
_SURVEY = 0.12  # the size of the sample of the whole pool, beside the number of answers


def attempt_risk(number: int) -> float:
    """The risk that the attempt of this number, from 1, may take. All attempts together take ``RISK``."""
    return RISK * (0.8 if number == 1 else 0.2 / (number * (number - 1)))


class Outlook(NamedTuple):
    """What a check expects to reach."""

    size: int
    """Of the rung."""
    questions: int
    """Still to be asked."""


@dataclass(frozen=True)
class Ladder:
    luck: np.ndarray
    doubts: np.ndarray
    """The chance that each guess is wrong, as the model sees it. It steers the questions, and vouches for nothing."""
    rungs: np.ndarray
    precision: float
    risk: float
    _drawn: dict[tuple[int, int], np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def over(luck: np.ndarray, doubts: np.ndarray, eligible: int, precision: float, risk: float) -> "Ladder":
        """Only the first ``eligible`` guesses can be admitted.

        Every rung must pass, and a small one takes as many answers as a large one, so the first is fairly large.
        """
        hopeful = np.count_nonzero(doubts.cumsum() <= (1 - precision) * np.arange(1, len(doubts) + 1))
        needed = labels_needed(precision)
        first = int(max(min(0.4 * hopeful, _FIRST_RUNG * len(doubts)), min(0.5 * hopeful, 8 * needed), 3 * needed))
        step = max(int(_STEP * len(doubts)), _LEAST_STEP)
        return Ladder(luck, doubts, np.r_[np.arange(first, eligible, step), eligible], precision, risk)

    def drawn(self, start: int, stop: int) -> np.ndarray:
        """These places in the order in which they are asked about."""
        if (start, stop) not in self._drawn:
            self._drawn[start, stop] = self._by_luck[(start <= self._by_luck) & (self._by_luck < stop)]
        return self._drawn[start, stop]

    def sample(self, verdicts: np.ndarray, start: int, stop: int) -> np.ndarray:
        """The answered places that are a random sample of those from ``start`` to ``stop``."""
        drawn = self.drawn(start, stop)
        return drawn[: np.append(verdicts[drawn] == OPEN, True).argmax()]

    def admitted(self, verdicts: np.ndarray) -> int:
        """The largest rung whose unanswered guesses are shown to be as precise as promised, or 0."""
        for size in reversed(list(self._passed(verdicts))):
            wrong, errors = self._wrong(verdicts, size), self._allowed(verdicts, size)
            if shows_at_most(errors, size, wrong, self.risk) and not shows_more_than(errors, size, wrong, RISK):
                return size
        return 0

    def outlook(
        self, verdicts: np.ndarray, budget: float = np.inf, worth: float = 1.0, caution: float = 1.0
    ) -> Outlook:
        """The best rung to aim at with ``budget`` more answers, if each must add ``worth`` labels.

        It allows for ``caution`` times the errors that are expected.
        """
        reached = Outlook(self.admitted(verdicts), 0)
        climb = (Outlook(size, len(places)) for size, places in self._climb(verdicts, reached.size, budget, caution))
        return max(
            [reached, *(outlook for outlook in climb if outlook.questions <= budget)],
            key=lambda outlook: outlook.size - worth * outlook.questions,
        )

    def questions(self, verdicts: np.ndarray, count: int, live: bool) -> np.ndarray:
        """The places to ask about next. Any first part of them is as useful as that few can be.

        A ``live`` check soon comes back for more, so it asks each rung only what it needs if all goes well.
        """
        reached = self.admitted(verdicts)
        aim, climbing = max(reached, int(self.rungs[0])), np.empty(0, int)
        for aim, climbing in self._climb(verdicts, reached, count, _LIVE if live else _SHEET):
            if len(climbing) >= count and allowed_errors(aim, self.precision) >= _ROOMY:
                break
        answered = np.count_nonzero(verdicts != OPEN)
        places = _distinct(np.r_[climbing, self.drawn(0, aim)[: answered + count], self._by_luck[: answered + count]])
        places = places[verdicts[places] == OPEN][:count]
        # A few questions about the rest of the pool, spread among the others, give the classes' shares.
        survey = self._by_luck[: int(_SURVEY * (answered + count))]
        turns = np.r_[np.arange(len(places)), np.arange(1, len(survey) + 1) / _SURVEY - answered]
        places = _distinct(np.r_[places, survey][np.argsort(turns, kind="stable")])
        return places[verdicts[places] == OPEN][:count]

    @cached_property
    def _by_luck(self) -> np.ndarray:
        return np.argsort(self.luck, kind="stable").astype(np.int32)

    def _wrong(self, verdicts: np.ndarray, size: int) -> np.ndarray:
        return verdicts[self.sample(verdicts, 0, size)] == WRONG

    def _allowed(self, verdicts: np.ndarray, size: int) -> int:
        """The errors that a rung may hold. The promise is for its open guesses: a person has labelled the others."""
        known = verdicts[:size]
        return int((known == WRONG).sum()) + allowed_errors(int((known == OPEN).sum()), self.precision)

    def _passed(self, verdicts: np.ndarray) -> Iterator[int]:
        for size in self.rungs.tolist():
            if not shows_at_most(allowed_errors(size, self.precision), size, self._wrong(verdicts, size), self.risk):
                return
            yield size

    def _climb(
        self, verdicts: np.ndarray, reached: int, budget: float, caution: float
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each hopeful rung above ``reached``, with all the open places that it should take to get there."""
        rates = fitted_doubts(special.logit(self.doubts), verdicts).cumsum()
        passed, below = max(self._passed(verdicts), default=0), np.empty(0, int)
        for size in self.rungs[self.rungs > reached].tolist():
            wrong = self._wrong(verdicts, size)
            rate = (wrong.sum() + _TRUST * _HOPE * rates[size - 1] / size) / (len(wrong) + _TRUST) * min(caution, 1)
            whole = allowed_errors(size, self.precision)
            if rate >= 1 - self.precision:
                return
            rate = min(rate * max(caution, 1), (rate + 1 - self.precision) / 2)
            more = answers_to_show(whole, size, wrong, self.risk, rate) if size > passed else 1
            if np.isinf(more):
                return
            # The guesses that are answered leave the rung, and most of them were right.
            errors = self._allowed(verdicts, size) - int(np.ceil(more * (1 - self.precision - rate)))
            last = answers_to_show(errors, size, wrong, self.risk, rate)
            drawn = self.drawn(0, size)[len(wrong) :]
            places = _distinct(np.r_[below, drawn[: int(min(max(last, more), size))]])
            yield size, places[verdicts[places] == OPEN]
            below = _distinct(np.r_[below, drawn[: int(more) * (size > passed)]])
            if np.count_nonzero(verdicts[below] == OPEN) > budget:
                return


def fitted_doubts(
    log_odds: np.ndarray, verdicts: np.ndarray, looseness: tuple[float, float] = _LOOSENESS
) -> np.ndarray:
    """Each guess's chance of being wrong: these ``log_odds``, shifted and scaled as far as the answers demand."""
    centre = log_odds.mean()
    inputs = np.column_stack([np.ones(len(log_odds)), log_odds - centre])
    known = verdicts != OPEN
    return special.expit(inputs @ doubt_weights(inputs[known], verdicts[known] == WRONG, (centre, 1), looseness))


def doubt_weights(
    known: np.ndarray, wrong: np.ndarray, prior: Sequence[float], looseness: Sequence[float]
) -> np.ndarray:
    """A logistic regression of ``wrong`` on the rows of ``known``, with a normal prior on each weight."""
    firmness = 1 / np.square(looseness)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds, pull = known @ weights, firmness * (weights - prior)
        value = (np.logaddexp(0, odds) - wrong * odds).sum() + pull @ (weights - prior) / 2
        return value, (special.expit(odds) - wrong) @ known + pull

    return optimize.minimize(loss, np.array(prior, float), jac=True, method="L-BFGS-B").x


def _distinct(places: np.ndarray) -> np.ndarray:
    return places[np.sort(np.unique(places, return_index=True)[1])]
