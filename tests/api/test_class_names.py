"""``train`` from the names of the classes, with no labels or with none for some classes."""

import json

import numpy as np
import pytest
from stand_ins import EXPRESSIONS, FRUITS, pictures, write_pictures
from typer.testing import CliRunner

import fewlabel
from fewlabel import FewlabelError
from fewlabel.cli import app

pytestmark = pytest.mark.usefixtures("stand_ins")


def accuracy(model, classes):
    images, names = pictures(classes, 10, seed=2)
    return np.mean([row["label"] for row in fewlabel.predict(model, images)] == np.array(names))


def test_names_alone_give_a_model_that_every_later_verb_takes(tmp_path):
    pool, run = write_pictures(tmp_path / "pool", FRUITS, 20, loose=True), tmp_path / "run"
    words = ["train", "--classes", "lime, olive,blueberry", "--unlabelled", str(pool), "--out", str(run), "--json"]
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    result = json.loads(done.stdout)
    assert (result["classes"], result["counts"]["labelled"]) == (sorted(FRUITS), 0)
    assert result["pseudo_labels"] == pytest.approx([20] * 3, abs=4)
    assert "was not scored" in result["verdict"][0]
    assert "The model will take about" in done.stderr
    assert accuracy(run, FRUITS) > 0.85

    fewlabel.train(config=run / "settings.toml", out=tmp_path / "again")
    first, again = ((folder / "model" / "model.safetensors").read_bytes() for folder in (run, tmp_path / "again"))
    assert first == again
    assert len(fewlabel.suggest(run, count=5)) == 5
    fewlabel.export(run, out=tmp_path / "model.onnx")
    assert accuracy(tmp_path / "model.onnx", FRUITS) > 0.85


def test_a_test_set_compares_the_model_with_the_names_alone(tmp_path):
    result = fewlabel.train(
        pictures(EXPRESSIONS, 15), labels_per_class=0, test=pictures(EXPRESSIONS, 5, 1), out=tmp_path
    )
    assert (result["counts"]["labelled"], result["counts"]["unlabelled_used"]) == (0, 45)
    assert min(result["test"]["accuracy"], result["baseline"]["test"]["accuracy"]) > 0.9
    assert "class names only" in " ".join(result["verdict"])


@pytest.mark.parametrize("pool", [pictures(FRUITS, 20, 1)[0], None], ids=["pool", "no pool"])
def test_a_class_without_labels_is_learnt_from_its_name_and_not_screened_out(tmp_path, pool):
    labelled = pictures({name: FRUITS[name] for name in ("lime", "olive")}, 15)
    result = fewlabel.train(labelled, classes=["blueberry"], unlabelled=pool, out=tmp_path)
    assert (result["class_labels"], result["counts"]["excluded"]) == ([0, 15, 15], 0)
    assert accuracy(tmp_path, FRUITS) > 0.8  # without it, two in three at most


def test_a_description_says_what_a_class_means_whatever_it_is_called(tmp_path):
    coded = dict(zip(["1", "lime", "Olive"], np.roll(list(FRUITS.values()), 1, axis=0).tolist(), strict=True))
    descriptions = {"1": "an olive", "LIME": "a blueberry", "olive": "a lime"}
    fewlabel.train(classes=list(coded), unlabelled=pictures(coded, 15)[0], descriptions=descriptions, out=tmp_path)
    assert accuracy(tmp_path, coded) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["1", "2"]}, "Describe each such class"),
        ({"classes": ["lime"]}, "only one class"),
        ({"classes": ["lime", "Lime "]}, "named twice"),
        ({"classes": ["lime", "?"]}, "cannot be a class"),
        ({"unlabelled": None}, "Name some with --unlabelled"),
        ({"method": "fixmatch"}, "leave out --method"),
        ({"backbone": "tiny"}, "pretrained CLIP"),
        ({"name_prior": False}, "leave out name_prior=false"),
        ({"labels_per_class": 2}, "draw from labelled images"),
        ({"descriptions": {"pear": "a pear"}}, "no class pear to describe"),
        ({"descriptions": {"lime": "7"}}, "in words"),
        ({"labelled": pictures(FRUITS, 2), "classes": ["limes"]}, "but the labels have 'lime'"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(tmp_path, options, message):
    with pytest.raises(FewlabelError, match=message):
        fewlabel.train(**{"classes": list(FRUITS), "unlabelled": pictures(FRUITS, 2, 1)[0]} | options, out=tmp_path)
