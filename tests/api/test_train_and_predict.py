import csv
import json
import shutil
import signal

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file
from shapes import CLASSES, QUICK, shapes, write_shapes
from torch import nn

import fewlabel
from fewlabel import FewlabelError
from fewlabel.runs.folder import RunFolder
from fewlabel.runtime.clock import Clock
from fewlabel.training.loop import Trainer


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    return {"labelled": write_shapes(root / "train", 20), "test": write_shapes(root / "test", 10, seed=1)}


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "run"
    fewlabel.train(**data, labels_per_class=6, out=out, **QUICK | {"steps": 60})
    return out


def weights(run):
    return {name: tensor.float().numpy() for name, tensor in load_file(run / "model" / "model.safetensors").items()}


def test_a_run_learns_and_writes_its_files(run):
    result = json.loads((run / "result.json").read_text())
    assert result["classes"] == CLASSES
    assert result["counts"].items() >= {"labelled": 18, "unlabelled": 42, "unlabelled_used": 42, "test": 30}.items()
    assert result["test"]["accuracy"] > 0.9
    assert result["baseline"]["test"]["accuracy"] > 0.5
    assert result["seconds"] > 0
    written = {file.name for file in run.iterdir()}
    assert written >= {"model", "settings.toml", "labelled.csv", "excluded.csv", "report.html"}
    assert "checkpoints" not in written


def test_the_model_and_the_report_hold_no_path(run, data):
    for file in run / "model" / "model.json", run / "report.html":
        assert data["labelled"].parent.name not in file.read_text(encoding="utf-8")


@pytest.mark.parametrize("dtype", ["float32", "auto"])
@pytest.mark.parametrize("tune", ["head", "last:1", "all", "scratch"])
def test_a_moved_model_gives_the_logged_scores_whatever_the_batch(data, tmp_path, monkeypatch, tune, dtype):
    result = fewlabel.train(**data, labels_per_class=4, out=tmp_path / "run", **QUICK | {"tune": tune, "dtype": dtype})
    model = shutil.move(tmp_path / "run" / "model", tmp_path / "moved")
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "empty"))
    result["test"].pop("with_balanced", None)
    logged, scored = result["test"] | {"classes": CLASSES}, fewlabel.evaluate(model, data["test"])
    assert {key: scored[key] for key in logged} == logged
    together = fewlabel.predict(model, data["test"])
    assert fewlabel.predict(model, together[17]["path"]) == [together[17]]


def test_the_saved_settings_repeat_a_timed_run_exactly(data, tmp_path, monkeypatch):
    fewlabel.train(
        **data, labels_per_class=8, backbone="tiny", tune="head", minutes=0.1, held_folds=0, out=tmp_path / "a"
    )
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "empty"))
    fewlabel.train(config=tmp_path / "a" / "settings.toml", out=tmp_path / "b")
    np.testing.assert_equal(weights(tmp_path / "a"), weights(tmp_path / "b"))


@pytest.mark.parametrize("tune", ["head", "scratch"])
def test_an_interrupted_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch, tune):
    options = data | QUICK | {"labels_per_class": 4, "tune": tune, "method": "fixmatch", "threshold": 0.4}
    fewlabel.train(out=tmp_path / "whole", **options)
    numbers, step = [], Trainer.step

    def interrupting(self, number):
        numbers.append(number)
        if len(numbers) == 6:
            signal.raise_signal(signal.SIGINT)
        step(self, number)

    monkeypatch.setattr(Trainer, "step", interrupting)
    with pytest.raises(KeyboardInterrupt):
        fewlabel.train(out=tmp_path / "broken", **options)
    fewlabel.train(out=tmp_path / "broken", **options)
    assert numbers[:12] == list(range(12))
    np.testing.assert_equal(weights(tmp_path / "whole"), weights(tmp_path / "broken"))


def test_a_finished_run_is_returned_and_not_written_again(run, data):
    before = {file: file.stat().st_mtime_ns for file in run.rglob("*.*") if file.suffix != ".lock"}
    result = fewlabel.train(**data, labels_per_class=6, out=run, **QUICK | {"steps": 60})
    assert result == json.loads((run / "result.json").read_text())
    assert before == {file: file.stat().st_mtime_ns for file in before}


