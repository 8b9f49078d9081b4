"""What a result opens with, and that its commands can be pasted."""

import re
import shlex
from pathlib import Path

import pytest
from reports.test_report import Page
from shapes import CLASSES, QUICK, shapes, write_shapes
from stand_ins import FRUITS, write_pictures
from typer.testing import CliRunner

import fewlabel
from fewlabel.analysis.metrics import scores
from fewlabel.cli import app
from fewlabel.data.readers.tables import read_table, write_table
from fewlabel.reports.summary import next_command
from fewlabel.runs.advice import next_step, weakest_by_recall
from fewlabel.runs.folder import read_result


def scored(guesses, labels):
    return scores([[guess == label for label in range(4)] for guess in guesses], labels)


def result_with(class_labels, test=None, **more):
    result = {"classes": ["a", "b", "c d", "e"], "class_labels": class_labels, "counts": {"unlabelled": 50}} | more
    return result | ({"test": test, "weakest": weakest_by_recall(test, result["classes"])} if test else {})


def paste(line, capsys):
    """Returns the last command that it proposes."""
    capsys.readouterr()
    done = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
    assert done.exit_code == 0
    return [line for line in done.output.splitlines() if line.startswith("  fewlabel ")][-1]


MIXED = scored([0, 0, 1, 0, 3, 3, 3, 3], [0, 0, 1, 1, 2, 2, 3, 3])


def test_the_weakest_classes_come_with_what_they_are_taken_for():
    assert result_with([5] * 4, MIXED)["weakest"] == [
        {"name": "c d", "recall": 0, "count": 2, "taken_for": "e"},
        {"name": "b", "recall": 0.5, "count": 2, "taken_for": "a"},
    ]
    assert result_with([5] * 4, scored([0, 1, 2], [0, 1, 2]))["weakest"] == []


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (result_with([0] * 4), "suggest 'my run' --random --count 100"),
        (result_with([5, 0, 0, 5]), "suggest 'my run' --class b --class 'c d' --count 100"),
        (result_with([5] * 4, MIXED), "suggest 'my run' --count 100"),
        (result_with([50, 50, 2, 2], MIXED), "suggest 'my run' --class 'c d' --count 100"),
        (result_with([5] * 4, MIXED, class_shares=[0.4, 0.02, 0.3, 0.28]), "suggest 'my run' --class b --count 100"),
        (result_with([5] * 4, scored(*[[0, 1, 2, 3] * 50] * 2)), "export 'my run' --out 'my run/model.onnx'"),
        (result_with([5] * 4, scored(*[[0, 1, 2, 3]] * 2)), "suggest 'my run' --count 100"),
    ],
)
def test_the_next_command_suits_the_result(result, words):
    assert next_command(next_step(result, can_suggest=True), Path("my run")) == f"fewlabel {words}"


def test_the_printed_commands_lead_through_a_second_round(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_shapes(Path("my labels"), 4), write_shapes(Path("pool"), 10, 1, True)
    settings = "--backbone tiny --steps 4 --batch-size 6 --set folds=2 --set baseline=false"
    renamed = """--set 'rename_classes={bars="a $bar"}'"""
    suggest = paste(f"fewlabel train 'my labels' --unlabelled pool {settings} {renamed} --out 'a run'", capsys)
    result = read_result(Path("a run"))
    report = Path("a run/report.html").read_text(encoding="utf-8")
    assert shlex.join(result["next"]["command"]) in re.sub("<.*?>", "", report.partition("</header>")[0])
    assert all(weak["name"] in report.partition("</header>")[0] for weak in result["weakest"])
    assert not any(path in text for path in ("a run", "my labels") for text in (report, str(result["next"])))

    again = paste(suggest, capsys)
    columns = read_table(sheet := Path("a run/suggestions.csv"))
    answers = [result["classes"][int(Path(path).stem.partition("-")[2]) % 3] for path in columns["path"]]
    write_table(sheet, columns | {"label": answers[:9] + [""] * (len(answers) - 9)})
    assert "'a run-round-2'" in paste(again, capsys)
    second = read_result(Path("a run-round-2"))
    assert (second["counts"]["labelled"], second["classes"], second["plan"]["steps"]) == (21, result["classes"], 4)


def test_an_unscored_run_shows_each_class_by_example(tmp_path):
    options = QUICK | {"steps": 40, "method": "supervised", "held_folds": 0, "pool_limit": 60}
    result = fewlabel.train(shapes(6), unlabelled=shapes(20, 1)[0], out=tmp_path / "run", **options)
    assert [each["name"] for each in result["examples"]] == CLASSES
    assert sum(each["count"] for each in result["examples"]) == 60
    page = Page(tmp_path, result)
    for each in result["examples"]:
        shown = each["surest"] + each["least_sure"]
        assert len(shown) == min(12, each["count"])
        assert [one["confidence"] for one in shown] == sorted((one["confidence"] for one in shown), reverse=True)
        assert all((tmp_path / "run" / one["picture"]).is_file() and one["picture"] in page.source for one in shown)
    assert "not scored" in page.text
    assert result["next"]["command"][1] == "export"  # a command could not read the arrays again


def answer(sheet):
    columns = read_table(sheet)
    write_table(sheet, columns | {"label": [true_fruit(path) for path in columns["path"]]})


def true_fruit(path):
    return list(FRUITS)[int(re.findall(r"\d+", Path(path).stem)[-1]) % 3]


@pytest.mark.usefixtures("stand_ins")
def test_from_names_alone_the_printed_commands_lead_to_a_score(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_pictures(Path("pool"), FRUITS, 50, loose=True)
    described = """--set 'descriptions={lime="a green lime"}'"""
    suggest = paste(f"fewlabel train --classes {','.join(FRUITS)} {described} --unlabelled pool --out run", capsys)
    result = read_result(Path("run"))
    page = Page(tmp_path, result)
    assert all(words in page.text for words in ("3 classes from their names", "was not scored", "Unknown"))
    assert [(len(each["surest"]), len(each["least_sure"])) for each in result["examples"]] == [(6, 6)] * 3
    assert [true_fruit(row["path"]) for row in fewlabel.suggest("run", 8, classes="lime")] == ["lime"] * 8

    again = paste(suggest, capsys)
    answer(Path("run/suggestions.csv"))
    assert "a green lime" in again
    paste(again, capsys)
    second = read_result(Path("run-round-2"))
    assert (second["estimate"]["count"], "examples" in second) == (100, False)


@pytest.mark.usefixtures("stand_ins")
def test_a_class_without_labels_is_shown_and_then_found(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_pictures(Path("pool"), FRUITS, 20, 1, loose=True)
    write_pictures(Path("labelled"), {name: FRUITS[name] for name in ("lime", "olive")}, 10)
    suggest = paste("fewlabel train labelled --classes blueberry --unlabelled pool --out run", capsys)
    assert [each["name"] for each in read_result(Path("run"))["examples"]] == ["blueberry"]
    assert "--class blueberry" in suggest
    paste(suggest, capsys)
    assert {true_fruit(path) for path in read_table(Path("run/suggestions.csv"))["path"][:20]} == {"blueberry"}
