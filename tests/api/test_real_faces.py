"""The auto recipe with real pretrained weights on real faces. It needs FER2013 and a download of 600 MB."""

import pytest

import fewlabel
from fewlabel.networks.backbones import pretrained_weights
from fewlabel.recipes.select_backbone import FOR_FACES


@pytest.fixture(scope="module")
def fer(real_data):
    folder = real_data("fer2013") / "fer2013"
    try:
        pretrained_weights(FOR_FACES[0].backbone)
    except fewlabel.FewlabelError:
        pytest.skip("the CLIP weights cannot be downloaded")
    return folder


def test_auto_finds_faces_and_class_names_carry_a_few_labels_far(fer, tmp_path):
    test = tmp_path / "test.csv"
    rows = [f"{file},{file.parent.name}" for file in sorted(fer.glob("test/*/*.jpg"))[::12]]
    test.write_text("\n".join(["path,label", *rows]))
    result = fewlabel.train(
        fer / "train", labels_per_class=5, test=test, steps=100, pool_limit=300, held_folds=0, out=tmp_path / "run"
    )
    assert "clip" in result["plan"]["backbone"]
    assert result["plan"]["name_prior"]
    assert result["test"]["accuracy"] > 0.42  # without the names, five labels a class give about 0.3
