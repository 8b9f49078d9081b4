"""Every verb on video files, and the commands of their pages in the manual."""

import re
from pathlib import Path

import numpy as np
import pytest
from api.test_doc_commands import DOCS, commands, run
from clips import write_clip
from data.making import write
from matplotlib.cbook import get_sample_data
from PIL import Image
from shapes import CLASSES, QUICK, shapes, write_shapes

import fewlabel
from fewlabel import FewlabelError
from fewlabel.data.readers.tables import read_table, write_table
from fewlabel.growing import report_data
from fewlabel.reports import timeline


def film(path, labels, seed):
    """Ten frames a second, of these classes in turn."""
    pictures = shapes(len(labels), seed)[0].reshape(len(labels), 3, 16, 16, 3)
    return write_clip(path, list(pictures[range(len(labels)), labels]), options={"crf": "10"})


def class_clips(folder, count, seed):
    for number in range(3 * count):
        film(folder / CLASSES[number % 3] / f"{number}.mp4", [number % 3] * 10, seed + number)
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("video")
    settings = QUICK | {"steps": 80, "baseline": False, "folds": 2, "method": "supervised"}
    fewlabel.train(class_clips(root / "clips", 2, 0), fps=10, out=root / "run", **settings)
    return root / "run"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report_data, "_MAPPED_GIVEN", 5)
    monkeypatch.setattr(report_data, "MAPPED_POOL", 10)


def test_a_model_learns_from_clips_and_smoothing_removes_a_flicker(model):
    labels = [0] * 4 + [2] + [0] * 5 + [1] * 10
    clip = film(Path("<b>clip.mp4"), labels, 99)
    rows = fewlabel.predict(model, clip, fps=10)
    assert [(row["seconds"], row["label"]) for row in rows] == [(n / 10, CLASSES[k]) for n, k in enumerate(labels)]
    assert "track" not in rows[0]
    fewlabel.predict(model, clip, fps=10, smooth=0.4, timeline="page.html", out="smooth.csv")
    assert read_table(Path("smooth.csv"))["label"] == ["bars"] * 10 + ["blocks"] * 10
    page = Path("page.html").read_text(encoding="utf-8")
    assert re.findall("<title>(b.*?)</title>", page) == ["bars, 0:00.0 to 0:01.0", "blocks, 0:01.0 to 0:02.0"]
    assert "<h2>&lt;b&gt;clip.mp4</h2>" in page


def test_flagged_frames_are_counted_for_their_group(model):
    film(Path("clips/bars/real_0.mp4"), [0] * 4, 40)
    write_clip(Path("clips/blocks/dark_0.mp4"), [np.zeros((16, 16, 3), np.uint8)] * 4)
    scored = fewlabel.evaluate(model, "clips", by="{group}_*", fps=10, out="groups.html")
    dark, real = (group["unfamiliar"] for group in scored["by"]["groups"])
    assert (dark, dark + real) == (4, scored["unfamiliar"])
    assert "unlike the training images" in Path("groups.html").read_text(encoding="utf-8")


def test_a_timeline_is_bounded_and_replaces_nothing_of_the_users(model, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_TRACKS", 2)
    monkeypatch.setattr(timeline, "_STEPS", 2)
    write(class_clips(Path("clips"), 1, 50) / "broken.mp4", "")
    fewlabel.predict(model, "clips", timeline="page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert (page.count('class="track"'), "1 more" in page, "damaged header" in page) == (2, True, True)
    with pytest.raises(FewlabelError, match="not as fewlabel wrote it"):
        fewlabel.predict(model, "clips", timeline=write(Path("mine.html"), "mine"), out="rows.csv")
    assert not Path("rows.csv").exists()
    with pytest.raises(FewlabelError, match="there is none"):
        fewlabel.predict(model, shapes(1)[0], timeline="other.html")


def test_frames_can_be_suggested_answered_and_trained_on():
    write_shapes(Path("labelled"), 4), film(Path("pool.mkv"), [0, 1, 2] * 10, 7)
    run(["check", "labelled", "--unlabelled", "pool.mkv", "--fps", "10"])
    run(["grow", "labelled", "--unlabelled", "pool.mkv", "--fps", "10", "--out", "grown"])
    assert sum("pool.mkv#" in path for path in read_table(Path("grown/labels.csv"))["path"]) == 30
    fewlabel.suggest("grown", count=5, out="ask.csv")
    asked = read_table(Path("ask.csv"))
    assert all(Path(preview).is_file() for preview in asked["preview"])
    write_table(Path("ask.csv"), asked | {"label": [CLASSES[int(path.split("#")[1]) % 3] for path in asked["path"]]})
    result = fewlabel.train(["labelled", "ask.csv"], out="again", baseline=False, folds=2, **QUICK)
    assert result["counts"]["labelled"] == 17


def test_the_frames_of_one_clip_can_be_labelled_in_two_sittings():
    colours, rng = np.array([(60, 70, 190), (190, 70, 60)]), np.random.default_rng(0)
    frames = colours[np.arange(40) // 20, None, None] + rng.normal(0, 20, (40, 16, 16, 3))
    clip = write_clip(Path("one.mp4"), list(frames.clip(0, 255).astype(np.uint8)))

    def person(paths):
        return ["blue" if int(path.rpartition("#")[2]) < 20 else "red" for path in paths]

    fewlabel.label(clip, classes="blue,red", fps=10, answer=person, questions=6, out="out", backbone="tiny")
    assert fewlabel.label("out", answer=person)["finished"]
    table = read_table(Path("out/labels.csv"))
    assert (len(table["path"]), table["label"]) == (40, person(table["path"]))
    assert [row["label"] for row in fewlabel.predict("out", clip, fps=0.5)] == ["blue", "red"]


def test_the_video_page(model):
    Path("run").symlink_to(model)
    portrait = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).resize((128, 150))
    write_clip(Path("interview.mp4"), [np.asarray(portrait)] * 4)
    class_clips(Path("clips"), 2, 10), class_clips(Path("test-clips"), 1, 20), class_clips(Path("recordings"), 2, 30)
    for command in commands("video.md"):
        run(command)
    assert read_table(Path("frames.csv"))["seconds"] == ["0.0", "0.2"]
    assert read_table(Path("faces.csv"))["track"] == ["1"] * 4
    assert "Track 1" in Path("timeline.html").read_text(encoding="utf-8")


def test_the_evaluating_page(model, capsys):
    Path("run").symlink_to(model)
    paths = sorted(write_shapes(Path("test"), 4, 3).resolve().glob("*/*"))
    columns = {"path": paths, "label": [path.parent.name for path in paths]}
    write_table(Path("test.csv"), columns | {"site": ["north", "south"] * 6, "person": [*"abcdef"] * 2})
    for command in commands("evaluating.md"):
        run(command)
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / "evaluating.md").read_text(encoding="utf-8"), re.DOTALL)
    exec(code)
    assert "south 6" in capsys.readouterr().out
    assert Path("sites.html").is_file()
