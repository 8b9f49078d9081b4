"""``fewlabel label`` hands its options to the loop and the server."""

import json

import pytest
from typer.testing import CliRunner

from fewlabel.cli import app
from fewlabel.errors import FewlabelError
from fewlabel.labelling.views import Goal
from fewlabel.page import server
from fewlabel.page.demo import demo_arguments


def label(words):
    return CliRunner().invoke(app, ["label", *words.split()], catch_exceptions=False)


def test_the_options_arrive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo_arguments(tmp_path / "few", 12)
    served = []
    monkeypatch.setattr(server, "serve", lambda loop, **how: (loop.find("fig"), served.append((loop.status(), how))))
    done = label(
        "few-pictures/pool --labelled few-pictures/examples --classes apple,cherries,lemon,orange,pear,plum,fig "
        "--precision 0.8 --backbone tiny --set descriptions={fig='soft'} --port 8765 --no-browser --out out --json"
    )
    ((status, how),) = served
    assert how == {"port": 8765, "browser": False}
    assert (status.goal, status.images, status.given) == (Goal("precision", 0.8), 12, 6)
    assert {one.name: one.description for one in status.classes}["fig"] == "soft"
    assert json.loads(done.stdout)["counts"]["asked"] == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [("", "Name the images"), ("photos --demo", "its own images"), ("empty --classes a,b --out out", "empty")],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    with pytest.raises(FewlabelError, match=message):
        label(words)
    assert [path.name for path in tmp_path.iterdir()] == ["empty"]
