"""The check that carries a promise, on scores alone."""

import itertools

import numpy as np
import pytest
from scipy import stats

from fewlabel.analysis import betting
from fewlabel.analysis.ladder import OPEN, RIGHT, Ladder, attempt_risk
from fewlabel.analysis.pool_shares import Stratum, absorbed, pool_shares

POOLS = 1000


def ladder_for(rng, size, precision, attempt=1):
    """The model believes that every guess is good, so nothing but the answers holds the check back."""
    doubts = np.linspace(0.1, 0.7, size) * (1 - precision)
    rungs = np.linspace(0.25 * size, size, 8).astype(int)
    return Ladder(rng.random(size), doubts, rungs, precision, attempt_risk(attempt))


def evenly(size, share):
    """Exactly this share is wrong in every first part, as nearly as can be."""
    return np.diff(np.ceil(np.arange(size + 1) * share)) > 0


def pool(kind, rng, size, precision):
    """Which guesses are wrong, surest first."""
    allowed, place = 1 - precision, np.linspace(0, 1, size)
    if kind == "just under":
        return evenly(size, allowed + 1 / size)
    if kind == "just over":  # whose open guesses fall short once enough right ones have been answered
        return evenly(size, allowed - 4 / size)
    if kind == "good at the top":
        return np.r_[np.zeros(size // 4, bool), np.ones(int(allowed * size / 4), bool), evenly(size, allowed + 0.003)][
            :size
        ]
    if kind == "a tenth of no class":
        return (rng.random(size) < 0.1 * (0.2 + 1.6 * place)) | (rng.random(size) < allowed * place)
    return np.repeat(rng.random(size // 20) < 2.2 * allowed * place[::20], 20)  # bursts of near copies


def falls_short(ladder, verdicts, wrong):
    size = ladder.admitted(verdicts)
    added = wrong[:size][verdicts[:size] == OPEN]
    return added.sum() > (1 - ladder.precision) * len(added) + 1e-9, len(added)


def test_at_most_one_pool_in_twenty_falls_short_however_a_person_stops_or_tries_again():
    """The person sees the truth, stops as soon as the promise is false, and else tries twice more."""
    rng = np.random.default_rng(0)
    kinds = "just under", "just over", "good at the top", "a tenth of no class", "bursts"
    short, admitted = dict.fromkeys(kinds, 0), 0
    for kind, _ in itertools.product(kinds, range(POOLS // len(kinds))):
        size, precision = int(rng.choice([400, 1200, 4000])), rng.choice([0.9, 0.95])
        wrong, is_short, most = pool(kind, rng, size, precision), False, 0
        for attempt in 1, 2, 3:
            ladder, verdicts = ladder_for(rng, size, precision, attempt), np.full(size, OPEN)
            for _ in range(30 if attempt == 1 else 8):
                reached = ladder.admitted(verdicts)
                drawn = ladder.drawn(0, int(ladder.rungs[min(np.searchsorted(ladder.rungs, reached, "right"), 7)]))
                places = drawn[verdicts[drawn] == OPEN][: 10 if attempt == 1 else 35]
                verdicts[places] = ~wrong[places]
                now, count = falls_short(ladder, verdicts, wrong)
                is_short, most = is_short or now, max(most, count)
        short[kind] += is_short
        admitted += most > 0
    assert sum(short.values()) <= stats.binom.ppf(0.95, POOLS, 0.05)
    assert max(short.values()) <= stats.binom.ppf(0.99, POOLS // len(kinds), 0.05)
    assert admitted > POOLS / 3  # it is not safe merely by adding nothing


def test_the_bet_is_fair_after_every_single_answer():
    """By counting all orders of 4 wrong guesses among 16, with a look after each answer."""
    orders = [np.isin(np.arange(16), places) for places in itertools.combinations(range(16), 4)]
    assert 0.02 < np.mean([betting.shows_at_most(3, 16, order[:12], 0.2) for order in orders]) <= 0.2
    assert 0.02 < np.mean([betting.shows_more_than(4, 16, order, 0.2) for order in orders]) <= 0.2


def test_all_attempts_together_take_five_per_cent():
    assert 0.0499 < sum(map(attempt_risk, range(1, 1000))) <= 0.05


@pytest.mark.parametrize("live", [True, False])
def test_questions_go_to_what_would_be_admitted_and_earn_most_of_it(live):
    rng, place = np.random.default_rng(0), np.linspace(0, 1, 20_000)
    doubts = 0.002 + 0.7 * place**5
    right, shares = rng.random(20_000) > doubts, []
    for _ in range(5):
        ladder, verdicts = Ladder.over(rng.random(20_000), doubts, 20_000, 0.95, 0.04), np.full(20_000, OPEN)
        for _ in range(10 if live else 1):
            places = ladder.questions(verdicts, 30 if live else 300, live)
            verdicts[places] = right[places]
        assert (verdicts != OPEN).sum() == 300
        assert (verdicts[17_000:] != OPEN).sum() < 12
        shares.append(ladder.admitted(verdicts) / 20_000)
    assert 0.45 < np.median(shares) < 0.84  # all that there is to be had


def test_answers_that_were_not_drawn_vouch_for_nothing_but_can_refute():
    ladder, verdicts = ladder_for(np.random.default_rng(0), 2000, 0.9), np.full(2000, OPEN)
    verdicts[np.argsort(ladder.luck)[1000:1400]] = 1
    assert ladder.admitted(verdicts) == 0
    verdicts[np.argsort(ladder.luck)[:600]] = 1
    assert ladder.admitted(verdicts) == 2000
    verdicts[np.argsort(ladder.luck)[600:1000]] = 0
    assert ladder.admitted(verdicts) == 0


def test_the_intervals_hold_the_shares_that_counting_guesses_misses():
    rng, held = np.random.default_rng(0), []
    truth = rng.choice(3, 5000, p=[0.6, 0.3, 0.1])
    guesses = np.where((truth == 2) & (rng.random(5000) < np.linspace(0.4, 0.9, 5000)), 0, truth)
    for _ in range(100):
        samples = rng.choice(2500, 200, replace=False), 2500 + rng.choice(2500, 30, replace=False)
        parts = zip(np.split(guesses, 2), samples, strict=True)
        _, intervals = pool_shares([Stratum(part, guesses[rows], truth[rows]) for part, rows in parts], 3)
        held.append((intervals[:, 0] <= np.bincount(truth) / 5000) & (np.bincount(truth) / 5000 <= intervals[:, 1]))
    assert np.mean(held, axis=0).min() >= 0.93
    assert np.ptp(intervals, axis=1).max() < 0.3
    assert [found[:2] for found in absorbed([Stratum(guesses, guesses[::9], truth[::9])], 3)] == [(2, 0)]


@pytest.mark.parametrize("seed", range(6))
def test_questions_do_not_stay_on_a_small_first_rung(seed):
    """Each answer there leaves fewer open guesses, which may hold fewer errors, so it would be asked to its end."""
    ladder = Ladder(np.random.default_rng(seed).random(400), np.full(400, 0.004), np.arange(200, 401, 10), 0.95, 0.04)
    verdicts = np.full(400, OPEN)
    for _ in range(10):
        verdicts[ladder.questions(verdicts, 20, live=True)] = RIGHT
    assert np.count_nonzero(verdicts[: ladder.admitted(verdicts)] == OPEN) >= 150
