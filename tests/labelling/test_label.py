"""``fewlabel.label`` with a function that answers."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from stand_ins import CLIPS, EXPRESSIONS, FRUITS, pictures, write_pictures

import fewlabel
from fewlabel import FewlabelError, label


def share_right(photos, rows):
    return np.mean([row["label"] == photos.truth[name] for name, row in rows.items()])


def test_every_image_ends_with_a_label_and_the_table_says_who_made_it(photos, tmp_path):
    photos.add(600, ("blue", "green", "red", "blue", "other"))
    (photos.folder / "broken.png").write_bytes(b"nothing")
    result = label(photos.folder, answer=photos, accuracy=0.9, **photos.options)
    rows, out = photos.table(), photos.options["out"]

    assert rows.pop("broken.png")["problem"] == "not an image"
    assert share_right(photos, rows) >= result["accuracy"]["bound"] >= 0.9
    assert result["accuracy"]["met"]
    assert {name for name, row in rows.items() if row["source"] == "asked"} == {
        Path(path).name for path in photos.asked
    }
    assert result["counts"]["asked"] == len(photos.asked) < 200
    assert (
        result["counts"]["added"] == sum(row["source"] == "model" for row in rows.values()) == 600 - len(photos.asked)
    )
    assert all(row["suggested"] for row in rows.values())
    for row in result["pool_shares"]:
        assert row["interval"][0] <= (0.4 if row["name"] == "blue" else 0.2) <= row["interval"][1] < row["share"] + 0.15
    assert "blue" in (out / "report.html").read_text()

    fewlabel.predict(out, photos.folder, out=tmp_path / "predicted" / "labels.csv")
    predicted = photos.table(tmp_path / "predicted")
    assert np.mean([predicted[name]["label"] == row["suggested"] for name, row in rows.items()]) > 0.97
    assert fewlabel.evaluate(out, out / "labels.csv")["accuracy"] > 0.7
    found = fewlabel.suggest(out, classes="red", count=10)  # though the model has one class more than was named
    assert [photos.truth[Path(row["path"]).name] for row in found].count("red") >= 9

    again = label(out, answer=lambda paths: pytest.fail("nothing is left to ask"))
    assert again["counts"] == result["counts"]


@pytest.mark.usefixtures("stand_ins")
def test_the_names_alone_give_every_image_a_guess(photos, tmp_path):
    folder, out = write_pictures(tmp_path / "fruit", FRUITS, 20, loose=True), tmp_path / "out"
    result = label(
        folder, classes=["lime", "olive", "b"], descriptions={"b": "blueberry"}, answer=photos, questions=0, out=out
    )
    rows = photos.table()
    assert np.mean([rows[f"0-{n}.png"]["suggested"] == ["b", "lime", "olive"][n % 3] for n in range(60)]) > 0.9
    assert not any(row["label"] for row in rows.values())
    assert (result["accuracy"]["guarantee"], result["finished"]) == ("none", False)


@pytest.mark.usefixtures("stand_ins")
def test_faces_get_the_backbone_for_faces(photos, tmp_path):
    folder = write_pictures(tmp_path / "faces", EXPRESSIONS, 10, loose=True)
    plan = label(folder, classes=list(EXPRESSIONS), answer=photos, questions=0, out=tmp_path / "out")["plan"]
    assert (plan["backbone"], plan["face_prompts"]) == (CLIPS[1], True)
    assert np.mean([photos.table()[f"0-{n}.png"]["suggested"] == list(EXPRESSIONS)[n % 3] for n in range(30)]) > 0.8
    assert fewlabel.load(tmp_path / "out").predict_proba(folder).shape == (30, 3)


def test_a_precision_adds_only_classes_and_only_what_is_shown(photos):
    photos.add(900, ("blue", "green", "red", "other"), noise=32)
    result = label(photos.folder, answer=photos, precision=0.9, questions=250, **photos.options)
    added = {name: row for name, row in photos.table().items() if row["source"] == "model"}
    assert len(added) == result["counts"]["added"] > 150
    assert share_right(photos, added) >= result["precision"]["bound"] == 0.9
    assert "other" not in {row["label"] for row in added.values()}
    assert len(photos.asked) <= 250


def test_stopping_early_and_going_on_asks_nothing_twice_even_after_a_move(photos, tmp_path):
    photos.add(300)
    result = label(photos.folder, answer=photos, questions=30, **photos.options)
    rows = photos.table().values()
    assert result["counts"]["asked"] == sum(bool(row["label"]) for row in rows) == 30
    assert all(row["suggested"] for row in rows)
    for name in "photos", "out":
        shutil.move(tmp_path / name, tmp_path / "moved" / name)
    result = label(tmp_path / "moved" / "out", answer=photos)
    assert result["accuracy"]["met"]
    assert len({Path(path).name for path in photos.asked}) == len(photos.asked) == result["counts"]["asked"]


def test_no_old_promise_covers_new_or_replaced_images(photos):
    photos.add(405)
    before = label(photos.folder, answer=photos, accuracy=0.9, **photos.options)["counts"]
    rows = photos.table()
    changed = [Path(photos.asked[0]).name, next(name for name, row in rows.items() if row["source"] == "model")]
    for name in changed:
        photos.draw(name, "other", np.random.default_rng(0))
    photos.add(5)
    new = [*changed, *list(photos.truth)[405:]]

    result = label(photos.folder, answer=photos, questions=0, **photos.options)
    assert {name for name, row in photos.table().items() if not row["label"]} == set(new)
    assert (result["accuracy"]["met"], result["accuracy"]["uncovered"]) == (False, 7)
    result = label(photos.folder, answer=photos, **photos.options)
    assert (result["accuracy"]["met"], result["counts"]["asked"]) == (True, before["asked"] + 6)


def test_many_new_images_get_one_new_check(photos):
    label(photos.add(300).folder, answer=photos, accuracy=0.9, **photos.options)
    result = label(photos.add(400).folder, answer=photos, **photos.options)
    assert (result["accuracy"]["met"], result["accuracy"]["attempts"]) == (True, 2)
    assert result["counts"]["asked"] < 300


def test_arrays_are_asked_about_by_their_index_and_must_be_passed_again(photos):
    images, names = pictures(FRUITS, 10)
    options = photos.options | {
        "classes": list(FRUITS),
        "answer": lambda keys: [names[int(key.split("#")[1])] for key in keys],
    }
    label(images, questions=10, **options)
    with pytest.raises(FewlabelError, match="Pass them again"):
        label(options["out"], answer=photos)
    assert label(images, **options)["counts"]["asked"] == 29  # since one of 30 may be wrong


def test_a_goal_out_of_reach_is_told_early_with_one_within_reach(photos, capsys):
    photos.add(1200, noise=75)
    result = label(photos.folder, answer=photos, accuracy=0.98, questions=120, **photos.options)
    assert result["accuracy"]["expected_answers"] > 500
    assert 0.5 <= result["accuracy"]["within_reach"]["accuracy"] < 0.9
    assert "most of the images by hand" in capsys.readouterr().err


def test_images_that_nobody_could_tell_count_as_wrong(photos):
    photos.add(40)
    photos.truth |= dict.fromkeys(list(photos.truth)[:6], "?")
    result = label(photos.folder, answer=photos, **photos.options)
    assert (result["accuracy"]["met"], result["accuracy"]["bound"], result["counts"]["added"]) == (False, 0.85, 0)
    assert label(photos.folder, answer=photos, accuracy=0.85, **photos.options)["accuracy"]["met"]
    assert all(row["label"] for row in photos.table().values())


def test_it_starts_from_labels_or_from_a_run_and_leaves_the_run_alone(photos, tmp_path):
    photos.add(212)
    for name in list(photos.truth)[200:]:
        shutil.move(photos.folder / name, _made(tmp_path / "given" / photos.truth[name]))
    options = photos.options | {"classes": None}
    result = label(photos.folder, labelled=tmp_path / "given", answer=photos, questions=0, **options)
    rows = photos.table()
    assert result["counts"]["labelled"] == sum(row["source"] == "given" for row in rows.values()) == 12
    assert np.mean([row["suggested"] == photos.truth[name] for name, row in rows.items()]) > 0.85

    run = tmp_path / "run"
    fewlabel.train(
        tmp_path / "given", unlabelled=photos.folder, out=run, backbone="tiny", steps=2, baseline=False, held_folds=0
    )
    before = (run / "result.json").read_bytes()
    result = label(run, answer=photos, accuracy=0.9, backbone="tiny")
    assert (result["counts"]["labelled"], result["counts"]["images"], result["accuracy"]["met"]) == (12, 200, True)
    assert len(photos.table(run / "labelling")) == 212
    assert (run / "result.json").read_bytes() == before


def _made(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def test_a_new_folder_from_old_labels_counts_the_old_attempts(photos, tmp_path):
    photos.add(400, ("blue", "green", "red", "other"))
    first = label(photos.folder, answer=photos, accuracy=0.9, **photos.options)
    options = photos.options | {"out": tmp_path / "second", "labelled": photos.options["out"] / "labels.csv"}
    second = label(photos.folder, answer=photos, accuracy=0.9, **options)
    assert (second["classes"], second["counts"]["labelled"]) == (first["classes"], first["counts"]["asked"])
    assert second["accuracy"]["attempts"] == first["accuracy"]["attempts"] + 1


def test_a_wrong_word_is_refused_and_the_other_answers_are_kept(photos):
    photos.add(40)
    with pytest.raises(FewlabelError, match=r"'gren' is no class\. Did you mean 'green'"):
        label(photos.folder, answer=lambda paths: ["gren", *photos(paths[1:])], **photos.options)
    assert sum(row["source"] == "asked" for row in photos.table().values()) == 23


def test_an_edited_table_is_kept(photos):
    label(photos.add(40).folder, answer=photos, questions=10, **photos.options)
    file = photos.options["out"] / "labels.csv"
    file.write_text(mine := file.read_text() + "my note\n")
    label(photos.folder, answer=photos, questions=20, **photos.options)
    assert [kept.read_text() for kept in file.parent.glob("labels-edited-*.csv")] == [mine]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": None}, "Name the classes"),
        ({"classes": "red"}, "At least two"),
        ({"classes": "red,Red"}, "twice"),
        ({"classes": "red," + "x" * 200}, "1 to 100"),
        ({"descriptions": {"pink": "a rose"}}, "'pink', which is no class"),
        ({"accuracy": 95}, "accuracy cannot be 95"),
        ({"accuracy": 0.9, "precision": 0.9}, "not both"),
        ({"labels_per_class": 3}, "would do nothing"),
        ({"out": None}, "--out"),
        ({"backbone": "no-such-network"}, "no-such-network"),
    ],
)
def test_bad_input_is_refused_and_binds_the_folder_to_nothing(photos, options, message):
    photos.add(6)
    with pytest.raises(FewlabelError, match=message):
        label(photos.folder, answer=photos, **photos.options | options)
    result = label(photos.folder, answer=photos, **photos.options | {"classes": "blue,green,red,white"})
    assert result["counts"]["asked"] == 6


def test_a_folder_with_answers_refuses_what_would_not_fit_them(photos, tmp_path):
    label(photos.add(30).folder, answer=photos, questions=5, **photos.options)
    elsewhere = write_pictures(tmp_path / "fruit", FRUITS, 2)
    for images, options, message in [
        (elsewhere, {}, "other images"),
        (photos.folder, {"classes": "blue,green,rde"}, "and not 'rde'"),
        (photos.folder, {"size": 24}, "was begun with size"),
        (photos.folder, {"out": elsewhere}, "is in use"),
    ]:
        with pytest.raises(FewlabelError, match=message):
            label(images, answer=photos, **photos.options | options)
    assert "pink" in label(photos.options["out"], answer=photos, questions=5, add_classes="pink")["classes"]
    with closing(sqlite3.connect(photos.options["out"] / "answers.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(FewlabelError, match="format 99"):
        label(photos.options["out"], answer=photos)