def test_other_settings_or_data_are_refused_for_the_same_folder(run, data):
    with pytest.raises(FewlabelError, match="other settings: steps was 60"):
        fewlabel.train(**data, labels_per_class=6, out=run, **QUICK)
    with pytest.raises(FewlabelError, match="other data"):
        fewlabel.train(data["labelled"], labels_per_class=6, out=run, **QUICK | {"steps": 60})


def test_a_folder_that_is_not_ours_or_is_in_use_is_left_alone(data, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(FewlabelError, match="not empty"):
        fewlabel.train(**data, out=tmp_path, **QUICK)
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.txt"]
    with RunFolder(tmp_path / "run", {}, "", [], Clock()), pytest.raises(FewlabelError, match="Another fewlabel"):
        fewlabel.train(**data, out=tmp_path / "run", **QUICK)


def test_a_refused_command_can_be_corrected_with_the_same_folder(data, tmp_path):
    with pytest.raises(FewlabelError, match="needs unlabelled images"):
        fewlabel.train(**data, method="fixmatch", out=tmp_path / "run", **QUICK)
    assert fewlabel.train(**data, out=tmp_path / "run", **QUICK)["plan"]["method"] == "supervised"


def test_given_class_shares_reach_the_method_and_must_name_every_class(data, tmp_path):
    options = data | QUICK | {"labels_per_class": 4, "method": "self-training", "steps": 60, "baseline": False}
    result = fewlabel.train(out=tmp_path / "a", class_shares={"Bars": 8, "blocks": 1, "stripes": 1}, **options)
    assert result["class_shares"] == [0.8, 0.1, 0.1]
    assert result["pseudo_labels"][0] > 0.45 * sum(result["pseudo_labels"])
    assert "baseline" not in result
    with pytest.raises(FewlabelError, match="one share for each class"):
        fewlabel.train(out=tmp_path / "b", class_shares={"bars": 1}, **options)


def test_every_input_gets_a_row_and_an_unreadable_one_a_problem(run, tmp_path):
    folder = write_shapes(tmp_path / "new", 2, seed=5, loose=True)
    (folder / "broken.jpg").write_bytes(b"no image")
    fewlabel.predict(run, folder, out=tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["path"]: row for row in csv.DictReader(file)}
    good, bad = rows["new/5-0.png"], rows["new/broken.jpg"]
    assert list(good) == ["path", "label", "source", "confidence", "p_bars", "p_blocks", "p_stripes", "problem"]
    assert (len(rows), good["label"], good["source"], good["confidence"]) == (7, "bars", "model", good["p_bars"])
    assert (bad["label"], bad["source"], bool(bad["problem"])) == ("", "", True)


def test_predictions_replace_only_our_own_unedited_file(run, data, tmp_path):
    out = tmp_path / "p.csv"
    for _ in range(2):
        fewlabel.predict(run, data["test"], out=out)
    with pytest.raises(FewlabelError, match="is an input"):
        fewlabel.predict(run, out, out=out)
    out.write_text("my corrections")
    with pytest.raises(FewlabelError, match="not as fewlabel wrote it"):
        fewlabel.predict(run, data["test"], out=out)
    assert out.read_text() == "my corrections"


def test_arrays_pictures_and_an_own_network(tmp_path):
    network = nn.Sequential(nn.Conv2d(3, 12, 5), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    before = network[0].weight.clone()
    options = QUICK | {"backbone": network, "steps": 80, "learning_rate": 0.02}
    result = fewlabel.train(shapes(10), validation=shapes(10, seed=2), out=tmp_path / "run", **options)
    assert result["estimate"] == result["validation"]
    assert network[0].weight.equal(before)
    images, labels = shapes(4, seed=1)
    rows = fewlabel.predict(tmp_path / "run", [Image.fromarray(image) for image in images], backbone=network)
    assert [row["label"] for row in rows] == labels
    with pytest.raises(FewlabelError, match="network of your own"):
        fewlabel.predict(tmp_path / "run", images)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.json", lambda old: old.replace(b'"format": 2', b'"format": 7'), "model format 7"),
        ("model.json", lambda old: old[:40], "damaged"),
        ("model.safetensors", lambda old: old[:-100], "damaged"),
    ],
)
def test_a_damaged_or_later_model_is_refused_by_name(run, data, tmp_path, file, change, message):
    model = shutil.copytree(run / "model", tmp_path / "model")
    (model / file).write_bytes(change((model / file).read_bytes()))
    with pytest.raises(FewlabelError, match=message):
        fewlabel.evaluate(model, data["test"])
