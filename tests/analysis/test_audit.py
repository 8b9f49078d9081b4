"""The check behind a promise of accuracy."""

import itertools

import numpy as np
import pytest

from fewlabel.analysis.audit import GONE, Audit, draw_weights
from fewlabel.analysis.betting import weighted_winnings
from fewlabel.analysis.ladder import OPEN, RIGHT, WRONG

SIZE, ALLOWED = 1000, 50
DOUBTS = np.geomspace(0.002, 0.4, SIZE)


def audit_of(rng, risk):
    return Audit(rng.random(SIZE), DOUBTS, draw_weights(DOUBTS, ALLOWED / SIZE), risk)


@pytest.mark.parametrize("wrong", [(1, 1, 0, 0, 0), (0, 0, 0, 1, 1), (1, 0, 0, 0, 1)])
def test_every_bet_is_exactly_fair_wherever_the_errors_lie(wrong):
    weights, wrong, mean = np.array([1, 1, 2, 3.5, 6]), np.array(wrong, bool), 0
    for order in map(list, itertools.permutations(range(5), 3)):
        undrawn = weights.sum() - weights[order].cumsum() + weights[order]
        mean += np.prod(weights[order] / undrawn) * np.exp(
            weighted_winnings(2, wrong[order], weights[order], undrawn).sum(1)
        )
    assert mean == pytest.approx(1)


def test_the_order_is_that_of_draws_by_weight():
    rng, weights = np.random.default_rng(0), np.array([1.0, 2, 5])
    firsts = [Audit(rng.random(3), weights, weights, 0.05).order[0] for _ in range(4000)]
    assert np.bincount(firsts) / 4000 == pytest.approx(weights / 8, abs=0.025)


@pytest.mark.parametrize("hidden", [slice(0, 200), slice(None), slice(800, None)], ids=["sure", "anywhere", "doubtful"])
def test_a_false_promise_is_as_rare_as_the_risk_for_one_who_keeps_looking_and_mending(hidden):
    rng, risk, false = np.random.default_rng(1), 0.2, 0
    for _ in range(150):
        audit, truth, verdicts = audit_of(rng, risk), np.full(SIZE, RIGHT), np.full(SIZE, OPEN)
        truth[rng.choice(np.arange(SIZE)[hidden], ALLOWED + 12, replace=False)] = WRONG
        for look in range(1, 60):
            asked = np.r_[audit.order[: 4 * look], SIZE - look]
            verdicts[asked] = truth[asked]
            if np.count_nonzero(truth[verdicts == OPEN] == WRONG) <= ALLOWED:
                break
            if audit.shows(verdicts, ALLOWED):
                false += 1
                break
    assert false <= risk * 150


def test_the_questions_lead_to_a_promise_and_mend_first_where_they_must():
    rng, asked = np.random.default_rng(2), []
    for scale in 0.2, 1.2:
        audit, verdicts = audit_of(rng, 0.04), np.full(SIZE, OPEN)
        truth = np.where(rng.random(SIZE) < scale * DOUBTS, WRONG, RIGHT)
        while not audit.shows(verdicts, ALLOWED):
            places = audit.next_questions(verdicts, ALLOWED, scale * DOUBTS)[:24]
            verdicts[places] = truth[places]
        assert np.count_nonzero(truth[verdicts == OPEN] == WRONG) <= audit.most_errors(verdicts) <= ALLOWED
        asked.append(np.count_nonzero(verdicts != OPEN))
    assert asked[0] < 200 < asked[1] < 500


def test_answers_out_of_turn_and_deleted_images_are_no_evidence():
    audit, verdicts = audit_of(np.random.default_rng(3), 0.04), np.full(SIZE, OPEN)
    verdicts[audit.order[1:500]] = RIGHT
    assert audit.most_errors(verdicts) == 501
    verdicts[audit.order[0]] = RIGHT
    shown = audit.most_errors(verdicts)
    verdicts[audit.order[-100:]] = GONE
    assert audit.most_errors(verdicts) == shown < ALLOWED
