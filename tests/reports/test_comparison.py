"""The scores of both adjustments, and the two parts of what a pool gives."""

from pathlib import Path

import numpy as np
import pytest
from reports.test_report import Page
from shapes import QUICK, shapes

import fewlabel
from fewlabel.data.images import Images
from fewlabel.data.listing import Sources, list_sources
from fewlabel.data.settings import DataSettings
from fewlabel.model.storage import load_model
from fewlabel.reports.summary import summary_lines
from fewlabel.runs.scores import Scored, add_scores

SHARES, COUNT = np.array([0.8, 0.15, 0.05]), 4000


def compared(run, lead, label_shares=None, shares=SHARES, **more):
    """A model that is adapted to the pool's shares, and whose evidence is stronger than the baseline's by ``lead``."""
    rng, rows = np.random.default_rng(0), np.arange(COUNT)
    labels, noise = rng.choice(3, COUNT, p=shares), rng.normal(size=(COUNT, 3))
    blocks = [np.zeros((COUNT, 2, 2, 3), np.uint8)]
    images = Images.unlabelled(rows.astype(str), 2 * rows.astype(np.uint64), 2, blocks, 0 * rows, rows)
    images = images.with_labels(labels, "given")

    def scored(strength, mix):
        even = strength * (noise + strength * np.eye(3)[labels])
        return {"test": Scored.of_logits(images, even + (0 if mix is None else np.log(mix)), 1.0, None, even)}

    counts = {"labelled": 30, "unlabelled": 900}
    result = {"classes": ["a", "b", "c"], "counts": counts, "class_shares": SHARES.tolist(), "seconds": 1} | more
    add_scores(result, scored(1 + lead, SHARES), scored(1, label_shares), run)
    return result


def test_a_pool_that_only_gave_its_shares_taught_nothing(tmp_path):
    result = compared(tmp_path, 0)
    comparison, test = result["comparison"], result["test"]
    assert comparison["taught"]["difference"] == 0
    assert comparison["shares"]["difference"] == pytest.approx(comparison["difference"])
    assert comparison["shares"]["interval"][0] > 0.1
    assert "Of that, +0.0 points" in result["verdict"][-1]
    assert "only for images with the pool's mix" in result["verdict"][-1]

    even = test["with_balanced"]
    assert even["accuracy"] == result["baseline"]["test"]["accuracy"] < test["accuracy"]
    assert even["balanced_accuracy"] > test["balanced_accuracy"]
    for text in Page(tmp_path, result).text, " ".join(summary_lines(result, Path("run"))):
        assert all(f"{each[key]:.1%}" in text for each in (test, even) for key in ("accuracy", "balanced_accuracy"))


def test_shares_that_the_labels_had_already_are_not_put_down_to_the_pool(tmp_path):
    comparison = compared(tmp_path, 0, label_shares=SHARES)["comparison"]
    assert comparison["taught"]["difference"] == comparison["shares"]["difference"] == 0


def test_the_two_parts_add_up(tmp_path):
    comparison = compared(tmp_path, 0.5)["comparison"]
    assert comparison["taught"]["interval"][0] > 0.1
    parts = comparison["taught"]["difference"] + comparison["shares"]["difference"]
    assert parts == pytest.approx(comparison["difference"])


def test_a_loss_from_another_mix_of_classes_is_not_blamed_on_the_images(tmp_path):
    verdict = " ".join(compared(tmp_path, 0, shares=SHARES[::-1])["verdict"])
    assert "images hurt" in verdict
    assert "try --balanced" in verdict


def test_without_labels_the_comparison_is_with_the_names(tmp_path):
    result = compared(tmp_path, 0.5, counts={"labelled": 0, "unlabelled": 900})
    assert "against class names only" in " ".join(result["verdict"])
    assert "Labels only" not in Page(tmp_path, result).text


def test_both_adjustments_are_those_of_the_model(tmp_path):
    fewlabel.train(shapes(4), out=tmp_path, held_folds=0, **QUICK)
    model = load_model(tmp_path).with_temperature(2.0).with_balancing(np.array([0.0, 1.0, -2.0]))
    images = list_sources(Sources([shapes(4)]), DataSettings(), 0).load(model.card.side).labelled
    scored = Scored.of(model, images)
    assert scored.probabilities == pytest.approx(model.probabilities(images))
    assert scored.as_balanced().probabilities == pytest.approx(model.as_balanced().probabilities(images))
