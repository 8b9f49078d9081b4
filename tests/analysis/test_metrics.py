import json

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from fewlabel.analysis.intervals import CROSS_VALIDATED, exact_interval, lower_bound
from fewlabel.analysis.metrics import paired_difference, scores
from fewlabel.analysis.verdict import verdict


def certain(predicted, classes=2):
    return np.eye(classes)[np.asarray(predicted, int)]


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities, labels, weights = rng.dirichlet(np.ones(4), 300), rng.integers(4, size=300), rng.random(300)
    predicted = probabilities.argmax(1)
    got = json.loads(json.dumps(scores(probabilities, labels, weights=weights)))
    assert got["accuracy"] == pytest.approx(reference.accuracy_score(labels, predicted, sample_weight=weights))
    assert got["balanced_accuracy"] == pytest.approx(
        reference.balanced_accuracy_score(labels, predicted, sample_weight=weights)
    )
    assert got["recall"] == pytest.approx(
        reference.recall_score(labels, predicted, average=None, sample_weight=weights)
    )
    assert got["confusion"] == reference.confusion_matrix(labels, predicted).tolist()


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    got = scores(np.tile([0.9, 0.1, 0.0], (10, 1)), [0] * 6 + [1] * 4)
    assert got["ece"] == pytest.approx(0.3)
    assert got["recall"] == [1, 0, None]
    assert got["majority_rate"] == 0.6


@pytest.mark.parametrize("right", [0, 70, 100])
def test_intervals_match_scipy(right):
    test = stats.binomtest(right, 100)
    got = scores(certain(np.arange(100) < right), np.ones(100))
    assert got["interval"] == pytest.approx(test.proportion_ci(method="wilson"), abs=1e-3)
    assert exact_interval(right, 100) == pytest.approx(test.proportion_ci(), abs=1e-9)


def test_99_percent_takes_299_images_without_an_error():
    assert lower_bound(298, 298) < 0.99 < lower_bound(299, 299)


def test_copies_do_not_narrow_the_interval():
    right = np.arange(40) < 30
    once = scores(certain(right), np.ones(40))
    copied = scores(certain(right.repeat(10)), np.ones(400), groups=np.arange(40).repeat(10))
    assert copied["interval"] == pytest.approx(once["interval"])


def test_intervals_cover_the_truth_with_groups_and_weights():
    rng = np.random.default_rng(1)
    groups, covered, paired = np.arange(40).repeat(5), [], []
    for _ in range(400):
        ease, weights = rng.beta(1.4, 0.6, 40)[groups], rng.uniform(0.2, 2, 200)
        a, b = rng.random(200) < ease, rng.random(200) < ease * 0.8
        low, high = scores(certain(a), np.ones(200), groups, weights)["interval"]
        covered.append(low <= 0.7 <= high)
        low, high = paired_difference(a, b, groups, weights)["interval"]
        paired.append(low <= 0.14 <= high)
    assert 0.92 <= np.mean(covered) <= 0.99
    assert 0.92 <= np.mean(paired) <= 0.99


@pytest.mark.parametrize(
    ("wins", "losses", "ties", "words"),
    [(60, 10, 200, "images helped:"), (10, 60, 200, "hurt"), (5, 5, 5000, "did not help"), (0, 0, 20, "noise")],
)
def test_verdict_on_the_pool(wins, losses, ties, words):
    a, b = np.repeat([1, 0, 1], [wins, losses, ties]), np.repeat([0, 1, 1], [wins, losses, ties])
    assert words in verdict(None, [], paired_difference(a, b))[0]


def test_verdict_on_the_model():
    names, labels = ["cat", "dog"], np.arange(200) % 2
    assert verdict(scores(certain(labels), labels), names) == []
    assert "'dog' for 100%" in verdict(scores(certain(np.ones(200)), labels), names)[0]
    assert "from chance" in verdict(scores(certain(np.arange(200) // 100), labels), names)[0]
    lopsided = np.arange(400) < 20
    assert verdict(scores(certain(lopsided), lopsided), names) == []
    assert "commonest class" in verdict(scores(certain(np.arange(400) < 80), lopsided), names)[0]


def test_there_is_no_balanced_figure_while_a_class_is_unscored():
    labels = np.arange(200) % 2
    got = scores(certain(labels, 3), labels)
    assert got["balanced_accuracy"] is None
    assert got["balanced_interval"] is None
    (sentence,) = verdict(got, ["cat", "dog", "eel"])
    assert "No image of 'eel' was scored" in sentence
    guessing = scores(certain(np.arange(200) // 100, 3), labels)
    assert "not surely above" in verdict(guessing, ["cat", "dog", "eel"])[0]


def test_a_cross_validated_interval_holds_the_final_models_accuracy():
    rng, labels, fold = np.random.default_rng(0), np.arange(60) % 2, np.arange(60) % 5
    signs, centre, covered = 2.0 * labels - 1, np.full(100, 0.1), []
    for _ in range(1000):
        points = signs[:, None] * centre + rng.normal(size=(60, 100))
        slopes = np.array([signs[fold != number] @ points[fold != number] for number in range(5)])
        guesses, final = certain((slopes[fold] * points).sum(1) > 0), signs @ points
        truth = stats.norm.cdf(final @ centre / np.linalg.norm(final))
        intervals = [scores(guesses, labels, inflation=factor)["interval"] for factor in (1, CROSS_VALIDATED)]
        covered.append([low <= truth <= high for low, high in intervals])
    plain, widened = np.mean(covered, axis=0)
    assert plain < 0.93 < widened < 0.99
