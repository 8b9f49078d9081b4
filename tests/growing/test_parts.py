from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from shapes import shapes

from fewlabel.analysis.logit_adjustment import Profile, match
from fewlabel.analysis.precision import share_weights
from fewlabel.data.images import Images
from fewlabel.data.listing import Sources, list_sources
from fewlabel.data.settings import DataSettings
from fewlabel.growing import defaults
from fewlabel.growing.admission import DOUBTFUL_CLASS, Gate
from fewlabel.growing.calibration_set import CalibrationSet
from fewlabel.growing.crossfit import cross_fit, deal
from fewlabel.growing.label_files import _folder_names, write_review
from fewlabel.growing.rounds import State, admission_rounds
from fewlabel.growing.scorer import Judge
from fewlabel.growing.settings import GrowSettings
from fewlabel.growing.task import Judgement, Task
from fewlabel.recipes.auto import make_plan
from fewlabel.recipes.cross_validation import HeldOut
from fewlabel.runs.request import make_request
from fewlabel.runtime.clock import Clock


def opened(world, **options):
    options = {"labelled": world.given, "unlabelled": world.pool} | world.quick | options
    request = make_request(options, verb=GrowSettings)
    listing = request.listing()
    recipe = make_plan(request, listing, Clock(), lambda *_: []).recipe.changed(steps=8)
    return recipe, Task.of(listing.load(16, 100), listing.roles)


@pytest.fixture(scope="module")
def judge(world, tmp_path_factory):
    """``judge(relabel, **settings)`` cross-fits, always with the same folds."""
    recipe, task = opened(world)
    dealt = deal(task, 2, 0)

    def crossed(relabel=lambda labels, folds: labels, **values):
        labelled = task.labelled.with_labels(relabel(task.labelled.labels, dealt[:240]), "given")
        changed = Judge(recipe, GrowSettings(rounds=2, **values))
        folder = tmp_path_factory.mktemp("folds")
        return cross_fit(changed, replace(task, labelled=labelled), np.zeros(340, bool), folder, dealt)

    return crossed


def test_a_folds_scores_owe_nothing_to_its_own_labels(judge):
    honest, spoilt = judge(), judge(lambda labels, folds: np.where(folds == 0, (labels + 1) % 3, labels))
    same = honest.judgement.scores == spoilt.judgement.scores
    assert same[honest.folds == 0].all()
    assert not same[honest.folds == 1].any()


def test_each_part_of_the_score_can_be_changed(judge):
    variants = [{}, {"views": 2}, {"views": 2, "ensemble": "surest"}, {"closeness": "reciprocal"}]
    assert len({judge(**values).judgement.scores.tobytes() for values in variants}) == len(variants)
    top_only = judge(measure_weights=(2, 0, 0)).judgement
    assert top_only.scores == pytest.approx(top_only.probabilities.max(1))


@pytest.mark.parametrize(("right", "weight", "doubted"), [(6, 1, True), (20, 1, False), (20, 0.1, True)])
def test_a_class_that_may_be_mostly_wrong_stays_out_although_the_whole_passes(right, weight, doubted):
    def images(labels):
        count = np.arange(len(labels))
        return Images.unlabelled(
            count.astype(str), count.astype(np.uint64) * 2, 1, [count], 0 * count, count
        ).with_labels(labels, "given")

    guesses = np.tile(np.repeat([0, 1], [980, 20]), 2)
    task = Task(
        ["a", "b"],
        images(np.repeat([0, 1], [1000 - right, right])),
        images(np.full(1000, -1)),
        *[np.full(1000, -1)] * 2,
    )
    calibration = CalibrationSet(
        "assumes-same-source", np.array([1, weight, 0])[task.images.labels], np.zeros(2000, bool)
    )
    admission = Gate(task, Judgement(np.eye(2)[guesses], np.ones(2000)), calibration, 0.05).admit(0.95)
    assert admission.admitted[:980].all()
    assert set(admission.problems[980:]) == {DOUBTFUL_CLASS if doubted else ""}


def test_weights_find_the_pools_class_shares_with_a_weak_model():
    rng = np.random.default_rng(0)

    def predicted(labels):
        return special.softmax(np.eye(3)[labels] + rng.normal(size=(len(labels), 3)), axis=1)

    labels = np.arange(3000) % 3
    weights = share_weights(predicted(rng.choice(3, 9000, p=[0.8, 0.15, 0.05])), predicted(labels), labels)
    assert np.bincount(labels, weights) / 3000 == pytest.approx([0.8, 0.15, 0.05], abs=0.04)


def test_matching_undoes_skew_and_overconfidence():
    logits = np.random.default_rng(0).normal(size=(2000, 4)) * 2
    honest = special.softmax(logits, axis=1)
    skewed = 3 * logits + [4, 0, 0, -2]
    assert match(skewed, Profile.of(honest))(skewed) == pytest.approx(honest, abs=0.02)


def test_rounds_are_remembered_and_a_worse_model_is_undone():
    labels = np.array([[-1, -1, -1], [0, 1, -1], [0, 2, -1], [0, 2, 1]])
    assert admission_rounds(labels).tolist() == [1, 2, 3]
    state = State(labels, np.zeros(3), np.ones(3))
    assert state.best_labels.tolist() == replace(state, losses=np.array([3, 2, 1])).best_labels.tolist() == [0, 2, 1]
    assert replace(state, losses=np.array([3, 1, 2])).best_labels.tolist() == [0, 1, -1]


def test_a_setting_of_the_rounds_brings_rounds():
    def rounds(**values):
        request = make_request({"labelled": "x"} | values, verb=GrowSettings)
        return defaults.with_grow_defaults(request).verb_values()["rounds"]

    assert (rounds(), rounds(class_quota=5), rounds(class_quota=5, rounds=2), rounds(preset="paper")) == (1, 3, 2, 75)


def test_class_names_cannot_leave_their_folder_or_collide():
    names = _folder_names(["../up", "a/b", "a_b", "A_B", "CON", ".."])
    assert len({name.casefold() for name in names}) == 6
    assert not any("/" in name or name.startswith(".") or name == "CON" for name in names)


def test_a_label_does_not_look_wrong_merely_because_its_class_is_rare_in_the_pool(tmp_path):
    images = list_sources(Sources([(shapes(36)[0], [0] * 4 + [1] * 4 + [-1] * 100)]), DataSettings(), 0).load(16)
    rare = np.array([0.04] * 4 + [0.0001] + [0.04] * 3)
    held = HeldOut(images.labelled[np.argsort(images.labelled.labels)], np.log(np.stack([1 - rare, rare], 1)))
    assert write_review(tmp_path / "review.csv", held, ["0", "1"], held.images.labels, np.array([0.99, 0.01])) == 1
