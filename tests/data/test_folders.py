import os
import sys

import pytest
from data.making import class_folders, excluded, labels, listing, load, names, picture, read, save, tree, write

from fewlabel.data import limits
from fewlabel.data.readers.folders import read_folder
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import MARKER

links = pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")


def test_clutter_shifts_no_class(tmp_path):
    clean = read(class_folders(tmp_path))
    tree(tmp_path, ".thumbnails/a.png", "__MACOSX/happy/b.png", "happy/.hidden.png", "run/pictures/c.png")
    for name in "happy/._happy0.png", "sad/Thumbs.db", "notes.txt", "budget.csv", f"run/{MARKER}":
        write(tmp_path / name, "a,b\n1,2\n")
    (tmp_path / "angry").mkdir()
    assert read(tmp_path) == clean
    assert listing(tmp_path).classes == ["happy", "sad"]


@links
def test_link_loops_add_nothing_and_rename_nothing(tmp_path):
    root = class_folders(tmp_path / "data")
    clean = read(root)
    save(tmp_path / "outside.png")
    for name, target in {"happy/up": "..", "happy/out": "../..", "alias": "sad", "sad/self": "self"}.items():
        (root / name).symlink_to(target)
    assert read(root) == clean


@links
def test_a_linked_class_folder_keeps_the_links_name(tmp_path):
    root = class_folders(tmp_path / "data")
    (root / "angry").symlink_to(tree(tmp_path / "elsewhere", "a.png"))
    assert read(root)["a.png"] == "angry"


def test_odd_names_and_endings_are_read(tmp_path):
    files = ["gâté/ÉTÉ 1.JPG", "gâté/顔.jpeg", "007/png-inside.jpg", "007/no-ending", "007/a#1"]
    for name in files:
        save(tmp_path / name, format="PNG")
    assert labels(load(tmp_path)) == {name.split("/")[1]: name.split("/")[0] for name in files}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_unicode_is_listed(tmp_path):
    save(class_folders(tmp_path) / "sad" / os.fsdecode(b"caf\xe9.png"), picture("x"))
    assert excluded(load(tmp_path)) == {"caf?.png": "file not found"}


def test_loose_images_beside_class_folders_are_the_pool(tmp_path):
    data = load(tree(class_folders(tmp_path), "loose.png", "unlabelled/more.png"))
    assert data.classes == ["happy", "sad"]
    assert sorted(names(data.pool)) == ["loose.png", "more.png"]


@pytest.mark.parametrize("wrapper", ["", "archive"])
def test_train_val_and_test_are_splits(tmp_path, wrapper):
    for split, count in {"Train": 4, "val": 2, "test": 1}.items():
        class_folders(tmp_path / wrapper / split, count)
    data = load(tmp_path)
    assert (data.classes, len(data.labelled), len(data.validation), len(data.test)) == (["happy", "sad"], 8, 4, 2)


def test_each_role_takes_its_own_split(tmp_path):
    for split, count in {"train": 4, "val": 2, "test": 1}.items():
        class_folders(tmp_path / "set" / split, count)
    whole = tmp_path / "set"
    counts = listing(class_folders(tmp_path / "mine"), unlabelled=[whole], validation=whole, test=whole).counts
    assert (counts.pool, counts.validation, counts.test) == (8, 4, 2)


def test_a_label_draw_gets_no_help_from_an_unnamed_validation_split(tmp_path):
    for split in "train", "val":
        class_folders(tmp_path / split)
    assert listing(tmp_path, labels_per_class=1).counts.validation == 0


def test_our_class_folders_keep_a_models_labels_marked(tmp_path):
    root = tree(tmp_path / "grown", "x/asked-labelled-1-a.png", "x/given-labelled-2-b.png", "y/model-labelled-3-c.png")
    assert list(load(root).labelled.label_sources) == ["asked", "given", "model"]
    assert listing(class_folders(tmp_path / "train", 1, "xy"), test=root).counts.test == 2


def test_trains_can_be_a_class(tmp_path):
    assert listing(class_folders(tmp_path, classes=("bus", "train"))).classes == ["bus", "train"]


def test_images_beside_test_and_a_table_is_refused_with_the_command(tmp_path):
    tree(tmp_path, "images/a.png", "images/b.png", "test/c.png")
    table = write(tmp_path / "labels.csv", "file,label\na.png,x\nb.png,y\n")
    with pytest.raises(FewlabelError, match=r"two ways.*fewlabel train .*labels\.csv"):
        listing(tmp_path)
    assert listing(table).classes == ["x", "y"]
    assert listing(tmp_path, class_level=1).classes == ["images", "test"]


def test_person_then_expression_is_refused_until_settled(tmp_path):
    for person in "ann", "bob":
        class_folders(tmp_path / person, 2)
    with pytest.raises(FewlabelError, match="class_level=2"):
        listing(tmp_path)
    data = load(tmp_path, class_level=2, subject="{subject}/*/*")
    assert (data.classes, len(set(data.labelled.groups))) == (["happy", "sad"], 2)
    assert listing(tmp_path, class_level=1).classes == ["ann", "bob"]
    assert listing(class_folders(tmp_path.with_name("other")), unlabelled=[tmp_path]).counts.pool == 8


