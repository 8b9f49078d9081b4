"""All that was tried on one pool: the model's guesses, each frozen ranking of them, and a person's answers.

This is the engine behind every way of asking. It says what to ask next, takes answers, and says which guesses they
vouch for. It knows images by their keys alone, so nothing in it depends on a backbone or a size.
"""

import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import special

from fewlabel.analysis.belonging import chance_of_other
from fewlabel.analysis.betting import allowed_errors, shows_more_than
from fewlabel.analysis.ladder import OPEN, RIGHT, WRONG, Ladder, Outlook, attempt_risk, fitted_doubts
from fewlabel.analysis.precision import RISK, labels_needed
from fewlabel.runtime.seeds import generator

NONE, IS_OTHER, IS_UNCLEAR = -1, -2, -3
"""In place of a class's number: no answer or guess, ``other``, and ``?``."""

TOKEN = re.compile(r"check-(\w+)-(\d+)")

_SHEET_SPARE = 1.25
WORTH = 3
"""The labels that an answer should add, where the user sets no number of questions."""

_CHANCE = 0.55
_LEAST_DOUBT, _LEAST_SPREAD = 0.003, 1.5
_LESSON = 80  # answers that are waited for before another ranking is considered
_GAIN = 0.1  # of the pool. Another ranking must promise this much more, since it starts with no evidence.
_LOWER_PRECISIONS = (0.99, 0.98, 0.97, 0.95, 0.93, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5)


@dataclass(frozen=True)
class Guesses:
    """What a run's model made of each of its images, before any question."""

    keys: np.ndarray
    labels: np.ndarray
    """``NONE`` for the labelled images and the unreadable ones."""
    scores: np.ndarray
    """Higher is surer. At minus infinity, a guess is never admitted."""
    confidence: np.ndarray
    features: np.ndarray
    """Of length one, to tell which images resemble those of no class."""
    added: np.ndarray
    """The labels that were added without questions, or ``NONE``."""
    hidden: np.ndarray
    """True labels, where the source has them. For diagnostics only."""
    sample: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The rows of a uniform sample of the pool that came with the labels."""
    audit_order: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The rows of the ``added`` labels, in the random order in which they are checked."""


@dataclass(frozen=True)
class Ranking:
    """One attempt: the images that had no answer when it began, surest first."""

    rows: np.ndarray
    labels: np.ndarray
    ladder: Ladder

    def verdicts(self, answers: np.ndarray) -> np.ndarray:
        return verdicts_of(self.labels, answers[self.rows])


