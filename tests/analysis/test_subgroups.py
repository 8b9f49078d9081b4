import numpy as np
import pytest

from fewlabel.analysis.intervals import share_interval
from fewlabel.analysis.metrics import scores
from fewlabel.analysis.subgroups import subgroup_scores

CLASSES = ["a", "b", "c"]


def compare(right, labels, subgroups, groups=None):
    return subgroup_scores(np.where(right, labels, (labels + 1) % 3), labels, CLASSES, subgroups, groups)


def test_a_groups_figures_are_those_of_scoring_it_alone():
    rng = np.random.default_rng(0)
    probabilities, labels, sides = rng.dirichlet([1] * 3, 200), rng.integers(3, size=200), rng.choice(["x", "y"], 200)
    people = rng.integers(60, size=200)
    for group in subgroup_scores(probabilities.argmax(1), labels, CLASSES, sides, people)["groups"]:
        inside = sides == group["name"]
        alone = scores(probabilities[inside], labels[inside], people[inside])
        for name in "count", "accuracy", "interval", "balanced_accuracy", "balanced_interval", "recall":
            assert group[name] == pytest.approx(alone[name])


@pytest.mark.parametrize(
    ("sizes", "frames", "accuracy"),
    [([30] * 8, 1, 0.7), ([1, 2, 4, 400], 1, 0.97), ([2, 3, 5], 40, 0.7), ([12, 12], 40, 0.6)],
    ids=["many groups", "tiny groups", "few clips", "many clips"],
)
def test_equal_groups_seldom_show_a_gap(sizes, frames, accuracy):
    rng, alarms = np.random.default_rng(0), 0
    subgroups, clips = np.repeat(np.repeat(range(len(sizes)), sizes), frames), np.repeat(range(sum(sizes)), frames)
    for _ in range(100):
        ease = rng.beta(3 * accuracy, 3 * (1 - accuracy), sum(sizes))[clips]
        labels = rng.integers(3, size=sum(sizes))[clips]
        alarms += bool(compare(rng.random(len(clips)) < ease, labels, subgroups, clips)["gaps"])
    assert alarms <= 5


def test_a_gap_in_one_class_is_found_where_it_is():
    rng = np.random.default_rng(0)
    labels, sites = np.tile([0, 1, 2], 600), np.repeat(["x", "y", "z"], 600)
    right = rng.random(1800) < np.where((labels == 1) & (sites == "y"), 0.5, 0.8)
    (worst,) = (gap for gap in compare(right, labels, sites)["gaps"] if gap["class"])
    assert (worst["group"], worst["class"]) == ("y", "b")
    assert worst["interval"][0] < -0.3 < worst["interval"][1] < 0


def test_poor_groups_are_listed_and_not_those_that_they_make_look_good():
    sites = np.repeat(["a", "b", "c", "d"], 500)
    right = np.arange(2000) % 10 < np.repeat([9, 1, 9, 5], 500)
    gaps = [gap for gap in compare(right, np.zeros(2000, int), sites)["gaps"] if not gap["class"]]
    assert [(gap["group"], gap["set_aside"]) for gap in gaps] == [("b", []), ("d", ["b"])]


def test_an_interval_from_three_clips_still_covers():
    rng, clips = np.random.default_rng(0), np.repeat(range(3), 100)
    draws = (rng.random(300) < rng.beta(4, 2, 3)[clips] for _ in range(400))
    intervals = np.array([share_interval(right, clips, np.ones(300)) for right in draws])
    assert ((intervals[:, 0] <= 2 / 3) & (intervals[:, 1] >= 2 / 3)).mean() > 0.92