def test_a_folder_of_images_with_its_table(tmp_path):
    tree(tmp_path, "images/a.png", "images/b.png", "images/c.png")
    write(tmp_path / "legend.csv", "image,emotion\na.png,x\nb.png,y\n")
    assert read(tmp_path) == {"a.png": "x", "b.png": "y", "c.png": None}


@pytest.mark.parametrize("table", ["data/legend.csv", "photos/legend.csv"])
def test_the_table_may_lie_one_folder_down(tmp_path, table):
    tree(tmp_path, "photos/a.png", "photos/b.png")
    write(tmp_path / table, "image,emotion\na.png,x\nb.png,y\n")
    write(tmp_path / "data" / "settings.json", "3")
    assert read(tmp_path) == {"a.png": "x", "b.png": "y"}


@pytest.mark.parametrize("inner", ["", "images/"])
def test_each_split_may_have_its_table(tmp_path, inner):
    root = tmp_path / "set"
    for split, (first, second) in {"train": "xy", "test": "yx"}.items():
        tree(root / split / inner, "a.png", "b.png", "c.png")
        write(root / split / "metadata.csv", f"file_name,label\n{inner}a.png,{first}\n{inner}b.png,{second}\n")
    data = load(root)
    assert (labels(data), labels(data, "test")) == ({"a.png": "x", "b.png": "y"}, {"a.png": "y", "b.png": "x"})
    assert names(data.pool) == ["c.png"]
    pool = listing(class_folders(tmp_path / "mine", classes="xy"), unlabelled=[root]).roles.pool
    assert not pool.filter(split="test")["name"].str.ends_with("a.png").any()


def test_a_splits_table_never_labels_another_splits_images(tmp_path):
    tree(tmp_path, "train/c.png", "test/a.png", "test/b.png")
    write(tmp_path / "train" / "metadata.csv", "file_name,label\na.png,x\nb.png,y\n")
    with pytest.raises(FewlabelError, match="not in its folder"):
        listing(tmp_path)


def test_archives_and_videos_are_findings_unless_unpacked(tmp_path):
    for name in "dog.zip", "sad/more.tar.gz", "happy.tar.gz", "sad/clip.MOV", "sad/sad0.mov", "sad/sad1.dng":
        write(class_folders(tmp_path) / name, "")
    found = read_folder(tmp_path, DataSettings(), labels_needed=True)
    assert found.form == "class folders, passing over dog.zip, sad/more.tar.gz, sad/clip.MOV"
    assert [(finding["kind"], finding["count"]) for finding in found.findings] == [
        ("passed_over", 2),
        ("passed_over", 1),
    ]


def test_a_table_that_contradicts_the_folders_is_refused_but_predictions_are_not(tmp_path):
    class_folders(tmp_path)
    write(tmp_path / "predictions.csv", "path,label,source\nhappy/happy0.png,sad,model\nhappy/happy1.png,happy,model\n")
    assert read(tmp_path)["happy0.png"] == "happy"
    write(tmp_path / "mine.csv", "path,label\nhappy/happy0.png,sad\nhappy/happy1.png,happy\n")
    with pytest.raises(FewlabelError, match=r"mine\.csv say different things"):
        read(tmp_path)


@pytest.mark.parametrize("pattern", ["{subject}_*_{label}", r"^(?P<subject>\d+)_.*_(?P<label>[a-z]+)\."])
def test_a_pattern_gives_label_and_subject(tmp_path, pattern):
    tree(tmp_path, *(f"{who}/{who}_far_left_{what}.png" for who in ("10", "11") for what in ("content", "contempt")))
    data = load(tmp_path, name_pattern=pattern.replace("*_{", "*_*_{"))
    assert (data.classes, len(set(data.labelled.groups))) == (["contempt", "content"], 2)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ([], {}, "no images"),
        (["a.png", "b.png"], {}, "no labels"),
        (["cat/a.png", "cat/b.png"], {}, "only one class, 'cat'"),
        (["cat/a.png", "cat/b.png", "dog/c.png"], {"labels_per_class": 2}, "'dog' has 1"),
        (["cat/a.png", "dog/c.png"], {"subject": "person"}, "not a column"),
        (["cat/a.png", "dog/c.png"], {"subject": "{subject}_*"}, "matches no file"),
        (["cat/a.png", "dog/c.png"], {"subject": "(("}, "Cannot read the pattern"),
        (["cat/a.png", "dog/c.png"], {"name_pattern": "{label}_*"}, "matches no file"),
        (["cat/a.png", "dog/c.png"], {"drop_classes": "cow"}, "no class cow"),
        (["d/" * (limits.FOLDER_DEPTH + 1) + "a.png"], {}, "deeper than the limit"),
    ],
)
def test_bad_input_is_refused_before_decoding(tmp_path, files, options, message):
    with pytest.raises(FewlabelError, match=message):
        listing(tree(tmp_path, *files), **options)


def test_a_missing_path_and_an_archive_are_named(tmp_path):
    with pytest.raises(FewlabelError, match="nowhere' does not exist"):
        listing(tmp_path / "nowhere")
    with pytest.raises(FewlabelError, match="Unpack"):
        listing(write(tmp_path / "faces.zip", "PK"))
