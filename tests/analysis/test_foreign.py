import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fewlabel.analysis.coverage_sampling import need, pick_covering
from fewlabel.analysis.foreign import _auc, foreign, oddness, source_test, unit_features

CENTRES = np.random.default_rng(0).normal(size=(12, 32)) * 1.5


def blobs(kinds, seed=1):
    return CENTRES[kinds] + np.random.default_rng(seed).normal(size=(len(kinds), 32))


def test_a_foreign_kind_is_found_although_one_labelled_image_is_of_it():
    kinds = np.concatenate([np.arange(299) % 3, [5], np.arange(900) % 3, np.full(200, 5)])
    labelled = np.arange(len(kinds)) < 300
    measured = oddness(unit_features(blobs(kinds)), labelled, np.arange(len(kinds)), np.random.default_rng(0))
    barred = foreign(measured, labelled)
    assert barred[-200:].mean() > 0.95
    assert barred[300:-200].mean() < 0.05


def test_a_lone_stray_is_found():
    kinds = np.append(np.arange(600) % 3, 7)
    labelled = np.arange(601) < 200
    measured = oddness(unit_features(blobs(kinds)), labelled, np.arange(601), np.random.default_rng(0))
    assert foreign(measured, labelled)[-1]


def test_other_class_shares_are_no_other_source_but_a_shift_is():
    kinds = np.concatenate([np.arange(400) % 2, np.arange(1000) < 100]).astype(int)
    features, labelled, groups = blobs(kinds), np.arange(1400) < 400, np.arange(1400)
    weights = np.where(labelled, np.array([1.8, 0.2])[kinds], 1)
    assert not source_test(unit_features(features), labelled, groups, weights).differs
    features[~labelled] += 0.3
    assert source_test(unit_features(features), labelled, groups, weights).differs


def test_picks_cover_each_kind_that_has_no_label_once():
    kinds = np.arange(600) % 12
    features = unit_features(blobs(kinds))
    picked = pick_covering(features, features[kinds < 4][:40], np.ones(600), 8)
    assert sorted(kinds[picked]) == list(range(4, 12))
    assert sorted(pick_covering(features[:5], features[5:], np.ones(5), 9)) == list(range(5))


def test_unsure_images_and_rare_classes_need_labels_most():
    sure_common, unsure, sure_rare = need(np.array([[1, 0, 0], [0.5, 0.5, 0], [0, 0, 1]]), np.array([50, 50, 2]))
    assert unsure > sure_common < sure_rare


def test_other_people_are_no_other_source_unless_they_are_all_shifted():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 128)).repeat(10, axis=0) + rng.normal(0, 0.4, (400, 128))
    labelled, groups, weights = np.arange(400) < 200, np.arange(400), np.ones(400)
    assert not source_test(unit_features(features), labelled, groups, weights).differs
    features[~labelled] += 0.7
    assert source_test(unit_features(features), labelled, groups, weights).differs


def test_the_area_under_the_curve_is_scikit_learns():
    rng = np.random.default_rng(0)
    labelled, weights = rng.random(200) < 0.3, rng.random(200)
    tied = rng.integers(0, 9, 200) + ~labelled
    assert _auc(tied, labelled, weights) == pytest.approx(roc_auc_score(~labelled, tied, sample_weight=weights))
