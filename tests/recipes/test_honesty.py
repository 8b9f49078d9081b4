"""Held-out labels stay unseen, and a pool that does not belong is not learned from."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from shapes import CLASSES, QUICK, shapes

import fewlabel
from fewlabel.algorithms.base import Method
from fewlabel.recipes.learner import Learner

HEAD = QUICK | {"tune": "head", "steps": 100, "batch_size": 32}


def test_the_estimate_is_at_chance_when_labels_are_random(tmp_path):
    images, labels = shapes(30)
    shuffled = np.random.default_rng(0).permutation(labels).tolist()
    result = fewlabel.train((images, shuffled), out=tmp_path / "run", **HEAD | {"ridge": 0.001})
    assert result["history"][-1]["labelled_accuracy"] > 0.8
    assert result["estimate"]["interval"][0] < 1 / 3 < result["estimate"]["interval"][1]
    assert "cannot be told from chance" in result["verdict"][0]


def test_each_label_is_held_out_once_and_the_final_model_has_them_all(tmp_path, monkeypatch):
    sizes, fit = [], Learner.train
    monkeypatch.setattr(
        Learner, "train", lambda self, images, *a, **k: sizes.append(len(images)) or fit(self, images, *a, **k)
    )
    result = fewlabel.train(shapes(10), out=tmp_path / "run", **HEAD)
    assert sorted(sizes) == [24] * 5 + [30]
    assert result["estimate"]["count"] == 30


def test_one_label_a_class_trains_but_gives_no_estimate(tmp_path):
    result = fewlabel.train(shapes(10), labels_per_class=1, out=tmp_path / "run", **HEAD)
    assert "estimate" not in result
    assert "not scored" in result["verdict"][0]


def test_test_labels_do_not_reach_the_model(tmp_path):
    images, labels = shapes(5, seed=1)
    for name, test in ("right", labels), ("wrong", [*labels[1:], labels[0]]):
        fewlabel.train(shapes(20), labels_per_class=8, test=(images, test), out=tmp_path / name, **HEAD)
    right, wrong = (tmp_path / name / "model" for name in ("right", "wrong"))
    assert (right / "model.json").read_text() == (wrong / "model.json").read_text()
    np.testing.assert_equal(*(load_file(folder / "model.safetensors") for folder in (right, wrong)))


def test_the_pools_class_shares_are_estimated(tmp_path):
    images, labels = shapes(300, seed=1)
    pool = images[(np.array(labels) == CLASSES[0]) | (np.arange(len(labels)) < 120)]
    result = fewlabel.train(shapes(25), unlabelled=pool, out=tmp_path / "run", **HEAD | {"held_folds": 0})
    assert result["class_shares"][0] == pytest.approx(300 / 380, abs=0.2)


def test_foreign_pool_images_are_left_out_and_listed(tmp_path):
    foreign = np.random.default_rng(0).integers(200, 256, (100, 16, 16, 3), np.uint8)
    pool = np.concatenate([shapes(60, seed=1)[0], foreign])
    result = fewlabel.train(shapes(20), unlabelled=pool, out=tmp_path / "run", **HEAD | {"held_folds": 0})
    assert 140 < result["counts"]["unlabelled_used"] <= 180
    assert (tmp_path / "run" / "excluded.csv").read_text().count("unlike any labelled image") >= 100


def test_an_own_method_that_needs_no_pool_is_not_its_own_baseline(tmp_path):
    class Contrary(Method):
        def loss(self, step):
            return step.labelled_loss(-step.forward(step.labelled(self.weak))[0].logits)

    result = fewlabel.train(shapes(10), test=shapes(5, seed=1), method=Contrary, out=tmp_path / "run", **HEAD)
    assert result["test"]["accuracy"] < 1 / 3 < 0.5 < result["baseline"]["test"]["accuracy"]


def test_a_class_that_cannot_be_held_out_leaves_no_balanced_figure(tmp_path, capsys):
    images, labels = shapes(10)
    kept = [row for row, label in enumerate(labels) if label != CLASSES[0] or row == 0]
    result = fewlabel.train((images[kept], [labels[row] for row in kept]), out=tmp_path / "run", **HEAD)
    assert result["estimate"]["balanced_accuracy"] is None
    assert f"No image of '{CLASSES[0]}' was scored" in result["verdict"][-1]
    assert "no balanced figure" in capsys.readouterr().err
    assert "This model, balanced" not in (tmp_path / "run" / "report.html").read_text()
