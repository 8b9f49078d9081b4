import json
import shutil

import numpy as np
import pytest
from data.making import class_folders, excluded, found, labels, load, names, picture, save, tree, write
from hypothesis import given
from hypothesis import strategies as st

import fewlabel
from fewlabel.data.checks import copies
from fewlabel.data.labels.folds import folds
from fewlabel.data.readers.tables import read_table
from fewlabel.errors import FewlabelError


def frames(name, count, side=64):
    """A slow pan with sensor noise."""
    scene, rng = picture(name, side=side + count), np.random.default_rng(0)
    return [
        (scene[:side, at : at + side] + rng.normal(0, 2, (side, side, 3))).clip(0, 255).astype(np.uint8)
        for at in range(count)
    ]


@pytest.fixture
def spoiled(tmp_path):
    train, test = class_folders(tmp_path / "train", 5), class_folders(tmp_path / "test")
    write(train / "sad" / "broken.png", "not a picture")
    save(train / "sad" / "blank.png", np.full((9, 9, 3), (0, 0, 200), np.uint8))
    shutil.copy(train / "sad" / "sad0.png", train / "sad" / "twin.png")
    shutil.copy(train / "sad" / "sad1.png", train / "happy" / "conflict.png")
    shutil.copy(test / "sad" / "sad0.png", train / "sad" / "leak.png")
    return train, test


def test_each_fault_is_found_acted_on_and_listed(spoiled, tmp_path):
    data = load(spoiled[0], test=spoiled[1])
    assert found(data) == {"unreadable": 1, "blank": 1, "exact_copies": 2, "conflicting_labels": 1, "test_copies": 1}
    assert set(excluded(data)) == {"broken.png", "blank.png", "twin.png", "conflict.png", "sad1.png", "leak.png"}
    assert (len(data.labelled), len(data.test)) == (9, 6)
    data.write_excluded(tmp_path / "excluded.csv")
    assert "train/sad/leak.png" in read_table(tmp_path / "excluded.csv")["path"]
    assert fewlabel.check(spoiled[0], test=spoiled[1])["findings"] == data.findings
    assert ".png" not in json.dumps(data.findings)


@pytest.mark.parametrize(
    ("switch", "kept"),
    [
        ("drop_blank", {"blank.png"}),
        ("drop_copies", {"twin.png"}),
        ("drop_conflicts", {"conflict.png", "sad1.png"}),
        ("drop_leaks", {"leak.png"}),
    ],
)
def test_each_action_can_be_turned_off(spoiled, switch, kept):
    usual, lenient = load(spoiled[0], test=spoiled[1]), load(spoiled[0], test=spoiled[1], **{switch: False})
    assert set(excluded(usual)) - set(excluded(lenient)) == kept
    assert found(usual) == found(lenient)


def test_unreadable_images_can_stop_the_run(spoiled):
    with pytest.raises(FewlabelError, match=r"broken\.png: not an image"):
        load(spoiled[0], skip_unreadable=False)


def test_a_class_with_nothing_usable_is_refused(tmp_path):
    write(class_folders(tmp_path) / "angry" / "1.png", "")
    with pytest.raises(FewlabelError, match=r"angry.*empty file"):
        load(tmp_path)


def test_the_majority_of_exact_copies_keeps_its_label(tmp_path):
    for name in "happy/a.png", "sad/b.png", "sad/c.bmp":
        save(class_folders(tmp_path) / name, picture("same"))
    assert {name: label for name, label in labels(load(tmp_path)).items() if len(name) == 5} == {"b.png": "sad"}


@pytest.mark.parametrize("role", ["test", "validation"])
def test_no_form_of_a_held_out_image_is_trained_on(tmp_path, role):
    train, held = class_folders(tmp_path / "train"), class_folders(tmp_path / "held")
    first, second = frames("clip", 2)
    save(held / "sad" / "original.png", first)
    for folder in train / "sad", tmp_path / "pool":
        save(folder / "other-format.bmp", first)
        save(folder / "saved-again.jpg", first, quality=85)
        save(folder / "larger.png", first.repeat(2, 0).repeat(2, 1))
    save(tmp_path / "pool" / "next-frame.png", second)
    data = load(train, unlabelled=[tree(tmp_path / "pool", "fine.png")], **{role: held})
    assert (len(data.labelled), names(data.pool), len(getattr(data, role))) == (6, ["fine.png"], 7)


