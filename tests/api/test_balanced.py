"""``--balanced`` picks the model's other adjustment, whichever way the model is used."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import fewlabel

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
OFFSETS = [9.0, -1.0, 0.5]


def probabilities(model, **options):
    rows = fewlabel.predict(model, STORED / "pool", **options)
    return np.array([[value for key, value in row.items() if key.startswith("p_")] for row in rows])


def with_card(folder, **fields):
    shutil.copytree(STORED / "run" / "model", folder)
    card = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(card | fields))
    return folder


def test_a_model_without_the_adjustment_is_unchanged():
    assert (probabilities(STORED / "run", balanced=True) == probabilities(STORED / "run")).all()


def test_the_offsets_are_added_once_before_the_temperature(tmp_path):
    pytest.importorskip("onnxscript")
    model = with_card(tmp_path / "model", to_balanced=OFFSETS, temperature=4.0, precision="float32")
    plain = probabilities(model)
    expected = softmax(np.log(plain) + np.array(OFFSETS) / 4, axis=1)
    assert np.abs(expected - plain).max() > 0.1
    fewlabel.export(model, out=tmp_path / "plain.onnx")
    fewlabel.export(model, out=tmp_path / "even.onnx", balanced=True)
    assert probabilities(tmp_path / "plain.onnx") == pytest.approx(plain, abs=2e-3)
    for name, balanced in ("model", True), ("plain.onnx", True), ("even.onnx", False), ("even.onnx", True):
        assert probabilities(tmp_path / name, balanced=balanced) == pytest.approx(expected, abs=2e-3)


def test_evaluate_scores_the_balanced_decision(tmp_path):
    model = with_card(tmp_path / "model", to_balanced=[1e3, 0, 0])
    assert fewlabel.evaluate(model, STORED / "labelled", balanced=True)["accuracy"] == pytest.approx(1 / 3)
    assert fewlabel.evaluate(model, STORED / "labelled")["accuracy"] > 0.5


def test_offsets_for_other_classes_are_refused(tmp_path):
    with pytest.raises(fewlabel.FewlabelError, match="damaged"):
        probabilities(with_card(tmp_path / "model", to_balanced=[1.0]))
