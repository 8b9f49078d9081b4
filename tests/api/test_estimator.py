"""``Classifier`` among scikit-learn's own tools."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from shapes import CLASSES, QUICK, shapes, write_shapes
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fewlabel
from fewlabel import Classifier, FewlabelError

SETTINGS = QUICK | {"steps": 40, "held_folds": 0, "side": 16, "method": "pseudo-label"}
IMAGES, NEW = shapes(20)[0], shapes(10, 1)[0]
NUMBERS = np.tile([10, 2, 33], 20)  # whose names sort in another order


@pytest.fixture(scope="module")
def fitted():
    return Classifier(**SETTINGS).fit(IMAGES, np.where(np.arange(60) < 24, NUMBERS, -1))


def test_it_learns_from_both_kinds_of_image_and_answers_in_the_given_labels(fitted):
    assert (fitted.result_["counts"]["labelled"], fitted.result_["counts"]["unlabelled"]) == (24, 36)
    assert fitted.classes_.tolist() == [2, 10, 33]
    assert (fitted.predict(NEW) == NUMBERS[:30]).mean() > 0.8
    assert fitted.predict_proba(NEW).sum(1) == pytest.approx(1)
    assert fitted.score(NEW, np.where(np.arange(30) < 9, NUMBERS[:30], -1)) == fitted.score(NEW[:9], NUMBERS[:9]) > 0.7


def test_a_pickle_and_a_saved_model_predict_alike(fitted, tmp_path):
    assert (pickle.loads(pickle.dumps(fitted)).predict_proba(NEW) == fitted.predict_proba(NEW)).all()
    fitted.save(tmp_path / "model")
    assert fewlabel.predict(tmp_path / "model", NEW) == fitted.model_.predict(NEW)
    with pytest.raises(FewlabelError, match="not empty"):
        fitted.save(tmp_path / "model")


def test_a_clone_has_every_setting_and_no_model(fitted):
    copy = pickle.loads(pickle.dumps(clone(fitted).set_params(steps=3, mirror=False)))
    assert is_classifier(copy)
    assert copy.get_params() == fitted.get_params() | {"steps": 3, "mirror": False}
    assert "mirror" not in fitted.get_params()
    with pytest.raises(NotFittedError):
        copy.predict(NEW)


def test_it_is_cross_validated_in_a_pipeline_without_a_word_or_a_file(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    steps = make_pipeline(FunctionTransformer(lambda rows: rows.reshape(-1, 16, 16, 3)), Classifier(**SETTINGS))
    labels = np.array([*CLASSES * 16, *[-1] * 12])
    assert cross_val_score(steps, IMAGES.reshape(60, -1), labels, cv=2, error_score="raise").mean() > 0.7
    assert tuple(capfd.readouterr()) == ("", "")
    assert not list(tmp_path.iterdir())


def test_paths_get_an_answer_each_even_if_repeated(tmp_path):
    paths = np.array([str(path) for path in sorted(write_shapes(tmp_path, 8).rglob("*.png"))])
    labels = [Path(path).parent.name for path in paths]
    model = Classifier(**SETTINGS | {"method": "supervised"}).fit(paths, labels)
    assert model.predict(paths[[20, 0, 20]]).tolist() == ["stripes", "bars", "stripes"]
    with pytest.raises(FewlabelError, match="Image 1 cannot be classified: file not found"):
        model.predict([paths[0], tmp_path / "gone.png"])


@pytest.mark.parametrize(
    ("settings", "images", "labels", "message"),
    [
        ({}, IMAGES.reshape(60, -1), NUMBERS, "Reshape it"),
        ({}, IMAGES, NUMBERS[:5], "60 images but 5 labels"),
        ({}, "a folder", NUMBERS, "a list of their paths"),
        ({"stepz": 1}, IMAGES, NUMBERS, "stepz"),
        ({"out": "run"}, IMAGES, NUMBERS, "takes no out"),
    ],
)
def test_a_mistake_is_named(settings, images, labels, message):
    with pytest.raises(FewlabelError, match=message):
        Classifier(**settings).fit(images, labels)
