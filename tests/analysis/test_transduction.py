"""The solved head, on made-up features in which classes are clusters and names are noisy hints."""

import numpy as np
import pytest

from fewlabel.analysis.transduction import _Gaussians, solve

CLASSES, WIDTH, SCORED = 6, 48, 3000


def world(seed, shares=None):
    rng = np.random.default_rng(seed)
    means, labels = rng.normal(0, 0.55, (CLASSES, WIDTH)), rng.choice(CLASSES, SCORED + 900, p=shares)
    features = (means[labels] + rng.normal(size=(len(labels), WIDTH))).astype(np.float32)
    features = (features - features.mean(0)) / features.std(0)
    named = features @ (0.2 * (means + rng.normal(0, 0.55, means.shape)).T).astype(np.float32)
    return features, labels, named - named.mean(1, keepdims=True)


def solved(seed, each, names=lambda named: named, shares=None, pool=True):
    """The head, and its accuracy on images that it has not seen."""
    features, labels, named = world(seed, shares)
    named, truth = names(named), labels[SCORED:]
    given = np.concatenate([np.flatnonzero(truth == label)[:each] for label in range(CLASSES)])
    rows = np.arange(len(truth)) if pool else given
    head = solve(features[SCORED:][rows], np.where(np.isin(rows, given), truth[rows], -1), named[SCORED:][rows])
    logits = head.logits(features[:SCORED], named[:SCORED]) + np.log(head.shares)
    return head, np.mean(logits.argmax(1) == labels[:SCORED])


def accuracy(*arguments, **keywords):
    return np.mean([solved(seed, *arguments, **keywords)[1] for seed in range(4)])


def test_the_pools_clusters_mend_the_names():
    by_names = np.mean([np.mean(named.argmax(1) == labels) for _, labels, named in map(world, range(4))])
    assert by_names < 0.9
    assert accuracy(0) > 0.95


def test_the_pool_helps_labels_that_have_no_names():
    assert accuracy(2, np.zeros_like) > accuracy(2, np.zeros_like, pool=False) + 0.05


def test_more_labels_never_do_worse():
    scores = [accuracy(each) for each in (0, 1, 2, 5, 25)]
    assert (np.diff(scores) > -0.005).all()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda named: np.roll(named, 1, axis=1),
        lambda named: named[:, [1, 0, 2, 3, 4, 5]],
        lambda named: np.random.default_rng(0).normal(size=named.shape).astype(np.float32),
    ],
    ids=["all moved", "two swapped", "meaningless"],
)
def test_bad_names_cost_under_a_point(spoil):
    assert accuracy(5, spoil) > accuracy(5, np.zeros_like) - 0.01


def test_the_pools_shares_are_found():
    shares = np.array([0.4, 0.25, 0.15, 0.1, 0.06, 0.04])
    assert solved(0, 10, shares=shares)[0].shares == pytest.approx(shares, abs=0.06)


def test_a_class_that_fills_the_pool_keeps_its_images_without_any_label():
    shares = [0.75, 0.05, 0.05, 0.05, 0.05, 0.05]
    centred = np.mean([np.mean(named.argmax(1) == labels) for _, labels, named in (world(n, shares) for n in range(4))])
    assert accuracy(0, shares=shares) > centred + 0.2


def test_labels_that_were_asked_for_being_hard_do_not_discredit_the_names():
    features, labels, named = world(0)
    missed = named.argmax(1) != labels
    asked = missed & (np.cumsum(missed) <= 60)
    marked, unmarked = (solve(features, np.where(asked, labels, -1), named, hardest=mask) for mask in (asked, False))
    assert np.count_nonzero(marked.names) == np.count_nonzero(marked.names.diagonal()) == CLASSES
    assert np.count_nonzero(unmarked.names.diagonal()) < CLASSES


def test_an_image_does_not_count_towards_its_own_label():
    """Random labels on noise can be learnt by heart, but not predicted."""
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(200, 150)).astype(np.float32), rng.integers(0, 2, 200)
    gaussians = _Gaussians(features, np.zeros(200, bool), np.eye(150, dtype=np.float32))
    held_out, weights, bias = gaussians.fit(np.eye(2, dtype=np.float32)[labels])
    assert np.mean((features @ weights + bias).argmax(1) == labels) > 0.8
    assert np.mean(held_out.argmax(1) == labels) < 0.6


def test_images_that_are_all_alike_give_finite_logits():
    head = solve(np.zeros((4, 3), np.float32), np.array([0, 1, -1, -1]), np.zeros((4, 2), np.float32))
    assert np.isfinite(np.r_[head.weights.ravel(), head.bias, np.log(head.shares)]).all()


def test_a_second_backbone_mends_the_mistakes_that_the_first_shares_with_its_names():
    rng = np.random.default_rng(0)
    labels = rng.choice(CLASSES, 1500)
    mistaken = np.where(rng.random(len(labels)) < 0.25, rng.choice(CLASSES, len(labels)), labels)
    means = rng.normal(0, 0.8, (2, CLASSES, WIDTH))
    features = np.hstack([means[0, mistaken], means[1, labels]]) + rng.normal(size=(len(labels), 2 * WIDTH))
    features = ((features - features.mean(0)) / features.std(0)).astype(np.float32)
    named = features[:, :WIDTH] @ (0.05 * means[0].T).astype(np.float32)

    def right(echoing):
        head = solve(features, np.full(len(labels), -1), named, echoing=echoing)
        return np.mean(head.logits(features, named).argmax(1) == labels)

    assert right(WIDTH) > right(0) + 0.02
