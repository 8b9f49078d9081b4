"""The default recipe under a time budget, with real pretrained weights. The downloads come to 1.0 GB."""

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


def test_real_faces_get_a_tuned_student_that_the_class_names_carry_far(real_data, tmp_path):
    fer = real_data("fer2013") / "fer2013"
    download(*CLIPS)
    labelled = [file for folder in sorted(fer.glob("train/*")) for file in sorted(folder.iterdir())[:5]]
    pool = sorted({*fer.glob("train/*/*.jpg")} - {*labelled})[::54]
    test = table(tmp_path / "test.csv", sorted(fer.glob("test/*/*.jpg"))[::12])

    # The default budget would choose a slower backbone. This one still lets a busy machine tune the fastest.
    result = fewlabel.train(
        table(tmp_path / "labelled.csv", labelled),
        unlabelled=table(tmp_path / "pool.csv", pool),
        minutes=5,
        out=tmp_path / "run",
    )
    plan = result["plan"]
    assert (plan["method"], plan["name_prior"], plan["backbone"] in CLIPS) == ("noisy-student", True, True)
    assert plan["tune"] == ("last:4" if plan["device"] == "cpu" else "all")
    assert result["counts"]["unlabelled_used"] > 0
    assert fewlabel.evaluate(tmp_path / "run", test)["accuracy"] > 0.42  # without the names, it is about 0.3


def test_real_digits_get_a_self_trained_head_on_dinov2(tmp_path):
    download(CLIPS[0], DINOS[0])
    images, labels = load_digits(return_X_y=True)
    images = images.reshape(-1, 8, 8) / 16

    result = fewlabel.train(
        (images[:1500:10], labels[:1500:10]), unlabelled=images[:1500], minutes=1, out=tmp_path / "run"
    )
    plan = result["plan"]
    assert (plan["method"], plan["tune"], plan["name_prior"]) == ("self-training", "head", False)
    assert plan["backbone"] in DINOS
    assert result["counts"]["unlabelled_used"] > 0
    assert fewlabel.evaluate(tmp_path / "run", (images[1500:], labels[1500:]))["accuracy"] > 0.6
