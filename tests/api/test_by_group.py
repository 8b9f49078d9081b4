import json
from pathlib import Path

import numpy as np
import pytest
from clips import write_clip
from data.making import picture, save, write
from typer.testing import CliRunner

import fewlabel
from fewlabel import FewlabelError
from fewlabel.cli import app
from fewlabel.reports.evaluation import evaluation_lines

MODEL = Path(__file__).parents[1] / "fixtures/format-1-defaults/student.onnx"
CLASSES = ["angry", "happy", "sad"]
NORTH = "<b>north"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Class folders whose labels agree with the model in the north, and for one image in four in the south."""
    root, rows = tmp_path_factory.mktemp("survey"), []
    pictures = [picture("survey", number) for number in range(80)]
    for number, row in enumerate(fewlabel.predict(MODEL, pictures)):
        site = "south" if number % 2 else NORTH
        label = CLASSES[(CLASSES.index(row["label"]) + (number % 8 in (1, 3, 5))) % 3]
        path = save(root / "images" / label / f"{site[-5:]}_{number}.png", pictures[number])
        rows.append([str(path), label, site, f"p{number // 20}", "old" if number < 40 else ""])
    return root, rows, pictures


def table(path, header, rows):
    return write(path, "\n".join(",".join(row) for row in [header.split(","), *rows]))


def accuracies(scored):
    return {group["name"]: (group["count"], group["accuracy"]) for group in scored["by"]["groups"]}


def test_the_command_scores_each_group_names_the_gap_and_writes_a_report(survey, tmp_path):
    labels = table(tmp_path / "test.csv", "path,label,site,person,age", survey[1])
    arguments = ["evaluate", str(MODEL), str(labels), "--by", "Site"]
    printed = CliRunner().invoke(app, [*arguments, "--out", str(tmp_path / "groups.html")]).stdout
    assert "south: accuracy 25.0% (14.1 to 40.4) on 40 images" in printed
    assert f"Accuracy is 25.0% for south, against 100.0% for {NORTH}" in printed
    page = (tmp_path / "groups.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;north" in page
    assert NORTH not in page
    assert str(survey[0]) not in page
    scored = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert accuracies(scored) == {NORTH: (40, 1), "south": (40, 0.25)}
    assert {key: value for key, value in scored.items() if key != "by"} == fewlabel.evaluate(MODEL, labels)


def test_one_persons_images_are_little_evidence(survey, tmp_path):
    rows = [[*row[:3], row[2] + row[3][-1].replace("2", "0").replace("3", "1")] for row in survey[1]]
    labels = table(tmp_path / "test.csv", "path,label,site,person", rows)
    scored = fewlabel.evaluate(MODEL, labels, by="site", subject="person")
    assert ([group["independent"] for group in scored["by"]["groups"]], scored["by"]["gaps"]) == ([2, 2], [])
    assert "No gap exceeds noise" in evaluation_lines(scored)[-1]
    assert len(fewlabel.evaluate(MODEL, labels, by="subject", subject="person")["by"]["groups"]) == 4


def test_groups_come_from_file_names_a_table_beside_folders_a_list_or_several_columns(survey, tmp_path):
    root, rows, pictures = survey
    expected = {NORTH: (40, 1), "south": (40, 0.25)}
    assert accuracies(fewlabel.evaluate(MODEL, root / "images", by="{site}_*"))["north"] == (40, 1)
    sites = np.array([row[2] for row in rows])
    assert accuracies(fewlabel.evaluate(MODEL, (pictures, [row[1] for row in rows]), by=sites)) == expected
    unnamed = table(tmp_path / "unnamed.csv", "path,mood,site", [row[:3] for row in rows])
    assert accuracies(fewlabel.evaluate(MODEL, unnamed, by="site")) == expected
    crossed = fewlabel.evaluate(MODEL, table(tmp_path / "all.csv", "path,label,site,person,age", rows), by="site,age")
    assert accuracies(crossed)["south, (blank)"] == accuracies(crossed)["south, old"] == (20, 0.25)
    beside = table(root / "images/sites.csv", "path,site", [[row[0], row[2]] for row in rows])
    try:
        assert accuracies(fewlabel.evaluate(MODEL, root / "images", by="site")) == expected
    finally:
        beside.unlink()


def test_clips_take_their_rows_group_and_unreadable_files_are_counted(tmp_path):
    for name in "abc":
        write_clip(tmp_path / f"{name}.mp4", [picture(name, number, side=32) for number in range(6)])
    write(tmp_path / "d.mp4", "")
    rows = [["a.mp4", "sad", "x"], ["b.mp4", "happy", "x"], ["c.mp4", "sad", "y"], ["d.mp4", "sad", "z"]]
    labels = table(tmp_path / "clips.csv", "path,label,site", rows)
    scored = fewlabel.evaluate(MODEL, labels, by="site", fps=10)
    assert [(group["count"], group["independent"]) for group in scored["by"]["groups"]] == [(12, 2), (6, 1)]
    assert evaluation_lines(scored)[-1].endswith("1 of 1 for z.")
    assert list(accuracies(fewlabel.evaluate(MODEL, labels, by="clip"))) == ["a.mp4", "b.mp4", "c.mp4"]


def test_mistakes_are_refused_and_no_file_of_the_users_is_replaced(survey, tmp_path):
    labels = table(tmp_path / "test.csv", "path,label,site,person,age", survey[1])
    mine = write(tmp_path / "mine.html", "mine")
    for keywords, message in (
        ({"by": "sex"}, "no column 'sex'.*It has: path, label, site"),
        ({"by": "{site}-*"}, "matches no file name"),
        ({"by": "{number}.png"}, "one for each image"),
        ({"by": [1, 2]}, "one value for each of the 80"),
        ({"out": mine}, "not as fewlabel wrote it"),
        ({"out": labels}, "web page"),
    ):
        with pytest.raises(FewlabelError, match=message):
            fewlabel.evaluate(MODEL, labels, **keywords)
    assert mine.read_text() == "mine"
    with pytest.raises(FewlabelError, match=r"no column 'site'.*file names"):
        fewlabel.evaluate(MODEL, survey[0] / "images", by="site")
    for _ in range(2):
        fewlabel.evaluate(MODEL, labels, out=tmp_path / "scores")
    assert "Recall" in (tmp_path / "scores/report.html").read_text(encoding="utf-8")
