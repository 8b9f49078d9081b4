"""The way to ``--precision``: teach while an answer adds several labels, then climb the ladder that ``grow`` climbs."""

from dataclasses import replace

import numpy as np

from fewlabel.analysis.audit import GONE, evenly
from fewlabel.analysis.betting import allowed_errors, answers_to_show
from fewlabel.analysis.ladder import Ladder, attempt_risk
from fewlabel.annotation.check import NONE, WORTH, Check, Guesses, Ranking
from fewlabel.labelling import teaching
from fewlabel.labelling.situation import Attempt, Beliefs, Course, Situation, Standing
from fewlabel.labelling.views import Goal, Offer

_SHOWABLE = 0.55  # of the errors that are allowed: a few hundred answers show no more than that
_SAFE = 0.15  # of them, in the first rung
_FOR_TEACHING = 0.4  # of a limited number of questions, at most
_LEAST_LESSONS = 2 * teaching.FIRST_LESSONS
_CLIMB = 1.5  # the answers for all rungs, over those for the last


def standing(situation: Situation) -> Standing:
    """The model adds classes alone. Many easy images of no class would otherwise pay for errors in the classes."""
    best = Standing(np.full(len(situation.pool), NONE), met=bool(situation.pool.any() and not situation.open.any()))
    for attempt, ranking in _rankings(situation):
        size = ranking.ladder.admitted(ranking.verdicts(situation.answers))
        covered = situation.open[attempt.rows[:size]] & ~attempt.outdated[:size]
        if covered.sum() >= max(np.count_nonzero(best.labels != NONE), 1):
            labels = np.full(len(situation.pool), NONE)
            labels[attempt.rows[:size][covered]] = attempt.labels[:size][covered]
            best = Standing(labels, True, situation.goal.level, attempt)
    return best


def steer(situation: Situation, beliefs: Beliefs, shown: Standing) -> Course:
    if situation.complete and not situation.open.any():
        return Course("finished", expected=0)
    rows, rankings = np.flatnonzero(situation.open & beliefs.read), [ranking for _, ranking in _rankings(situation)]
    if not (beliefs.informed and len(rows)):
        return Course("teaching", teaching.lessons(situation, beliefs, rows))
    if not (rankings and situation.complete):
        doubts = np.where(beliefs.guesses[rows] >= 0, situation.doubts(beliefs, rows), 1)
        to_teach, to_check = _forecast(situation, doubts)
        if to_teach or not situation.complete:
            return Course("teaching", teaching.lessons(situation, beliefs, rows), to_teach + to_check)

    check = _check(situation, beliefs, rankings)
    covered = len(rankings) and np.isin(rows, rankings[-1].rows).all()
    check.reconsider(situation.budget, informed=not covered)
    if len(check.rankings) > len(rankings):
        new = check.rankings[-1]
        attempt = Attempt(
            check.attempts, new.rows, new.labels, _from_higher_up(new.ladder), np.zeros(len(new.rows), bool)
        )
        return Course("checking", attempt=attempt)
    outlook, offer = check.outlook(situation.budget), None
    if not outlook.size and (reach := check.within_reach()):
        offer = Offer(Goal("precision", reach[0]), _to_check(reach[1], reach[0], situation))
    questions = check.questions(min(outlook.questions, teaching.page_size(situation.taught)), live=True)
    return Course("checking" if len(questions) else "finished", questions, outlook.questions, offer)


def _rankings(situation: Situation) -> list[tuple[Attempt, Ranking]]:
    """Of the attempts at this precision or a higher one. One that has lost images keeps what it had shown."""
    found = []
    for attempt in situation.attempts:
        if isinstance(attempt.test, Ladder) and attempt.test.precision >= situation.goal.level:
            ladder = (attempt.closed(situation) if GONE in attempt.verdicts(situation) else attempt).test
            if isinstance(ladder, Ladder) and len(ladder.rungs):
                found.append((attempt, Ranking(attempt.rows, attempt.labels, ladder)))
    return found


def _check(situation: Situation, beliefs: Beliefs, rankings: list[Ranking]) -> Check:
    nothing = np.full(len(situation.pool), NONE)
    labels = np.where(situation.open, beliefs.guesses, NONE)
    confidence = 1 - situation.doubts(beliefs, np.arange(len(labels))) - 1e-3 * beliefs.doubts  # which breaks ties
    scores = np.where(labels >= 0, confidence, -np.inf)
    guesses = Guesses(situation.keys, labels, scores, confidence, np.zeros((len(labels), 0)), nothing, nothing)
    check = Check("", situation.classes, situation.goal.level, guesses, situation.answers, situation.answers != NONE)
    return replace(check, attempts=situation.tried, rankings=list(rankings))


def _from_higher_up(ladder: Ladder) -> Ladder:
    """Each rung costs answers, and doubts that lessons have tested show which can safely be left out."""
    safe = np.count_nonzero(
        ladder.doubts.cumsum() <= _SAFE * (1 - ladder.precision) * np.arange(1, len(ladder.doubts) + 1)
    )
    return replace(ladder, rungs=ladder.rungs[max(np.searchsorted(ladder.rungs, safe) - 1, 0) :])


def _may_teach(situation: Situation) -> int:
    if situation.budget is None:
        return int(situation.open.sum())
    asked = len(situation.lessons.rows)
    return max(int(_FOR_TEACHING * (situation.budget + asked)) - asked, 0)


def _forecast(situation: Situation, doubts: np.ndarray) -> tuple[int, int]:
    """The answers to teach with that add most labels, when each costs several, and then those to check with."""
    left, level = int(situation.open.sum()), situation.goal.level
    ranked = evenly(np.sort(doubts))
    rates = ranked.cumsum() / np.arange(1, len(ranked) + 1)
    least = min(max(_LEAST_LESSONS - len(situation.lessons.rows), 0), _may_teach(situation))
    more = np.arange(least, max(min(_may_teach(situation), left // WORTH), least) + 1, teaching.PAGE)
    gains = teaching.learning_gain(situation.taught, more)
    sizes = np.minimum(
        np.searchsorted(rates, _SHOWABLE * (1 - level) / gains) * left // max(len(rates), 1), left - more
    )
    best = int((sizes - WORTH * more).argmax())
    return int(more[best]), _to_check(int(sizes[best]), level, situation)


def _to_check(size: int, level: float, situation: Situation) -> int:
    risk, rate = attempt_risk(situation.tried + 1), _SHOWABLE * (1 - level)
    return int(min(_CLIMB * answers_to_show(allowed_errors(size, level), size, np.empty(0, bool), risk, rate), size))
