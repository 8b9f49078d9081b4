import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fewlabel.analysis import confidence
from fewlabel.analysis.intervals import lower_bound
from fewlabel.analysis.precision import Evidence, certify, labels_needed


def plain(scores, right):
    return Evidence(np.asarray(scores, float), np.asarray(right, bool), np.ones(len(right)), np.arange(len(right)))


def test_with_equal_weights_the_test_is_the_exact_one():
    evidence = plain(np.ones(200), np.arange(200) >= 6)
    assert evidence.counts(0) == pytest.approx((194, 7))
    assert evidence.risk(0, 500, 0.95) == pytest.approx(stats.betabinom.sf(25, 500, 7, 194))
    assert evidence.bound(0, 1_000_000) == pytest.approx(lower_bound(194, 200), abs=1e-4)
    assert evidence.bound(0, 100) < evidence.bound(0, 1_000_000)


@pytest.mark.parametrize("precision", [0.9, 0.95, 0.99])
def test_too_few_labels_admit_nothing_even_when_all_are_right(precision):
    needed, pool = labels_needed(precision), np.ones(100_000)
    assert certify(plain(np.ones(needed - 1), np.ones(needed - 1)), pool, precision) == np.inf
    assert certify(plain(np.ones(needed + 1), np.ones(needed + 1)), pool, precision) == 1


def test_copies_are_no_further_evidence():
    copies = Evidence(np.ones(400), np.ones(400, bool), np.ones(400), np.arange(400) % 10)
    assert certify(copies, np.ones(5000), 0.9) == np.inf


def test_barred_images_are_never_admitted():
    assert certify(plain(np.full(500, -np.inf), np.ones(500)), np.full(500, -np.inf), 0.9) == np.inf


def test_one_early_error_does_not_end_the_search():
    scores = np.linspace(1, 0, 2000)
    assert certify(plain(scores, np.arange(2000) != 3), scores, 0.95) == 0


@pytest.mark.parametrize("pool_size", [600, 5000])
def test_the_promise_holds_when_the_pool_is_richer_in_the_hard_class(pool_size):
    rng = np.random.default_rng(0)

    def draw(hard):
        scores = rng.random(len(hard))
        return scores, rng.random(len(hard)) > (1 - scores) * np.where(hard, 0.5, 0.05)

    short, unweighted_short, shares = 0, 0, []
    for _ in range(120):
        hard = np.arange(1000) < 500
        scores, right = draw(hard)
        pool_scores, pool_right = draw(rng.random(pool_size) < 0.9)
        evidence = Evidence(scores, right, np.where(hard, 1.8, 0.2), np.arange(1000))
        admitted = pool_scores >= certify(evidence, pool_scores, 0.9)
        short += pool_right[admitted].sum() < 0.9 * admitted.sum()
        shares.append(admitted.mean())
        admitted = pool_scores >= certify(plain(scores, right), pool_scores, 0.9)
        unweighted_short += pool_right[admitted].sum() < 0.9 * admitted.sum()
    assert short <= 9
    if pool_size > 600:  # in a small pool, the margin for its own luck hides the bias
        assert unweighted_short > 30
        assert np.median(shares) > 0.15


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1), st.sampled_from([0.5, 0.8, 0.99]))
def test_the_learned_threshold_is_the_lowest_that_is_precise_enough(pairs, precision):
    scores, right = np.array(pairs).T
    precise = [score for score in scores if right[scores >= score].mean() >= precision]
    assert confidence.learn_threshold(scores.astype(float), right, precision) == min(precise, default=np.inf)


def test_the_papers_measures_by_hand():
    views = np.array([[[0.9, 0.1, 0.0]], [[0.1, 0.1, 0.8]], [[0.1, 0.7, 0.2]]])
    assert confidence.surest_view(views).tolist() == [[0.9, 0.1, 0.0]]
    disagreeing = np.array([[[0.7, 0.3, 0.0]], [[0.0, 0.6, 0.4]]])
    assert confidence.surest_view(disagreeing).tolist() == [[0.0, 0.6, 0.4]]  # 0.6 - 0.15 beats 0.7 - 0.35

    means = confidence.prototypes(np.array([[1.0, 0.0], [0.8, 0.2]]), np.array([0, 0]))
    assert means == pytest.approx(np.array([[0.9, 0.1], [0, 1]]))
    row = np.array([[0.6, 0.4]])
    assert confidence.measures(row, means)[0] == pytest.approx([0.6, 0.2, 0.7])
    assert confidence.measures(row, means, reciprocal=True)[0, 2] == pytest.approx(1 / np.hypot(0.3, 0.3))


def test_weights_go_to_the_measure_that_separates():
    right = np.arange(10) < 5
    measured = np.stack([right, ~right, ~right], axis=1).astype(float)
    assert confidence.learn_weights(measured, right, 0.9).tolist() == [1, 0, 0]
    assert confidence.learn_weights(measured, np.zeros(10, bool), 0.9) == pytest.approx([1 / 3] * 3)