@pytest.mark.parametrize("seed", range(3))
def test_a_labelled_near_copy_of_a_test_image_goes_unless_asked_to_stay_and_needed(tmp_path, seed):
    train, test = class_folders(tmp_path / "train", 3, ["happy"]), class_folders(tmp_path / "test")
    class_folders(train, 1, ["sad"])
    first, *later = frames("clip", 2)
    save(test / "sad" / "original.png", first)
    save(train / "sad" / "near.png", later[0] // 2)
    save(train / "sad" / "nearer.png", first // 2)

    def near_copies(**settings):
        return sum("near" in name for name in names(load(train, test=test, seed=seed, **settings).labelled))

    assert [near_copies(labels_per_class=count, drop_near_leaks=False) for count in (1, 2, 3, None)] == [0, 1, 2, 2]
    assert near_copies() == 0


def test_a_test_image_does_not_validate(tmp_path):
    held = class_folders(tmp_path / "held")
    assert len(load(class_folders(tmp_path / "train"), validation=held, test=held).validation) == 0


def test_video_frames_share_a_group_and_cost_no_label(tmp_path):
    for clip in range(4):
        for number, frame in enumerate(frames(clip, 8)):
            save(tmp_path / "xy"[number // 4] / f"{clip}-{number}.png", frame)
    data = load(tmp_path)
    assert (len(data.labelled), found(data)["near_copies"]) == (32, 28)
    assert len({(name[0], group) for name, group in zip(names(data.labelled), data.labelled.groups, strict=True)}) == 4
    assert len(set(data.labelled.groups)) == 4
    assert len(set(load(tmp_path, near_copies=False).labelled.groups)) == 32


def test_colour_variants_share_a_group_and_cost_no_label(tmp_path):
    tints = {"red": (1, 0.3, 0.3), "green": (0.3, 1, 0.3), "blue": (0.3, 0.3, 1)}
    for shape in range(4):
        for colour, tint in tints.items():
            split = "test" if (shape, colour) == (0, "red") else "train"
            save(tmp_path / split / colour / f"{shape}.png", (picture(shape)[..., :1] * tint).astype(np.uint8))
    data = load(tmp_path, drop_near_leaks=False)
    assert (len(data.labelled), len(set(data.labelled.groups)), found(data)["near_test_copies"]) == (11, 4, 2)


def test_classes_that_all_look_alike_are_not_copies():
    rng = np.random.default_rng(0)
    classes = np.arange(60) % 2
    images = (np.array([picture(name) for name in classes.tolist()]) + rng.normal(0, 8, (60, 16, 16, 3))).clip(0, 255)
    data = load((images[:40], classes[:40]), test=(images[40:], classes[40:]), labels_per_class=5)
    assert (len(data.pool), len(set(data.labelled.groups)), len(set(data.test.groups))) == (30, 10, 20)
    assert found(data)["uniform_classes"] == 10


def test_tiny_drawings_are_never_near_copies():
    from sklearn.datasets import load_digits

    images, digits = load_digits().images * 15, load_digits().target
    assert not load((images[:400], digits[:400]), test=(images[400:800], digits[400:800])).findings


def test_the_linear_search_finds_planted_copies_among_many():
    rng = np.random.default_rng(0)
    outlines = rng.standard_normal((6000, 64), np.float32)
    outlines[:200] = outlines[-200:] + 0.2 * rng.standard_normal((200, 64), np.float32)
    cluster = copies.clusters(6000, copies._search(outlines / np.linalg.norm(outlines, axis=1, keepdims=True)))
    assert (cluster[:200] == cluster[-200:]).mean() > 0.98
    assert len(set(cluster)) >= 5800


@pytest.mark.parametrize("pattern", ["{subject}_*", r"^(p\d)_", r"p\d"])
def test_subjects_group_and_test_subjects_in_training_are_reported(tmp_path, pattern):
    train = tree(tmp_path / "train", "x/p1_a.png", "y/p1_b.png", "x/p2_a.png")
    test = tree(tmp_path / "test", "x/p2_c.png", "y/p3_c.png")
    data = load(train, unlabelled=[tree(tmp_path / "pool", "p1_d.png")], test=test, subject=pattern)
    assert list(data.labelled.groups == data.pool.groups[0]) == [True, False, True]
    assert found(data)["test_subjects"] == 1


def test_rare_classes(tmp_path):
    class_folders(class_folders(tmp_path, 6), 1, ["angry"])
    assert "angry (1)" in load(tmp_path).findings[0]["message"]
    assert not load(tmp_path, check_rare=False).findings


def test_a_foreign_pool_is_told_from_a_like_one():
    images = np.array([picture(number) for number in range(120)])
    labelled = images[:60], np.arange(60) % 2
    assert found(load(labelled, unlabelled=[images[60:]]))["foreign_pool"] == 0
    assert found(load(labelled, unlabelled=[images[60:, ..., 0]]))["foreign_pool"] == 60
    assert "foreign_pool" not in found(load(labelled, unlabelled=[images[60:, ..., 0]], check_foreign=False))


@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 20)), max_size=60), st.integers(2, 5), st.integers(0, 9))
def test_folds_keep_groups_whole(rows, count, seed):
    classes, groups = np.array(rows, np.int64).reshape(-1, 2).T
    fold = folds(classes, groups, count, seed)
    assert len(set(zip(groups, fold, strict=True))) == len(set(groups))
    assert set(fold) == set(range(min(count, len(set(groups)))))
    assert list(fold) == list(folds(classes, 1000 - groups, count, seed))


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.integers(2, 5))
def test_folds_of_single_images_are_stratified(classes, count):
    classes = np.array(classes)
    fold = folds(classes, np.arange(len(classes)), count, seed=0)
    assert all(np.ptp(np.bincount(fold[classes == name], minlength=count)) <= 1 for name in set(classes))


def test_folds_follow_the_seed():
    draws = [list(folds(np.zeros(30), np.arange(30), 3, seed)) for seed in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]
