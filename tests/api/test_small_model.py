"""``export --small`` from a run on a pretrained backbone."""

import numpy as np
import pytest
from stand_ins import FRUITS, pictures, write_pictures

import fewlabel
from fewlabel import FewlabelError
from fewlabel.algorithms.distillation import Distillation
from fewlabel.networks import student
from fewlabel.runs import teaching_pool

pytest.importorskip("onnxscript")


@pytest.fixture
def run(stand_ins, tmp_path):
    pool = write_pictures(tmp_path / "pool", FRUITS, 80, loose=True)
    fewlabel.train(classes=list(FRUITS), unlabelled=pool, pool_limit=60, out=tmp_path / "run")
    return tmp_path / "run"


def answers(model, images):
    return np.array([row["label"] for row in fewlabel.predict(model, images)])


def test_a_slow_model_teaches_a_pretrained_student_through_an_assistant(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(teaching_pool, "_affordable", lambda *_: 100)
    monkeypatch.setattr(teaching_pool, "_EXAMPLES", 90)
    monkeypatch.setattr(Distillation, "pool_epochs", 0)
    figures = fewlabel.export(run, small=True, unlabelled_ratio=3, out=tmp_path / "small.onnx")
    said = capsys.readouterr().err
    assert "It teaches an assistant" in said
    assert "the first blocks of resnet18" in said
    assert figures["unlabelled_used"] == 240
    assert 3e6 < figures["bytes"] < 4e6

    images, names = pictures(FRUITS, 10, seed=2)
    assert np.mean(answers(tmp_path / "small.onnx", images) == names) > 0.8
    plain, mirrored = (fewlabel.predict(tmp_path / "small.onnx", each) for each in (images, images[:, :, ::-1].copy()))
    assert [row["confidence"] for row in plain] == pytest.approx([row["confidence"] for row in mirrored], abs=2e-3)


def test_without_the_download_the_student_is_trained_from_scratch(run, tmp_path, monkeypatch, capsys):
    def refuse(_):
        raise FewlabelError("Could not download the backbone. Connect this machine.")

    monkeypatch.setattr(student, "pretrained_weights", refuse)
    fewlabel.export(run, small=True, steps=40, unlabelled_ratio=3, out=tmp_path / "small.onnx")
    assert "Could not download the backbone, so the small model is trained from scratch." in capsys.readouterr().err
    images, names = pictures(FRUITS, 10, seed=2)
    assert np.mean(answers(tmp_path / "small.onnx", images) == names) > 0.8
