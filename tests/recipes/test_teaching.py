"""A head on the frozen backbone teaches a tuned tail."""

import tomllib

import numpy as np
import pytest
import timm
import torch
from safetensors.numpy import load_file
from shapes import CLASSES, shapes

import fewlabel
from fewlabel.model.card import read_card


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("test_vit"), folder, safe_serialization=True)
    network = {"backbone": folder, "size": 32, "tune": "last:2", "dtype": "float32", "learning_rate": 1e-3}
    return network | {"method": "noisy-student", "steps": 40, "folds": 2, "pool_views": 1}


def test_a_student_is_calibrated_without_labels_and_repeats_from_its_plan(taught, tmp_path):
    result = fewlabel.train(shapes(20), unlabelled=shapes(60, 1)[0], test=shapes(30, 2), out=tmp_path / "a", **taught)
    assert result["test"]["accuracy"] > 0.5
    assert "estimate" not in result
    assert result["counts"]["unlabelled_used"] == 180
    assert read_card(tmp_path / "a/model").temperature != 1
    data = {"unlabelled": shapes(60, 1)[0], "test": shapes(30, 2)}
    fewlabel.train(shapes(20), config=tmp_path / "a/settings.toml", out=tmp_path / "b", **data)
    np.testing.assert_equal(*(load_file(tmp_path / run / "model/model.safetensors") for run in "ab"))


def test_the_teacher_leaves_the_students_backbone_trainable(taught, tmp_path):
    fewlabel.train(shapes(20), unlabelled=shapes(20, 1)[0], held_folds=0, out=tmp_path / "run", **taught)
    trained = load_file(tmp_path / "run/model/model.safetensors")["network.tail.0.mlp.fc1.weight"]
    pretrained = load_file(taught["backbone"] / "model.safetensors")
    gaps = [np.abs(trained - weights).max() for name, weights in pretrained.items() if name.endswith("fc1.weight")]
    assert 1e-3 < min(gaps) < 0.05


def test_a_student_leans_towards_the_pools_class_shares(taught, tmp_path):
    noise = np.random.default_rng(0).integers(0, 250, (40, 16, 16, 3), np.uint8)
    leanings = []
    for favourite in CLASSES[0], CLASSES[1]:
        shares, run = {name: 20 if name == favourite else 1 for name in CLASSES}, tmp_path / favourite
        fewlabel.train(shapes(8), unlabelled=shapes(20, 1)[0], class_shares=shares, held_folds=0, out=run, **taught)
        leanings.append(np.mean([row[f"p_{CLASSES[0]}"] for row in fewlabel.predict(run, noise)]))
    assert leanings[0] > leanings[1] + 0.1


def test_the_time_for_a_refused_pool_goes_to_the_labels(taught, tmp_path):
    foreign = np.random.default_rng(0).integers(200, 256, (100, 16, 16, 3), np.uint8)
    options = taught | {"held_folds": 0, "steps": 4}
    result = fewlabel.train(shapes(20), unlabelled=foreign, screen_pool=True, out=tmp_path / "a", **options)
    assert result["counts"]["unlabelled_used"] == 0
    fewlabel.train(shapes(20), out=tmp_path / "b", **options | {"method": "supervised", "steps": 12})
    np.testing.assert_equal(*(load_file(tmp_path / run / "model/model.safetensors") for run in "ab"))


def test_an_estimate_from_the_teacher_says_so(taught, tmp_path):
    result = fewlabel.train(
        shapes(10), unlabelled=shapes(20, 1)[0], held_by="teacher", out=tmp_path / "run", **taught | {"steps": 2}
    )
    assert (result["estimate"]["by"], result["estimate"]["count"]) == ("teacher", 30)
    assert result["baseline"]["estimate"]["count"] == 30
    assert "a head on the frozen backbone" in result["verdict"][-1]
    assert tomllib.loads((tmp_path / "run/settings.toml").read_text())["held_by"] == "teacher"
