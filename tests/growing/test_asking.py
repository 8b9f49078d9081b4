import json

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import fewlabel
from fewlabel import FewlabelError
from fewlabel.cli import app
from fewlabel.data.formats import label_studio
from fewlabel.data.listing import Sources, list_sources
from fewlabel.data.readers.tables import write_table
from fewlabel.data.settings import DataSettings
from fewlabel.growing.samples import find_sample
from fewlabel.growing.task import Task
from fewlabel.runtime.seeds import derive_seed


def task_with(world, *answers, pool=None, side=16):
    sources = Sources([world.given, *answers], [pool or world.pool])
    listing = list_sources(sources, DataSettings(near_copies=False), 0)
    return Task.of(listing.load(side), listing.roles)


def command(*words):
    outcome = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert outcome.exit_code == 0
    return outcome.stdout


def test_answers_to_suggestions_train_but_never_calibrate(world, grown, tmp_path):
    command("suggest", grown[0], "--count", 30, "--out", ask := tmp_path / "ask.csv")
    rows = world.rows(ask)
    assert len({row["path"] for row in rows}) == 30
    assert all(row["label"] == "" and row["suggested"] in world.classes and "pool-" in row["path"] for row in rows)
    assert len(task_with(world, ask).labelled) == 240  # a guess is no answer

    result = world.grow(tmp_path / "run", world.answer(ask), calibration="held-out")
    assert (result["counts"]["labelled"], result["precision"]["calibration_labels"]) == (270, 240)
    assert sum(row["source"] == "asked" for row in world.rows(tmp_path / "run" / "labels.csv")) == 30
    assert world.added_right(tmp_path / "run").mean() >= 0.85

    with pytest.raises(FewlabelError, match="not as fewlabel wrote it"):
        fewlabel.suggest(grown[0], 5, out=ask)


def test_a_random_sample_is_recognised_with_its_gaps(world, grown, tmp_path):
    fewlabel.suggest(grown[0], 50, random=True, out=(ask := tmp_path / "ask.csv"))
    world.answer(ask, lambda number, row: "" if number in (3, 7) or number >= 40 else world.true_label(row["path"]))
    assert not any(row["suggested"] for row in world.rows(ask))
    task = task_with(world, ask, side=12)  # another plan would store other pixels
    answered, skipped = (find_sample(task) & part for part in (task.is_labelled, ~task.is_labelled))
    assert answered.sum() == 38
    names = {key.rpartition("pool-")[2] for key in task.images.keys[skipped]}
    assert names == {world.rows(ask)[number]["path"].rpartition("pool-")[2] for number in (3, 7)}
    assert not find_sample(task_with(world, ask, pool=world.make("twin", 442))).any()


def test_a_stored_sample_in_the_order_of_its_pixels_is_recognised(world, tmp_path):
    pool = task_with(world).pool
    keys = pool.keys[np.argsort([derive_seed(0, "pool sample", key) for key in pool.hashes.tolist()])[:30]]
    marks = {"source": ["given"] * 30, "sampled": ["random-0-of-480"] * 30}
    write_table(tmp_path / "old.csv", {"path": keys, "label": world.person(keys)} | marks)
    assert find_sample(task_with(world, tmp_path / "old.csv")).sum() == 30


def test_many_tasks_are_split_into_uploads(unanswered, tmp_path, monkeypatch):
    monkeypatch.setattr(label_studio, "_UPLOAD_BYTES", 10_000)
    fewlabel.spot_check(unanswered, count=20, out=tmp_path / "ask.json")
    files = list(tmp_path.glob("ask*.json"))
    assert len(files) > 1
    assert all(file.stat().st_size < 10_100 for file in files)
    assert sum(len(json.loads(file.read_bytes())) for file in files) == 20


def test_label_studio_tasks_come_back_with_a_persons_answers_only(world, grown, tmp_path):
    fewlabel.suggest(grown[0], 4, out=tmp_path / "ask.json")
    tasks = json.loads((tmp_path / "ask.json").read_text(encoding="utf-8"))
    assert tasks[0]["data"]["image"].startswith("data:image/jpeg;base64,")
    assert tasks[0]["predictions"][0]["result"][0]["value"]["choices"] == [tasks[0]["data"]["suggested"]]
    for task, cancelled in zip(tasks, (False, True), strict=False):
        task["annotations"] = [{"was_cancelled": cancelled, "result": [{"value": {"choices": ["cat"]}}]}]
    (export := tmp_path / "downloads" / "export.json").parent.mkdir()
    export.write_text(json.dumps(tasks), encoding="utf-8")
    labelled = task_with(world, export).labelled
    asked = labelled[labelled.label_sources == "asked"]
    assert asked.labels.tolist() == [2]
    assert asked.keys[0].endswith(tasks[0]["data"]["path"].rpartition("/")[2])


def test_suggestions_follow_train_too(world, tmp_path):
    fewlabel.train(world.given, unlabelled=world.pool, backbone="lenet5", method="supervised", steps=2, out=tmp_path)
    assert len(fewlabel.suggest(tmp_path, 1000)) == 480
    with pytest.raises(FewlabelError, match="no finished run of fewlabel grow"):
        fewlabel.spot_check(tmp_path, count=5)


def test_a_spot_check_gives_an_exact_interval(world, grown, copied, tmp_path):
    run = copied(grown[0])
    guesses = {row["path"].rpartition("/")[2]: row["label"] for row in world.rows(run / "labels.csv")}
    command("spot-check", run, "--count", 40, "--out", check := tmp_path / "check.csv")
    with pytest.raises(FewlabelError, match="no person's answer"):
        fewlabel.spot_check(run, answers=check)

    world.answer(check, lambda n, row: "Other" if n < 2 else guesses[row["path"].rpartition("/")[2]].upper() * (n < 30))
    checked = json.loads(command("spot-check", run, "--answers", check, "--json"))
    assert (checked["right"], checked["checked"], checked["skipped"], checked["other_answers"]) == (28, 30, 0, 2)
    assert checked["interval"] == pytest.approx(stats.binomtest(28, 30).proportion_ci())
    assert checked["added"] == grown[1]["counts"]["added"] - 30
    assert "28 of 30" in (run / "report.html").read_text(encoding="utf-8")


def test_bad_questions_are_refused(grown, tmp_path):
    with pytest.raises(FewlabelError, match="at least 1"):
        fewlabel.suggest(grown[0], 0)
    with pytest.raises(FewlabelError, match="must end in"):
        fewlabel.suggest(grown[0], 3, out=tmp_path / "ask.txt")
    with pytest.raises(FewlabelError, match="no finished run"):
        fewlabel.suggest(tmp_path, 3)
    with pytest.raises(FewlabelError, match="either"):
        fewlabel.spot_check(grown[0])
