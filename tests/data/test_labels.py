import numpy as np
import pytest
from data.making import class_folders, excluded, found, labels, listing, load, names, save, tree, write

from fewlabel.data.inputs import load_labelled
from fewlabel.data.labels.names import plain_name
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError


def table(path, *rows):
    tree(path.parent, *{row.split(",")[0] for row in rows})
    return write(path, "\n".join(["path,label,source", *rows]))


def test_plain_names():
    given = ["Happiness", "maple_tree", "PickupTruck", "content", "contempt", "007"]
    assert list(map(plain_name, given)) == ["happy", "maple tree", "pickup truck", "content", "contemptuous", "007"]


def test_case_and_spaces_make_one_class(tmp_path):
    source = table(tmp_path / "a.csv", "1.png,Happy", "2.png,HAPPY", "3.png,happy ", "4.png,Happy", "5.png,sad")
    assert listing(source).classes == ["Happy", "sad"]


def test_synonyms_join_sources_but_not_folders_of_one_source(tmp_path):
    first = class_folders(tmp_path / "1", classes=("happy", "angry", "content"))
    second = class_folders(tmp_path / "2", classes=("Happiness", "anger", "contempt"))
    assert listing(first, second).classes == ["angry", "contempt", "content", "happy"]
    both = class_folders(tmp_path / "3", classes=("happy", "happiness"))
    assert listing(both).classes == ["happiness", "happy"]
    assert "happiness" in listing(first, both).classes


def test_test_classes_are_matched_by_name_not_position(tmp_path):
    test = class_folders(tmp_path / "test", 1, ["Sadness"])
    assert labels(load(class_folders(tmp_path / "train"), test=test), "test") == {"Sadness0.png": "sad"}


def test_classes_are_merged_renamed_and_dropped_in_every_role(tmp_path):
    train = class_folders(tmp_path / "train", 1, ["1", "angry", "sad", "fear"])
    test = class_folders(tmp_path / "test", 1, ["1", "anger", "afraid"])
    edits = {"rename_classes": {"1": "good"}, "merge_classes": {"bad": ["Angry", "sad"]}, "drop_classes": "fear"}
    data = load(train, test=test, **edits)
    assert labels(data) == {"10.png": "good", "angry0.png": "bad", "sad0.png": "bad"}
    assert labels(data, "test") == {"10.png": "good", "anger0.png": "bad"}
    assert set(excluded(data)) == {"fear0.png", "afraid0.png"}
    assert list(load_labelled(test, data.classes, DataSettings(**edits), 16).labels) == list(data.test.labels)


def test_a_test_class_that_training_lacks(tmp_path):
    train, test = class_folders(tmp_path / "train"), class_folders(tmp_path / "test", 2, ["happy", "bored"])
    with pytest.raises(FewlabelError, match=r"lacks: bored .*shared_classes=true"):
        listing(train, test=test)
    assert listing(train, test=test, shared_classes=True).counts.test == 2
    with pytest.raises(FewlabelError, match="shares no class"):
        listing(train, test=class_folders(tmp_path / "other", 1, ["cat"]), shared_classes=True)


def test_a_stray_test_class_too_small_to_move_the_score_is_listed(tmp_path):
    test = np.zeros((300, 4, 4, 3), np.uint8), ["happy"] * 299 + ["bored"]
    data = load(class_folders(tmp_path), test=test)
    assert (len(data.test), found(data)["unknown_classes"]) == (299, 1)


def test_the_majority_wins_and_ties_are_set_aside(tmp_path):
    first = table(tmp_path / "a.csv", "1.png,x", "2.png,x", "3.png,x", "4.png,x", "5.png,y")
    second = table(tmp_path / "b.csv", "1.png,x", "2.png,y", "2.png,Y", "3.png,y", "4.png,")
    data = load(first, second, first)
    assert labels(data) == {"1.png": "x", "2.png": "y", "4.png": "x", "5.png": "y"}
    assert (excluded(data), len(data.pool)) == ({"3.png": "its labels are tied"}, 0)
    assert (data.findings[0]["kind"], data.findings[0]["value"]) == ("label_disagreement", 0.6667)


def test_a_models_label_trains_but_never_outvotes_or_scores(tmp_path):
    rows = "1.png,x,model", "1.png,x,model", "1.png,y,asked", "2.png,x,model", "3.png,y,given"
    source = table(tmp_path / "set" / "labels.csv", *rows)
    data = load(source)
    assert labels(data) == {"1.png": "y", "2.png": "x", "3.png": "y"}
    assert list(data.labelled.label_sources) == ["asked", "model", "given"]
    train = class_folders(tmp_path / "train", 1, "xy")
    for role in "test", "validation":
        assert list(labels(load(train, **{role: source}), role)) == ["1.png", "3.png"]
    with pytest.raises(FewlabelError, match="A model made all"):
        listing(train, test=table(tmp_path / "guess.csv", "9.png,x,model"))


