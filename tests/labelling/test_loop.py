"""The loop as the page uses it."""

import io
import time

import numpy as np
import pytest
from PIL import Image

from fewlabel import FewlabelError
from fewlabel.api.label import open_loop
from fewlabel.labelling.views import Goal, Item


@pytest.fixture
def loop(photos):
    with open_loop(photos.add(400).folder, accuracy=0.9, background=False, **photos.options) as loop:
        yield loop


def test_in_the_background_it_reads_teaches_checks_and_finishes(photos):
    phases = []
    with open_loop(photos.add(400).folder, accuracy=0.9, **photos.options) as loop:
        with pytest.raises(FewlabelError, match="Another fewlabel"), open_loop(photos.options["out"]):
            pass
        deadline = time.monotonic() + 120
        while (page := loop.page()).phase != "finished":
            assert time.monotonic() < deadline, loop.status()
            phases.append(page.phase)
            loop.answer(photos.answers(loop, page.items), str(len(phases)))
            time.sleep(0.02)
        status = loop.status()
    assert {"teaching", "checking"} <= set(phases)
    assert (status.met, status.read, status.asked + status.added, status.error) == (True, 400, 400, "")
    assert loop.result["counts"]["added"] == status.added


def test_a_reload_a_double_click_and_a_second_tab_count_nothing_twice(loop, photos):
    page = loop.page()
    assert loop.page() == page
    assert {item.id for item in page.items} < set(loop.upcoming())
    answers = photos.answers(loop, page.items)
    assert (loop.answer(answers, "click"), loop.answer(answers, "click")) == (24, 0)
    assert loop.answer(dict.fromkeys(answers, "other"), "stale tab") == 0
    assert {item.id: item.label for item in loop.browse("answers").items} == answers
    assert {item.id: item.label for item in loop.undo().items} == answers
    assert loop.answer(answers, "click") == loop.status().asked == 0  # a late repeat does not undo the undo
    assert not loop.undo().items


def test_a_full_disk_saves_nothing_of_a_page_and_it_can_be_sent_again(loop, photos):
    answers = dict.fromkeys(range(400), "red")
    loop.page()
    loop._sitting.store._db.execute("PRAGMA max_page_count = 1")  # which SQLite raises to the present size
    with pytest.raises(FewlabelError, match="disk is full"):
        loop.answer(answers, "once")
    assert loop.status().asked == 0
    loop._sitting.store._db.execute("PRAGMA max_page_count = 100000")
    assert loop.answer(answers, "once") == 400


def test_check_questions_are_blind_everywhere_and_undo_takes_the_promise_back(loop, photos):
    page = photos.work(loop, until="checking")
    assert page.items == [Item(item.id) for item in page.items]
    shown = [*loop.browse("model", count=400).items, *loop.find("red", 400).items, *loop.similar(0, 400).items]
    assert shown
    assert not {item.id for item in shown} & {item.id for item in page.items}
    photos.work(loop)
    assert loop.status().met
    assert loop.undo().phase == "checking"
    assert not loop.status().met
    assert loop.finish()["counts"]["added"] == 0


def test_find_and_similar_give_open_images_of_the_kind(loop, photos):
    loop.answer(photos.answers(loop, loop.page().items), "first")
    loop.page()
    found = loop.find("green", 10).items
    assert set(photos.answers(loop, found).values()) == {"green"}
    assert set(photos.answers(loop, loop.similar(found[0].id, 5).items).values()) == {"green"}
    assert not any(item.label for item in found)


def test_a_slip_shows_among_the_doubtful_labels_and_can_be_corrected(loop, photos):
    photos.work(loop, until="checking")
    slip = loop.find("red", 1).items[0].id
    loop.answer({slip: "blue"}, "slip")
    loop.finish()
    assert loop.browse("doubtful").items[0].id == slip
    assert loop.correct({slip: "red"}, "mend") == 1
    assert loop.browse("answers", "red").items[0].id == slip
    loop.undo()
    assert loop.browse("answers", "blue").items[0].id == slip


def test_renaming_and_merging_keep_a_promise_and_adding_a_class_withdraws_it(loop, photos):
    photos.work(loop)
    added = loop.status().added
    loop.rename_class("red", "crimson")
    loop.describe_class("crimson", "a red thing")
    assert "promise stands" in loop.merge_classes(["blue", "green"], "cool")
    assert loop.finish()["counts"]["added"] == added
    assert {row["label"] for row in photos.table().values()} == {"cool", "crimson"}
    assert "withdrawn" in loop.add_class("pink")
    assert loop.finish()["counts"]["added"] == 0
    photos.truth = {name: "crimson" if kind == "red" else "cool" for name, kind in photos.truth.items()}
    photos.work(loop)
    assert loop.finish()["accuracy"]["attempts"] == 2


def test_a_merge_ends_a_check_that_is_under_way(loop, photos):
    photos.work(loop, until="checking")
    assert "begins again" in loop.merge_classes(["blue", "green"], "blue")
    photos.truth = {name: kind.replace("green", "blue") for name, kind in photos.truth.items()}
    photos.work(loop)
    assert loop.finish()["accuracy"]["attempts"] == 2


def test_the_same_command_goes_on_after_classes_were_changed(photos):
    with open_loop(photos.add(30).folder, background=False, **photos.options) as loop:
        loop.answer({0: "blue", 1: "green", 2: "red"}, "first")
        loop.merge_classes(["blue", "green"], "cool")
        loop.set_goal(Goal("precision", 0.8))
    with open_loop(photos.folder, background=False, **photos.options) as loop:
        assert [(one.name, one.labelled) for one in loop.status().classes] == [("cool", 2), ("red", 1)]
        assert loop.status().goal == Goal("precision", 0.8)


def test_a_picture_is_fetched_by_id_and_shrunk(loop, photos):
    Image.fromarray(np.zeros((300, 600, 3), np.uint8)).save(loop.key(3))
    sizes = [Image.open(io.BytesIO(loop.picture(3, side).content)).size for side in (100, None)]
    assert sizes == [(100, 50), (600, 300)]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda loop: loop.picture(-1),
        lambda loop: loop.answer({2**70: "red"}, "a"),
        lambda loop: loop.answer({0: "red", 1: "pink"}, "a"),
        lambda loop: loop.page(0),
        lambda loop: loop.browse("answers", start=-1),
        lambda loop: loop.add_class("Other"),
        lambda loop: loop.rename_class("red", "BLUE"),
        lambda loop: loop.merge_classes(["red", "green", "blue"], "all"),
        lambda loop: loop.set_goal(Goal("accuracy", 1.5)),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(photos, mistake):
    with open_loop(photos.add(3).folder, background=False, **photos.options) as loop:
        before = loop.status()
        with pytest.raises(FewlabelError):
            mistake(loop)
        assert loop.status() == before