@dataclass
class Check:
    name: str
    classes: list[str]
    precision: float
    guesses: Guesses
    answers: np.ndarray
    """Every label that a person made, the given ones too."""
    answered: np.ndarray
    """Which of those are answers about the pool."""
    promised: bool = False
    """Whether ``guesses.added`` came with a promise."""
    asked: int = 0
    """How many of those answers this run has taken."""
    attempts: int = 0
    """The promises that were tried for on this pool, in this run or before it."""
    rankings: list[Ranking] = field(default_factory=list)

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self.guesses.keys)}

    @property
    def token(self) -> str:
        """Marks the answers, so that a later run that is given them can find this check, or at least count its risk."""
        return f"check-{self.name}-{self.attempts}"

    @property
    def audits(self) -> bool:
        """Whether labels stand that were added without questions. Questions can then only refute their promise."""
        verdicts = self.audit_verdicts()
        size, wrong = len(verdicts), verdicts[verdicts != OPEN] == WRONG
        refuted = self.promised and shows_more_than(allowed_errors(size, self.precision), size, wrong, RISK)
        return size > 0 and not refuted

    def audit_verdicts(self) -> np.ndarray:
        return verdicts_of(self.guesses.added, self.answers)[self.guesses.audit_order]

    def best(self) -> tuple[Ranking | None, int]:
        """The ranking that the answers vouch for most of, and the size of that part."""
        reached = [(ranking, ranking.ladder.admitted(ranking.verdicts(self.answers))) for ranking in self.rankings]
        return max(reversed(reached), key=lambda pair: self._open(pair[0].rows[: pair[1]]), default=(None, 0))

    def labels(self) -> np.ndarray:
        """The model's labels that stand, with ``NONE`` for every other image."""
        labels = np.full(len(self.answers), NONE)
        ranking, size = self.best()
        if self.audits:
            labels = self.guesses.added
        elif ranking:
            labels[ranking.rows[:size]] = ranking.labels[:size]
        return np.where(self.answers == NONE, labels, NONE)

    @property
    def added(self) -> int:
        return int(np.count_nonzero(self.labels() != NONE))

    def record(self, rows: np.ndarray, answers: np.ndarray) -> None:
        """A later answer replaces an earlier one, but "cannot tell" replaces nothing."""
        self.asked += int(np.count_nonzero(~self.answered[rows]))
        counts = (answers != IS_UNCLEAR) | (self.answers[rows] == NONE)
        self.answers[rows[counts]], self.answered[rows[counts]] = answers[counts], True

    def questions(self, count: int, live: bool = False) -> np.ndarray:
        """The rows to ask about next, to be answered from the top down."""
        if self.audits or not self.rankings:
            return self.guesses.audit_order[self.answers[self.guesses.audit_order] == NONE][:count]
        ranking = self.rankings[-1]
        return ranking.rows[ranking.ladder.questions(ranking.verdicts(self.answers), count, live)]

    def outlook(self, budget: int | None = None) -> Outlook:
        """The labels that can be expected in all, and the further questions that are worth asking for them."""
        added = self.added
        if self.audits or not self.rankings:
            return Outlook(added, 0)
        hope = self._hope(self.rankings[-1], budget)
        if hope.questions and hope.size > added:
            return hope
        # Nothing is in sight. A model may be too modest, so it gets the few questions that would show that.
        rows = self.rankings[-1].rows
        least = 0 if added else min(max(2 * labels_needed(self.precision), 100), len(rows))
        trial = least - (len(rows) - self._open(rows))
        return Outlook(added, max(trial if budget is None else min(trial, budget), 0))

    def sheet_size(self, outlook: Outlook) -> int:
        """With some to spare, since a sheet cannot make up for an unlucky answer as a live check does."""
        return 10 * math.ceil(_SHEET_SPARE * outlook.questions / 10)

    def take_over(self, earlier: "Check") -> bool:
        """Go on with an earlier run's rankings and answers, if they are of this pool and this promise."""
        places = np.array([self.row_of.get(key, NONE) for key in earlier.guesses.keys])
        ranked = np.concatenate([np.empty(0, int), *(places[ranking.rows] for ranking in earlier.rankings)])
        if (earlier.classes, earlier.precision) != (self.classes, self.precision) or not len(ranked) or NONE in ranked:
            return False
        self.rankings = [replace(ranking, rows=places[ranking.rows]) for ranking in earlier.rankings]
        known = earlier.answered & (places != NONE) & (self.answers[places] == NONE)
        self.answers[places[known]], self.answered[places[known]] = earlier.answers[known], True
        return True

    def reconsider(self, budget: int | None = None, informed: bool = False) -> None:
        """Begin another attempt, if a ranking that knows the answers so far should earn much more than the last one.

        ``informed`` says that the guesses are newer than that ranking.
        """
        last = self.rankings[-1] if self.rankings else None
        if self.audits or (last and not informed and len(last.rows) - self._open(last.rows) < _LESSON):
            return
        if (new := self._ranking(self.precision)) is None:
            return
        if last:
            hopes = [self._hope(ranking, budget) for ranking in (new, last)]
            new_value, old_value = (hope.size - (WORTH - 1) * hope.questions * (budget is None) for hope in hopes)
            if new_value <= max(old_value, self.added) + _GAIN * len(new.rows) * (
                hopes[1].questions > 0 or self.added > 0
            ):
                return
        self.rankings.append(new)
        self.attempts += 1

    def within_reach(self) -> tuple[float, int] | None:
        """The highest round precision below the one asked for at which labels can be expected, and how many."""
        for precision in (lower for lower in _LOWER_PRECISIONS if lower < self.precision):
            if (ranking := self._ranking(precision)) and (size := self._hope(ranking, None).size):
                return precision, size
        return None

    def _open(self, rows: np.ndarray) -> int:
        return int(np.count_nonzero(self.answers[rows] == NONE))

    def _hope(self, ranking: Ranking, budget: int | None) -> Outlook:
        verdicts = ranking.verdicts(self.answers)
        if budget is None:
            size, questions = ranking.ladder.outlook(verdicts, worth=WORTH)
        else:  # the user has set these questions aside, so they are asked while there is a chance
            size, questions = ranking.ladder.outlook(verdicts, budget, caution=_CHANCE)
        return Outlook(max(self._open(ranking.rows[:size]) - questions, 0), questions)

    def _ranking(self, precision: float) -> Ranking | None:
        """Of the open guesses, with what the answers have taught. None if none of them could be admitted."""
        guesses, answers = self.guesses, self.answers
        other = chance_of_other(guesses.features, answers >= 0, answers == IS_OTHER, self.answered)
        belongs = 1 - other**1.5  # a few answers cannot show how safe the safest images are
        guessed = np.flatnonzero(guesses.labels != NONE)
        log_odds = special.logit((1 - guesses.confidence * belongs)[guessed].clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT))
        log_odds = _spread_out(log_odds)
        # Answers from before this model have no guess beside them unless they name no class, so alone they mislead.
        verdicts = np.where((answers[guessed] >= 0).any(), verdicts_of(guesses.labels, answers)[guessed], OPEN)
        doubts = fitted_doubts(log_odds, verdicts).clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT)
        scores = (guesses.scores * (belongs + 1e-9))[guessed]
        order = np.argsort(-scores, kind="stable")
        order = order[answers[guessed[order]] == NONE]
        if not (eligible := int(np.isfinite(scores[order]).sum())):
            return None
        rows, number = guessed[order], self.attempts + 1
        luck = luck_of(guesses.keys[rows], number)
        return Ranking(
            rows, guesses.labels[rows], Ladder.over(luck, doubts[order], eligible, precision, attempt_risk(number))
        )


def luck_of(keys: np.ndarray, attempt: int) -> np.ndarray:
    """An image's luck goes by its name, never by the run's seed, so starting afresh does not draw again."""
    return generator("questions", attempt, len(keys)).random(len(keys))[np.argsort(np.argsort(keys, kind="stable"))]


def _spread_out(log_odds: np.ndarray) -> np.ndarray:
    """A model that was calibrated on few labels is never very sure, although its surest guesses are seldom wrong."""
    return log_odds.mean() + (log_odds - log_odds.mean()) * max(1, _LEAST_SPREAD / (log_odds.std() + 0.1))


def verdicts_of(labels: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """``other`` and ``?`` count against a guess."""
    return np.where(answers == NONE, OPEN, np.where(answers == labels, RIGHT, WRONG))
