"""The default recipe under a time budget, with real pretrained weights. The downloads come to 1.3 GB."""

from needs import missing
from sklearn.datasets import load_digits
from stand_ins import CLIPS, DINOS

import fewlabel


def download(*backbones):
    for backbone in backbones:
        try:
            fewlabel.cache("download", backbone)
        except fewlabel.FewlabelError as error:
            missing(str(error))


def table(path, images):
    path.write_text("\n".join(["path,label", *(f"{file},{file.parent.name}" for file in images)]), encoding="utf-8")
    return path


def test_real_faces_are_told_apart_by_the_class_names_alone(real_data, tmp_path):
    fer = real_data("fer2013") / "fer2013"
    download(*CLIPS[:2])
    pool = sorted(fer.glob("train/*/*.jpg"))[::70]
    test = table(tmp_path / "test.csv", sorted(fer.glob("test/*/*.jpg"))[::12])
    classes = sorted(folder.name for folder in fer.glob("train/*"))

    # The default backbone would be a far larger download, and take minutes.
    result = fewlabel.train(
        classes=classes, unlabelled=table(tmp_path / "pool.csv", pool), backbone=CLIPS[1], out=tmp_path / "run"
    )
    plan = result["plan"]
    assert (plan["method"], plan["name_prior"]) == ("transductive", True)
    assert "face_prompts = true" in (tmp_path / "run" / "settings.toml").read_text(encoding="utf-8")
    assert result["counts"]["unlabelled_used"] > 300
    assert fewlabel.evaluate(tmp_path / "run", test)["accuracy"] > 0.45  # the commonest class is a quarter


def test_real_digits_get_a_solved_head_without_their_numbers_as_names(tmp_path):
    download(CLIPS[0], DINOS[0])
    images, labels = load_digits(return_X_y=True)
    images = images.reshape(-1, 8, 8) / 16

    result = fewlabel.train(
        (images[:1500:10], labels[:1500:10]), unlabelled=images[:1500], minutes=0.5, out=tmp_path / "run"
    )
    plan = result["plan"]
    assert (plan["method"], plan["tune"], plan["name_prior"]) == ("transductive", "head", False)
    assert plan.get("beside", plan["backbone"]) in DINOS
    assert result["counts"]["unlabelled_used"] > 0
    assert fewlabel.evaluate(tmp_path / "run", (images[1500:], labels[1500:]))["accuracy"] > 0.6
