"""What the first release stored with its default backbones: heads, tuned tails, ONNX files, promises and sheets."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from stand_ins import EXPRESSIONS, standing_in, write_hub

import fewlabel
from fewlabel.data.readers.tables import read_table, write_table

WIDTH = 8  # of the stand-ins that the files were made with
RUNS = ["head", "student", "promised", "unsettled"]


@pytest.fixture
def stored(tmp_path):
    """A copy of the files. The hub is empty, since a saved model stands alone."""
    with standing_in(tmp_path / "hub", tmp_path / "cache", WIDTH):
        yield shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1-defaults", tmp_path / "stored")


@pytest.fixture
def _weights(stored, tmp_path):
    write_hub(tmp_path / "hub", WIDTH)


def truth(path):
    return list(EXPRESSIONS)[int(Path(path).stem) % 3]


def answer(sheet, person=truth):
    columns = read_table(sheet)
    write_table(sheet, columns | {"label": list(map(person, columns["path"]))})
    return sheet


def labels(run, source):
    """By file name, the labels of the pool that have this source."""
    table = read_table(run / "labels.csv")
    rows = zip(table["path"], table["label"], table["source"], strict=True)
    return {Path(path).name: label for path, label, made_by in rows if label and made_by == source and "pool" in path}


def assert_predicts(stored, model, recorded, tolerance=2e-4):
    fewlabel.predict(stored / model, stored / "pool", out=stored / "now.csv")
    then, now = read_table(stored / f"{recorded}-predictions.csv"), read_table(stored / "now.csv")
    assert (list(now), now["path"]) == (list(then), then["path"])
    for column in ("confidence", *(f"p_{name}" for name in EXPRESSIONS)):
        np.testing.assert_allclose(np.array(now[column], float), np.array(then[column], float), atol=tolerance)
    clear = np.array(then["confidence"], float) > 0.5 + tolerance
    np.testing.assert_array_equal(np.array(now["label"])[clear], np.array(then["label"])[clear])


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_model_predicts_what_it_did(stored, run):
    assert_predicts(stored, run, run)
    assert len(fewlabel.suggest(stored / run, 4)) == 4


def test_a_stored_onnx_file_predicts_what_it_did(stored):
    pytest.importorskip("onnxruntime")
    assert_predicts(stored, "student.onnx", "student-onnx")


def test_a_stored_head_with_inner_layers_can_be_exported(stored):
    pytest.importorskip("onnxscript")
    fewlabel.export(stored / "head", out=stored / "head.onnx")
    assert_predicts(stored, "head.onnx", "head", tolerance=5e-3)


@pytest.mark.usefixtures("_weights")
@pytest.mark.parametrize("run", RUNS)
def test_stored_settings_are_followed(stored, run):
    verb = fewlabel.train if run in ("head", "student") else fewlabel.grow
    verb(config=stored / run / "settings.toml", out=stored / "again")
    then, now = (tomllib.loads((stored / one / "settings.toml").read_text(encoding="utf-8")) for one in (run, "again"))
    del then["labelled"], then["unlabelled"]  # which are now absolute
    assert {key: now.get(key) for key in then} == then
    assert fewlabel.evaluate(stored / "again", stored / "labelled")["accuracy"] > 0.7
    if verb is fewlabel.train:  # whereas grow no longer trains its model on the labels that it adds
        then = read_table(stored / f"{run}-predictions.csv")["label"]
        now = [row["label"] for row in fewlabel.predict(stored / "again", stored / "pool")]
        assert np.mean(np.array(now) == np.array(then)) > 0.8  # the class names now have more prompts


def test_a_stored_promise_stands_when_its_stored_sheet_bears_it_out(stored):
    run, before = stored / "promised", labels(stored / "promised", "model")
    asked = [Path(path).name for path in read_table(answer(stored / "check.csv"))["path"]]
    checked = fewlabel.spot_check(run, answers=stored / "check.csv")
    assert (checked["checked"], checked["right"]) == (12, sum(before[name] == truth(name) for name in asked))
    assert labels(run, "asked") == {name: truth(name) for name in asked}
    assert labels(run, "model") == {name: label for name, label in before.items() if name not in asked}
    assert json.loads((run / "result.json").read_text())["precision"]["guarantee"] == "assumes-same-source"
    assert "Spot check" in (run / "report.html").read_text(encoding="utf-8")


def test_a_stored_promise_falls_when_its_stored_sheet_refutes_it(stored):
    run = stored / "promised"
    checked = fewlabel.spot_check(run, answers=answer(stored / "check.csv", lambda path: "other"))
    assert (checked["checked"], checked["right"], labels(run, "model")) == (12, 0, {})
    assert "is withdrawn" in (run / "report.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("_weights")
def test_stored_labels_and_suggestions_train_and_only_a_persons_are_scored(stored):
    sources = [stored / "promised" / "labels.csv", answer(stored / "ask.csv")]
    added, asked = labels(stored / "promised", "model"), {Path(path).name for path in read_table(sources[1])["path"]}
    result = fewlabel.train(sources, steps=20, folds=2, baseline=False, out=stored / "again")
    assert result["counts"]["labelled"] == 30 + len(added.keys() | asked)
    assert 30 <= result["estimate"]["count"] <= 30 + len(asked)


@pytest.mark.usefixtures("_weights")
def test_a_stored_sample_of_the_pool_still_vouches_for_it(stored):
    sheet = stored / "unsettled" / "to_label.csv"
    first = read_table(sheet)["path"][:40]
    answer(sheet, lambda path: truth(path) if path in first else "")
    options = {"precision": 0.6, "steps": 60, "baseline": False}
    result = fewlabel.grow([stored / "labelled", sheet], unlabelled=stored / "pool", out=stored / "again", **options)
    assert (result["counts"]["labelled"], result["precision"]["guarantee"]) == (70, "pool-sample")
    added = labels(stored / "again", "model")
    assert len(added) == result["counts"]["added"] > 0
    assert np.mean([label == truth(name) for name, label in added.items()]) >= 0.6


def test_a_stored_sample_is_sent_to_the_command_that_reads_it(stored):
    answer(sheet := stored / "unsettled" / "to_label.csv", truth)
    with pytest.raises(fewlabel.FewlabelError, match="Grow again with that file"):
        fewlabel.spot_check(stored / "unsettled", answers=sheet)
