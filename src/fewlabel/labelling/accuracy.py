"""The way to ``--accuracy``: teach while that is quicker than checking, then freeze the guesses and audit them."""

import math

import numpy as np

from fewlabel.analysis.audit import Audit, draw_weights, evenly
from fewlabel.analysis.betting import allowed_errors, weighted_answers_to_show
from fewlabel.analysis.ladder import OPEN, attempt_risk
from fewlabel.annotation.check import IS_UNCLEAR, NONE, luck_of
from fewlabel.labelling import teaching
from fewlabel.labelling.situation import Attempt, Beliefs, Course, Situation, Standing
from fewlabel.labelling.views import Goal, Offer

_CAUTION = 1.1  # times the errors that are expected: a check that began too early costs more than a page too many
_RESTART = 0.5  # of its own check: what another attempt must be expected to save
_MOST, _WITHIN_REACH = 0.5, 0.3  # of the images, by hand
_LOWER = (0.99, 0.98, 0.97, 0.95, 0.93, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65, 0.6, 0.5)


def standing(situation: Situation) -> Standing:
    """An image that nobody could tell keeps its guess, and counts as wrong."""
    unclear = situation.pool & (situation.answers == IS_UNCLEAR)
    size, nothing = int(situation.pool.sum()), np.full(len(unclear), NONE)
    best = Standing(nothing)
    if size and not situation.open.any():
        met = unclear.sum() <= allowed_errors(size, situation.goal.level)
        return Standing(nothing, bool(met), 1 - int(unclear.sum()) / size)
    for attempt, audit in _audits(situation):
        verdicts = attempt.verdicts(situation)
        uncovered = int(situation.open.sum() - (verdicts == OPEN).sum())
        if (errors := audit.most_errors(verdicts)) >= (verdicts == OPEN).sum() > _allowed(situation, uncovered):
            continue
        labels, shown = nothing.copy(), errors <= _allowed(situation, uncovered)
        if shown:
            labels[attempt.rows[verdicts == OPEN]] = attempt.labels[verdicts == OPEN]
        bound = 1 - (errors + int(unclear.sum())) / max(size - uncovered, 1)
        found = Standing(labels, shown and not uncovered, bound, attempt, uncovered)
        best = max(best, found, key=lambda one: (np.count_nonzero(one.labels != NONE), one.bound or 0))
    return best


def steer(situation: Situation, beliefs: Beliefs, shown: Standing) -> Course:
    if shown.met or (situation.complete and not situation.open.any()):
        return Course("finished", expected=0, offer=None if shown.met else _shown_instead(shown))
    rows = np.flatnonzero(situation.open & beliefs.read)
    doubts = situation.doubts(beliefs, rows)
    left, allowed = int(situation.open.sum()), _allowed(situation)
    can_tell, tested = beliefs.informed and len(rows) > 0, len(situation.lessons.rows) >= teaching.FIRST_LESSONS
    to_teach, to_check = forecast(situation, doubts, allowed) if can_tell else (max(left - max(allowed, 0), 0), 0)
    expected = to_teach + to_check

    going_on = _going_on(situation, beliefs, shown) if situation.complete else None
    if going_on and (going_on.expected or 0) <= expected + max(_RESTART * to_check, teaching.PAGE):
        return going_on
    may_begin = situation.complete and beliefs.informed and len(rows) == left
    if may_begin and (left <= allowed or (tested and to_check and to_teach < teaching.PAGE / 2)):
        number = situation.tried + 1
        audit = Audit(
            luck_of(situation.keys[rows], number), doubts, draw_weights(doubts, allowed / left), attempt_risk(number)
        )
        attempt = Attempt(number, rows, beliefs.guesses[rows], audit, np.zeros(left, bool))
        return Course("checking", attempt=attempt)
    questions = teaching.lessons(situation, beliefs, rows)[: max(left - allowed, 1) if beliefs.informed else left]
    if not can_tell:
        return Course("teaching", questions, expected if left <= teaching.FIRST_LESSONS else None)
    return Course("teaching", questions, expected, _offer(situation, doubts, expected) if tested else None)


def forecast(situation: Situation, doubts: np.ndarray, allowed: int) -> tuple[int, int]:
    """The answers to teach with and to check with that make the least sum. ``doubts`` stand for all open images."""
    left, risk = int(situation.open.sum()), attempt_risk(situation.tried + 1)
    best = max(left - max(allowed, 0), 0), 0
    ranked = np.sort(doubts)[::-1]
    for more in np.unique(np.r_[0, np.geomspace(teaching.PAGE, max(left, teaching.PAGE), 40).astype(int)]).tolist():
        if more >= sum(best) or allowed < 0:
            break
        rest = evenly(ranked[len(ranked) * more // left :]) * teaching.learning_gain(situation.taught, more)
        weights = draw_weights(rest, allowed / (left - more))
        draws = weighted_answers_to_show(allowed + 1, left - more, np.minimum(_CAUTION * rest, 1), weights, risk)
        if more + draws < sum(best):
            best = more, int(draws)
    return best


def _audits(situation: Situation) -> list[tuple[Attempt, Audit]]:
    return [(attempt, attempt.test) for attempt in situation.attempts if isinstance(attempt.test, Audit)]


def _allowed(situation: Situation, uncovered: int = 0, level: float | None = None) -> int:
    """The errors that the model's labels may hold."""
    unclear = np.count_nonzero(situation.pool & (situation.answers == IS_UNCLEAR))
    return allowed_errors(int(situation.pool.sum()) - uncovered, level or situation.goal.level) - int(unclear)


def _going_on(situation: Situation, beliefs: Beliefs, shown: Standing) -> Course | None:
    """The quicker of finishing the last check, and of adding by hand to one that has passed."""
    audits, stands = _audits(situation), bool((shown.labels != NONE).any())
    ways = [
        _finishing(situation, beliefs, attempt, audit)
        for attempt, audit in audits
        if (stands and attempt is shown.attempt) or (attempt is audits[-1][0] and audit.closed_at < 0)
    ]
    return min(ways, key=lambda course: course.expected or 0, default=None)


def _finishing(situation: Situation, beliefs: Beliefs, attempt: Attempt, audit: Audit) -> Course:
    """This check, and then by hand the images that came after it."""
    verdicts, uncovered = attempt.verdicts(situation), situation.open.copy()
    uncovered[attempt.rows[verdicts == OPEN]] = False
    rest = np.flatnonzero(uncovered)
    if audit.shows(verdicts, allowed := _allowed(situation, len(rest))):
        return Course("teaching", teaching.lessons(situation, beliefs, rest), len(rest))
    doubts = situation.doubts(beliefs, attempt.rows, attempt.labels)
    questions = attempt.rows[audit.next_questions(verdicts, allowed, doubts)]
    return Course("checking", questions, len(questions) + len(rest))


def _offer(situation: Situation, doubts: np.ndarray, expected: int) -> Offer | None:
    size = int(situation.pool.sum())
    asked = size - int(situation.open.sum())
    if expected < 4 * teaching.PAGE or asked + expected <= _MOST * size:
        return None
    for level in (level for level in _LOWER if level < situation.goal.level):
        answers = sum(forecast(situation, doubts, _allowed(situation, level=level)))
        if answers <= min(_WITHIN_REACH * size, expected / 2):
            return Offer(Goal("accuracy", level), answers)
    return None


def _shown_instead(shown: Standing) -> Offer | None:
    level = math.floor(100 * (shown.bound or 0) + 1e-9) / 100
    return Offer(Goal("accuracy", level), 0) if level else None