def test_labelled_images_in_the_pool_folder_count_as_labelled(tmp_path):
    pool = tree(tmp_path / "pool", "1.png", "2.png", "3.png", "4.png")
    source = table(tmp_path / "a.csv", "pool/1.png,x", "own.png,y", "twin.png,y")
    (tmp_path / "twin.png").write_bytes((pool / "2.png").read_bytes())
    data = load(source, unlabelled=[pool])
    assert sorted(names(data.pool)) == ["3.png", "4.png"]
    assert dict(zip(names(data.labelled), data.labelled_in_pool, strict=True)) == {
        "1.png": 1,
        "twin.png": 1,
        "own.png": 0,
    }


def test_the_draw_hides_the_other_labels(tmp_path):
    data = load(class_folders(tmp_path, 10), labels_per_class=2)
    assert list(np.bincount(data.labelled.labels)) == [2, 2]
    assert (set(data.pool.labels), set(data.pool.label_sources), data.pool_total) == ({-1}, {""}, 16)
    assert [name.startswith("sad") for name in names(data.pool)] == list(data.hidden_labels)
    assert not set(data.pool.keys) & set(data.labelled.keys)


def test_the_draw_depends_on_the_seed_alone_and_pool_limits_nest(tmp_path):
    sources = listing(class_folders(tmp_path, 10), labels_per_class=2)
    small, large = sources.load(8, 5), sources.load(24, 12)
    assert names(small.labelled) == names(large.labelled) != names(load(tmp_path, labels_per_class=2, seed=1).labelled)
    assert (names(small.pool), len(large.pool), small.pool_total) == (names(large.pool)[:5], 12, 16)
    assert (sources.counts.labelled, sources.counts.pool) == (4, 16)


def test_a_named_pool_is_the_whole_pool(tmp_path):
    pool = tree(tmp_path / "pool", "deep/er/1.png")
    assert names(load(class_folders(tmp_path / "train"), unlabelled=[pool], labels_per_class=1).pool) == ["1.png"]


def test_answers_come_on_top_of_the_draw(tmp_path):
    answers = table(tmp_path / "ask" / "ask.csv", "1.png,happy,asked")
    assert len(load(class_folders(tmp_path / "train"), answers, labels_per_class=1).labelled) == 3


@pytest.mark.parametrize("seed", range(4))
def test_the_draw_replaces_what_is_unfit(tmp_path, seed):
    train, test = class_folders(tmp_path / "train", 2), class_folders(tmp_path / "test", 2)
    write(train / "sad" / "broken.png", "x")
    save(train / "sad" / "blank.png", np.zeros((9, 9), np.uint8))
    (train / "sad" / "leak.png").write_bytes((test / "sad" / "sad0.png").read_bytes())
    (train / "sad" / "twin.png").write_bytes((train / "sad" / "sad0.png").read_bytes())
    drawn = load(train, test=test, labels_per_class=2, seed=seed).labelled
    assert set(drawn.hashes) == set(load(train, test=test).labelled.hashes)
    assert len(drawn) == 4
    class_folders(train, 3, ["happy"])
    with pytest.raises(FewlabelError, match=r"usable.*'sad' has 2"):
        load(train, test=test, labels_per_class=3, seed=seed)


def test_a_persons_label_in_a_row_that_grow_refused_trains_but_is_no_fair_draw(tmp_path):
    tree(tmp_path, "a.png", "b.png", "c.png")
    rows = "a.png,sad,given,,0,\nb.png,happy,model,0.9,1,\nc.png,happy,,0.4,,not sure enough\n"
    table = write(tmp_path / "labels.csv", f"path,label,source,confidence,round,problem\n{rows}")
    assert list(load(table).labelled.label_sources) == ["given", "model", "asked"]


def test_a_mistyped_class_is_pointed_out_and_one_image_is_singular(tmp_path):
    tree(class_folders(tmp_path, 4), "hapy/1.png")
    write(tmp_path / "sad" / "broken.png", "")
    assert [finding["message"] for finding in load(tmp_path).findings] == [
        "1 image cannot be read.",
        "Rare class, beside the largest with 4 labels: hapy (1, perhaps a slip for happy).",
    ]
