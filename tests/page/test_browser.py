"""The real page in headless Chromium, with a stand-in who answers from the truth."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from person import answer_screen, find, keys_of_classes, press, running, settled, shown
from playwright.sync_api import expect

from fewlabel.data.readers.tables import read_table
from fewlabel.errors import FewlabelError
from fewlabel.labelling.store import Store
from fewlabel.labelling.views import Goal, Offer
from fewlabel.page.demo import CLASSES, truth


def truth_in(loop):
    return lambda number: truth(int(Path(loop.key(number)).stem))


def truth_on(tab):
    """For a grid, which has the files' names."""
    return lambda number: truth(int(Path(tab.get_attribute(f"[data-id='{number}'] .photo", "title")).stem))


def answers_in(loop):
    return {item.id: item.label for item in loop.browse("answers", count=500).items}


def asked_in(table):
    rows = zip(*map(read_table(table).get, ("path", "label", "source")), strict=True)
    return {int(Path(path).stem): label for path, label, source in rows if source == "asked"}


def test_a_folder_is_labelled_by_keyboard_from_the_first_grid_to_the_table(serving, tabs):
    served = serving(300, accuracy=0.85)
    tab, given, screens = tabs(served.address), {}, []
    while (screen := settled(tab)) != "finished":
        if screen == "checking" and "checking" not in screens:
            (number,) = shown(tab)
            questions = served.call("page").json()["items"]
            assert not any(value for item in questions for key, value in item.items() if key != "id")
            assert Path(served.loop.key(number)).name not in tab.content()
            press(tab, "?")
            assert served.loop.browse("unclear").total == 1
            assert (press(tab, "Backspace"), list(shown(tab))) == ("checking", [number])
            assert served.loop.browse("unclear").total == 0
        screens.append(screen)
        given |= answer_screen(tab, truth_in(served.loop))
    assert (screens[0], screens[-1]) == ("teaching", "checking")
    expect(tab.locator("h1")).to_have_text("Your images are labelled")

    with tab.expect_download() as download:
        tab.get_by_text("Download labels.csv").press("Enter")
    table = served.loop.folder / "labels.csv"
    assert download.value.path().read_bytes() == table.read_bytes()
    assert asked_in(table) == {int(Path(served.loop.key(number)).stem): word for number, word in given.items()}
    columns = read_table(table)
    pool = [(path, label) for path, label in zip(columns["path"], columns["label"], strict=True) if "pool" in path]
    assert len(given) < len(pool) == 300
    assert sum(label == truth(int(Path(path).stem)) for path, label in pool) >= 0.85 * 300
    with tab.expect_popup() as report:
        tab.get_by_text("Open the report").press("Enter")
    expect(report.value.locator("body")).to_contain_text("cherries")

    find(tab, "quit")
    expect(tab.locator("h1")).to_have_text("You can close this tab")
    served.thread.join(60)
    assert not served.thread.is_alive()


def test_the_demo_goes_on_after_a_kill_with_no_files_or_network(tabs, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "no weights")}
    with running("--demo", cwd=tmp_path, env=offline) as (process, address):
        tab = tabs(address)
        saved = answer_screen(tab, truth_on(tab))
        process.kill()
        process.wait()
        tab.keyboard.press("Enter")
        expect(tab.locator("main")).to_contain_text(f"{len(saved)} answers saved")

    with running("fewlabel-fruit", cwd=tmp_path, env=offline) as (process, address):
        tab = tabs(address)
        more = answer_screen(tab, truth_on(tab))
        assert not more.keys() & saved.keys()
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
    asked = asked_in(tmp_path / "fewlabel-fruit" / "labels.csv")
    assert asked == {number: truth(number) for number in asked}
    result = json.loads((tmp_path / "fewlabel-fruit" / "result.json").read_text())
    assert len(asked) == result["counts"]["asked"] == len(saved) + len(more)


def test_no_slip_loses_an_answer_or_counts_one_twice(serving, tabs, monkeypatch):
    served = serving(120)
    tab, stale = tabs(served.address), tabs(served.address)
    settled(tab), settled(stale)
    first, second, *_ = guesses = shown(tab)

    press(tab, "-", "?", "?", "Backspace")
    corrected = guesses | {first: "other", second: "?"}
    tab.reload()
    assert (settled(tab), shown(tab)) == ("teaching", corrected)

    with monkeypatch.context() as full_disk:
        full_disk.setattr(Store, "submit", full)
        press(tab, "Enter")
    expect(tab.locator("#problem")).to_have_text("Not saved. The disk is full.")
    assert (shown(tab), served.loop.status().asked) == (corrected, 0)

    before = served.call("status").json()
    stale.route("**/api/status", lambda route: route.fulfill(json=before))  # it has not noticed yet
    tab.dblclick("#confirm")
    tab.keyboard.down("Enter")
    settled(tab)
    assert served.loop.status().asked == len(guesses)
    tab.keyboard.down("Enter")  # still held
    tab.keyboard.up("Enter")
    press(stale, "Enter")
    expect(stale.locator("#toast")).to_contain_text("had an answer already")
    assert served.loop.status().asked == len(guesses)
    assert answers_in(served.loop)[first] == "other"
    expect(tab.locator("#problem")).to_be_hidden()

    stale.unroute("**/api/status")
    press(tab, "Backspace")
    assert (shown(tab), served.loop.status().asked) == (corrected, 0)
    expect(stale.locator("#asked")).to_have_text("0")


def full(*_):
    raise FewlabelError("The disk is full.")


