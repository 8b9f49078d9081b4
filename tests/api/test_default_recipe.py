"""``train`` with no options, under its time budget, on stand-ins for the default backbones."""

import tomllib

import numpy as np
import pytest
from stand_ins import CLIPS, DINOS, EXPRESSIONS, FRUITS, pictures, write_pictures
from typer.testing import CliRunner

import fewlabel
from fewlabel.cli import app

pytestmark = pytest.mark.usefixtures("stand_ins")


def train(folder, classes, pool, labels=10, **options):
    """``labels`` labelled and ``pool`` unlabelled pictures of each class. Gives the result and the saved settings."""
    labelled = write_pictures(folder / "labelled", classes, labels)
    unlabelled = write_pictures(folder / "pool", classes, pool, seed=1, loose=True)
    result = fewlabel.train(labelled, unlabelled=unlabelled, out=folder / "run", **options)
    return result, tomllib.loads((folder / "run" / "settings.toml").read_text(encoding="utf-8"))


def accuracy(run, classes):
    images, names = pictures(classes, 30, seed=2)
    return np.mean([row["label"] for row in fewlabel.predict(run, images)] == np.array(names))


def repeat(folder, monkeypatch):
    """Follow the saved plan with an empty cache, and give the files of both models."""
    monkeypatch.setenv("FEWLABEL_CACHE", str(folder / "cold"))
    command = ["train", "--config", str(folder / "run" / "settings.toml"), "--out", str(folder / "again")]
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    return [{file.name: file.read_bytes() for file in (folder / run / "model").iterdir()} for run in ("run", "again")]


def test_faces_with_many_labels_get_a_tuned_student_that_is_itself_cross_validated(tmp_path, monkeypatch):
    result, settings = train(tmp_path, EXPRESSIONS, 170, labels=100, backbone=CLIPS[0])
    plan = result["plan"]
    assert (plan["method"], plan["name_prior"], settings["face_prompts"]) == ("noisy-student", True, True)
    assert plan["tune"] == ("last:4" if plan["device"] == "cpu" else "all")
    assert plan["backbone"] in CLIPS
    assert (settings["screen_pool"], settings["estimate_shares"]) == (True, True)
    assert result["counts"]["unlabelled_used"] > 450
    assert (result["estimate"].get("by"), result["estimate"]["count"]) == (None, 60)
    assert min(result["estimate"]["accuracy"], result["baseline"]["estimate"]["accuracy"]) > 0.85
    assert result["class_shares"] == pytest.approx([1 / 3] * 3, abs=0.1)
    assert accuracy(tmp_path / "run", EXPRESSIONS) > 0.85
    first, again = repeat(tmp_path, monkeypatch)
    assert first == again


def test_other_images_get_a_solved_head_on_clip_beside_dinov2(tmp_path, monkeypatch):
    result, settings = train(tmp_path, FRUITS, 170)
    plan = result["plan"]
    assert (plan["method"], plan["tune"], plan["name_prior"]) == ("transductive", "head", True)
    assert (plan["backbone"] in CLIPS, plan["beside"] in DINOS) == (True, True)
    assert (settings["screen_pool"], settings["estimate_shares"], settings["inner_layers"]) == (True, True, 0)
    assert result["counts"]["unlabelled_used"] > 450
    assert (result["estimate"].get("by"), result["estimate"]["count"]) == (None, 30)
    assert min(result["estimate"]["accuracy"], result["baseline"]["estimate"]["accuracy"]) > 0.85
    assert accuracy(tmp_path / "run", FRUITS) > 0.85
    first, again = repeat(tmp_path, monkeypatch)
    assert first == again


def test_faces_with_few_labels_get_a_head_whose_labels_overrule_misleading_names(tmp_path):
    swapped = dict(zip(["sad", "angry", "happy"], EXPRESSIONS.values(), strict=True))
    result, settings = train(tmp_path, swapped, 20)
    plan = result["plan"]
    assert (plan["method"], plan["tune"], plan["name_prior"]) == ("transductive", "head", True)
    assert (plan["backbone"] in CLIPS, settings["inner_layers"]) == (True, 2)
    assert accuracy(tmp_path / "run", swapped) > 0.85


@pytest.mark.parametrize("tune", ["head", "last:4"])
def test_the_class_names_alone_tell_faces_apart(tmp_path, tune):
    untrained = {"steps": 1, "learning_rate": 1e-9, "held_folds": 0, "tune": tune}
    fewlabel.train(pictures(EXPRESSIONS, 2), out=tmp_path / "named", **untrained)
    fewlabel.train(pictures(EXPRESSIONS, 2), out=tmp_path / "nameless", name_prior=False, **untrained)
    images, names = pictures(EXPRESSIONS, 10, seed=2)
    named, nameless = (
        np.mean([float(row[f"p_{name}"]) for row, name in zip(fewlabel.predict(run, images), names, strict=True)])
        for run in (tmp_path / "named", tmp_path / "nameless")
    )
    assert named > 0.8
    assert nameless == pytest.approx(1 / 3, abs=0.02)


def test_names_that_say_nothing_are_not_used(tmp_path):
    numbered = {f"cls_{number}": colour for number, colour in enumerate(EXPRESSIONS.values())}
    plan = fewlabel.train(pictures(numbered, 2), steps=1, held_folds=0, out=tmp_path / "run")["plan"]
    assert (plan["backbone"] in CLIPS, plan["name_prior"]) == (True, False)
