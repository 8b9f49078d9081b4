"""What an earlier release stored must open whole, and what a stranger stored must run no code."""

import json
import shutil
from pathlib import Path

import pytest
from faults.machine import contents, watching

import fewlabel
from fewlabel import FewlabelError
from fewlabel.data.readers.tables import read_table, write_table
from fewlabel.reports import write_report

CLASSES = ["bars", "blocks", "stripes"]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1", tmp_path / "stored")


def answer(table):
    columns = read_table(table)
    write_table(table, columns | {"label": [CLASSES[int(Path(path).stem) % 3] for path in columns["path"]]})
    return table


@pytest.mark.parametrize("run", ["run", "grown"])
def test_a_stored_model_predicts_what_it_did(stored, run):
    fewlabel.predict(stored / run / "model", stored / "pool", out=stored / "now.csv")
    then, now = read_table(stored / f"{run}-predictions.csv"), read_table(stored / "now.csv")
    assert (now["path"], now["label"]) == (then["path"], then["label"])
    for column in (f"p_{name}" for name in CLASSES):
        assert list(map(float, now[column])) == pytest.approx(list(map(float, then[column])), abs=2e-3)


@pytest.mark.parametrize("run", ["run", "grown"])
def test_a_stored_run_gives_its_report_its_suggestions_and_its_settings(stored, run):
    assert "3 classes from 15 labels" in write_report(stored / run).read_text(encoding="utf-8")
    assert len(fewlabel.suggest(stored / run, 4)) == 4
    verb = fewlabel.grow if run == "grown" else fewlabel.train
    again = verb(config=stored / run / "settings.toml", backbone="tiny", steps=2, scores_only=True, out=stored / "new")
    assert (again["counts"]["labelled"], again["counts"]["unlabelled"]) == (15, 12)


def test_stored_labels_keep_their_marks_and_can_be_checked(stored):
    assert fewlabel.check(stored / "grown" / "labels.csv")["counts"]["labelled"] == 20
    assert fewlabel.evaluate(stored / "run", stored / "grown" / "labels.csv")["count"] == 15
    fewlabel.spot_check(stored / "grown", count=3, out=stored / "check.csv")
    assert fewlabel.spot_check(stored / "grown", answers=answer(stored / "check.csv"))["right"] == 3


def test_a_stored_promise_is_withdrawn_when_a_stored_sheet_refutes_it(stored):
    run = stored / "grown"
    result = json.loads((run / "result.json").read_text())
    result["precision"]["guarantee"] = "assumes-same-source"
    (run / "result.json").write_text(json.dumps(result))
    added = [row["path"] for row in fewlabel.spot_check(run, count=5)]
    write_table(stored / "check.csv", {"path": added, "label": ["", "other", "other", "", ""], "source": ["asked"] * 5})
    checked = fewlabel.spot_check(run, answers=stored / "check.csv")
    assert (checked["right"], checked["checked"], checked["added"]) == (0, 3, 0)
    assert "model" not in read_table(run / "labels.csv")["source"]
    assert "is withdrawn" in (run / "report.html").read_text(encoding="utf-8")


def test_a_spot_check_updates_a_report_unless_a_person_has_edited_it(stored):
    report = write_report(stored / "grown")
    fewlabel.spot_check(stored / "grown", count=3, out=stored / "check.csv")
    fewlabel.spot_check(stored / "grown", answers=answer(stored / "check.csv"))
    assert b"Spot check" in report.read_bytes()
    report.write_bytes(edited := report.read_bytes().replace(b"Spot check", b"Our audit"))
    fewlabel.spot_check(stored / "grown", answers=stored / "check.csv")
    assert report.read_bytes() == edited


def test_no_command_writes_over_an_input_or_answers(stored):
    run, pool, ask, ours = stored / "grown", stored / "pool", stored / "ask.csv", stored / "ours.csv"
    fewlabel.suggest(run, 3, out=ask)
    answer(ask)
    fewlabel.predict(run, pool, out=ours)
    shutil.copy(ask, stored / "answers.onnx")
    before = contents(stored)
    for out in ask, pool, pool / "0.png", run / "labels.csv", run / "model" / "model.json", stored / "answers.onnx":
        for command in (
            lambda out: fewlabel.predict(run, pool, out=out),
            lambda out: fewlabel.suggest(run, 2, out=out),
            lambda out: fewlabel.spot_check(run, count=2, out=out),
            lambda out: fewlabel.check(stored / "labelled", out=out),
            lambda out: fewlabel.export(run, out=out),
            lambda out: fewlabel.train(stored / "labelled", backbone="tiny", out=out),
            lambda out: fewlabel.study({"labelled": stored / "labelled", "backbone": "tiny"}, out=out),
        ):
            with pytest.raises(FewlabelError):
                command(out)
    for command in (  # a file that is as we wrote it is safe too while it is an input
        lambda: fewlabel.suggest(run, 2, unlabelled=ours, out=ours),
        lambda: fewlabel.check(stored / "labelled", unlabelled=ours, out=ours),
    ):
        with pytest.raises(FewlabelError, match="is an input"):
            command()
    assert contents(stored) == before


def test_a_strangers_run_runs_no_code(stored):
    run, ran = stored / "grown", []
    (run / "theirs.py").write_text("raise SystemExit('it ran')")
    settings = run / "settings.toml"
    settings.write_text(settings.read_text().replace('method = "supervised"', 'method = "theirs.py:Method"'))
    assert "theirs.py" in settings.read_text()
    with watching(lambda event, arguments: ran.append(arguments) if event == "pickle.find_class" else None):
        assert len(fewlabel.predict(run, stored / "pool")) == 12
        assert len(fewlabel.suggest(run, 2)) == len(fewlabel.spot_check(run, count=2)) == 2
    assert not ran


@pytest.mark.parametrize(
    "change",
    [
        {"tune": "some"},
        {"width": -1},
        {"architecture": {"name": "hf-hub:someone/else", "size": 8}},
        {"architecture": {"name": "vit_tiny_patch16_224", "size": 8, "arguments": {"unheard_of": 1}}},
    ],
)
def test_a_model_that_describes_no_network_is_refused_in_words(stored, change):
    card = stored / "run" / "model" / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(FewlabelError):
        fewlabel.predict(stored / "run", stored / "pool")


def test_a_run_from_a_later_release_is_refused_by_its_number(stored):
    for file in stored / "run" / "result.json", stored / "run" / ".fewlabel":
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 9}))
    with pytest.raises(FewlabelError, match="run format 9"):
        fewlabel.suggest(stored / "run", 2)
    with pytest.raises(FewlabelError, match="run format 9"):
        fewlabel.train(stored / "labelled", backbone="tiny", out=stored / "run")