def test_a_guess_that_was_not_seen_is_not_confirmed(serving, tabs):
    served = serving()
    lost = served.loop.page().items[0].id
    tab = tabs(served.address, 600, 600)
    tab.route(f"**/pictures/{lost}/*", lambda route: route.abort())
    tab.reload()
    settled(tab)
    guesses = shown(tab)
    press(tab, "Enter")
    expect(tab.locator("#toast")).to_contain_text("more images first")
    assert served.loop.status().asked == 0
    while shown(tab) == guesses:
        press(tab, "Enter")
    assert served.loop.status().asked == len(guesses) - 1
    assert lost not in answers_in(served.loop)


def test_classes_are_found_added_renamed_and_merged_and_stay_text(serving, tabs):
    markup = "<img src=x onerror=alert(1)>"
    served = serving(classes=[*CLASSES, *(f"kind {number}" for number in range(93)), "Crème brûlée"])
    tab = tabs(served.address)
    settled(tab)
    first, second, third, *_ = shown(tab)
    tab.keyboard.type("brul\nkind 7\n")
    tab.keyboard.type(f"/{markup}\n")
    expect(tab.locator(".consequence")).to_have_text(served.loop.consequence("add"))
    press(tab, "Enter")
    expect(tab.locator(f"[data-id='{third}'] .verdict")).to_have_text(markup)
    press(tab, "Enter")
    answers = answers_in(served.loop)
    assert [answers[first], answers[second], answers[third]] == ["Crème brûlée", "kind 7", markup]

    find(tab, "rename kind 7")
    tab.keyboard.type("apple\n")
    expect(tab.locator(".refusal")).to_contain_text("apple")
    tab.get_by_label("New name").fill("quince")
    press(tab, "Enter")
    find(tab, "merge creme")
    tab.keyboard.type("quince")
    press(tab, "Tab", "Tab", "Enter")
    find(tab, "describe quince")
    tab.keyboard.type("a hard yellow fruit")
    press(tab, "Enter")
    classes = {one.name: one.description for one in served.loop.status().classes}
    assert (classes["quince"], len(classes)) == ("a hard yellow fruit", 100)
    assert [answers_in(served.loop)[number] for number in (first, second)] == ["quince"] * 2

    press(tab, "?")
    find(tab, "stop here")
    assert settled(tab) == "stopped"
    expect(tab.locator("main")).to_contain_text("1 correction on the last grid")
    expect(tab.locator(".shares")).to_contain_text(markup)
    assert tab.locator("img[src=x]").count() == 0


def test_searching_browsing_zooming_and_the_goal(serving, tabs, monkeypatch):
    served = serving(120)
    tab = tabs(served.address)
    answer_screen(tab, truth_in(served.loop))
    find(tab, "find more plum")
    settled(tab)
    assert shown(tab).keys() == {item.id for item in served.loop.find("plum").items}
    first = next(iter(shown(tab)))
    press(tab, "Space")
    expect(tab.locator(".zoom img")).to_have_attribute("src", f"pictures/{first}/original")
    press(tab, "Space", "=")
    assert shown(tab).keys() == {item.id for item in served.loop.similar(first).items}

    find(tab, "browse your")
    assert settled(tab) == "shelves"
    before, changed = answers_in(served.loop), list(shown(tab))[:2]
    press(tab, "Shift+ArrowRight", "-")
    assert answers_in(served.loop) == before | dict.fromkeys(changed, "other")
    press(tab, "Control+z")
    assert answers_in(served.loop) == before
    find(tab, "browse model")
    settled(tab)
    on_first_page = shown(tab).keys()
    press(tab, "]")
    assert on_first_page.isdisjoint(shown(tab))
    find(tab, "browse unread")
    expect(tab.locator("main")).to_contain_text("Every image so far could be read")

    find(tab, "change the goal")
    tab.keyboard.type("82.5")
    press(tab, "Enter")
    assert served.loop.status().goal.level == 0.825
    assert press(tab, "Escape") in ("teaching", "checking")

    status, offer = served.loop.status, Offer(Goal("accuracy", 0.7), 40)
    monkeypatch.setattr(served.loop, "status", lambda: replace(status(), offer=offer, read=30, error="No <b>room."))
    expect(tab.locator("#problem")).to_have_text("No <b>room.")
    expect(tab.locator("#offer")).to_contain_text("70%")
    expect(tab.locator("progress[aria-label='Images read']")).to_have_attribute("value", "30")
    tab.get_by_text("Take that goal").click()
    settled(tab)
    assert status().goal == offer.goal


@pytest.mark.parametrize(("width", "height"), [(820, 1100), (1180, 740)])
def test_a_tablet_shows_the_whole_grid_and_works_by_touch(serving, tabs, width, height):
    served = serving(classes=[*CLASSES, "1", "fig", "kiwi", "lime", "mango", "melon"])
    tab = tabs(served.address, width, height, has_touch=True, is_mobile=True)
    settled(tab)
    expect(tab.locator(".tile.seen")).to_have_count(24)
    keys = keys_of_classes(tab)
    assert (len({*keys.values()} - {None}), keys["1"], keys["pear"], keys["plum"]) == (14, "1", "p", "l")
    tapped = list(shown(tab))[3:20:8]
    for number in tapped:
        tab.tap(f"[data-id='{number}'] .photo")
    tab.tap(".class[data-name=other] .choice")
    tab.tap("#confirm")
    expect(tab.locator("#asked")).to_have_text("24")
    assert {answers_in(served.loop)[number] for number in tapped} == {"other"}
