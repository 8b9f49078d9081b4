import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import fewlabel
from fewlabel import FewlabelError
from fewlabel.data.listing import Sources, list_sources
from fewlabel.data.settings import DataSettings
from fewlabel.growing.rounds import Rounds


def test_added_labels_are_as_precise_as_asked(world, grown):
    run, result = grown
    right = world.added_right(run)
    assert len(right) == result["counts"]["added"] > 200
    assert right.mean() >= 0.85
    assert result["precision"]["bound"] >= result["precision"]["asked"] == 0.85
    assert result["precision"]["guarantee"] == "assumes-same-source"
    assert 0.75 < result["estimate"]["accuracy"] < 0.95
    assert fewlabel.evaluate(run, world.given)["accuracy"] > 0.75


def test_the_table_has_every_image_and_keeps_given_labels(world, grown):
    rows = world.rows(grown[0] / "labels.csv")
    assert list(rows[0]) == ["path", "label", "source", "confidence", "round", "problem", "sampled", "suggested"]
    assert len(rows) == 240 + 480
    assert all((grown[0] / row["path"]).is_file() for row in rows)
    given = [row for row in rows if row["source"] == "given"]
    assert len(given) == 240
    assert all(row["label"] == world.true_label(row["path"]) for row in given)
    assert all(bool(row["problem"]) == (row["label"] == row["source"] == "") for row in rows)
    assert {row["round"] for row in rows if row["source"] == "model"} <= {"1", "2"}


@pytest.mark.parametrize("written", ["labels.csv", "classes"])
def test_a_models_labels_stay_marked_when_read_back(grown, written):
    run, result = grown
    labelled = list_sources(Sources([run / written]), DataSettings(near_copies=False), 0).load(16).labelled
    assert (labelled.label_sources == "model").sum() == result["counts"]["added"]
    assert (labelled.label_sources == "given").sum() == 240


def test_a_models_labels_are_judged_afresh_and_never_calibrate(world, grown, tmp_path):
    result = world.grow(tmp_path, labelled=grown[0] / "labels.csv", calibration="held-out")
    assert result["precision"]["calibration_labels"] == result["counts"]["labelled"] == 240
    assert result["counts"]["unlabelled"] == 480


def test_the_report_shows_the_growth_and_no_file_name(grown):
    page = (grown[0] / "report.html").read_text(encoding="utf-8")
    for words in "Growth by round", "Growth by class", "against share admitted", "Not added", "before and after":
        assert words in page
    assert "pool-1" not in page
    assert (grown[0] / "report_files" / "example-0.png").is_file()


def test_what_the_labels_cannot_show_is_not_admitted(world, tmp_path):
    result = world.grow(tmp_path, precision=0.99, calibration="held-out")
    assert result["counts"]["added"] == len(world.added_right(tmp_path)) == 0
    assert result["precision"]["bound"] is None
    assert 0.5 <= result["precision"]["within_reach"]["precision"] < 0.99
    assert len(world.rows(tmp_path / "to_label.csv")) == result["precision"]["sample_size"]
    assert fewlabel.evaluate(tmp_path, world.given)["accuracy"] > 0.75


def test_labels_that_we_drew_from_the_pools_source_vouch_unless_a_person_is_at_hand(world, tmp_path):
    source = world.make("source", 900, by_class=True)
    options = {"labelled": source, "labels_per_class": 90, "unlabelled": None}
    drawn = world.grow(tmp_path / "a", **options)
    assert (drawn["precision"]["guarantee"], drawn["counts"]["asked"]) == ("assumes-same-source", 0)
    assert drawn["precision"]["true"] == pytest.approx(world.added_right(tmp_path / "a").mean())
    assert world.grow(tmp_path / "b", **options, answer=world.person)["precision"]["guarantee"] == "pool-sample"
    assert world.grow(tmp_path / "c", **options | {"unlabelled": world.pool})["counts"]["added"] == 0


def test_another_source_needs_answers(world, tmp_path):
    other = world.make("other", 700, stripes=12)
    refused = world.grow(tmp_path, unlabelled=other, calibration="held-out")
    assert (refused["precision"]["guarantee"], refused["counts"]["added"]) == ("none", 0)
    assert "another source" in refused["precision"]["reason"]

    settled = world.grow(tmp_path, unlabelled=other, calibration="held-out", answer=world.person)
    assert settled["precision"]["guarantee"] == "pool-sample"
    assert settled["counts"]["added"] > 200
    assert world.added_right(tmp_path).mean() >= 0.85


def test_foreign_images_stay_out_and_wrong_labels_are_listed(world, tmp_path):
    strangers = world.make("strangers", 60, stripes=70)
    given = shutil.copytree(world.given, tmp_path / "given")
    reddest = max((given / "ant").iterdir(), key=lambda file: np.asarray(Image.open(file)).mean((0, 1)) @ [2, -1, -1])
    reddest.rename(given / "bee" / reddest.name)
    result = world.grow(
        tmp_path / "run",
        labelled=given,
        held_folds=2,
        unlabelled=[world.pool, strangers],
        steps=60,
        answer=world.person,
    )
    rows = world.rows(tmp_path / "run" / "labels.csv")
    unasked = [row for row in rows if "strangers-" in row["path"] and row["source"] != "asked"]
    assert {row["problem"] for row in unasked} == {"unlike any labelled image"}
    assert result["counts"]["added"] > 200
    assert [row["label"] for row in rows if reddest.name in row["path"]] == ["bee"]
    review = world.rows(tmp_path / "run" / "review.csv")
    assert [row["suggested"] for row in review if reddest.name in row["path"]] == ["ant"]


def test_a_killed_run_resumes_at_its_round_with_the_same_result(world, grown, tmp_path, monkeypatch):
    started, scorer = [], Rounds.scorer

    def dying(self, given, added, number):
        started.append((self.title, number))
        if len(started) == 4:
            raise KeyboardInterrupt
        return scorer(self, given, added, number)

    monkeypatch.setattr(Rounds, "scorer", dying)
    out = world.root / "resumed"
    with pytest.raises(KeyboardInterrupt):
        world.grow(out, calibration="held-out", rounds=2)
    world.grow(out, calibration="held-out", rounds=2)
    assert started[4:] == [started[3]]
    for file in "labels.csv", "model/model.safetensors":
        assert (out / file).read_bytes() == (grown[0] / file).read_bytes()


def test_the_papers_mode_trusts_its_training_labels(world, tmp_path):
    options = {"backbone": "tiny", "steps": 30, "batch_size": 32, "rounds": 3, "views": 2, "class_quota": 40}
    result = fewlabel.grow(world.given, labels_per_class=20, preset="paper", out=tmp_path, **options)
    assert [result["precision"][key] for key in ("asked", "bound", "guarantee")] == [0.99, None, "none"]
    assert all(row["suggested"] for row in world.rows(tmp_path / "labels.csv") if row["source"] != "given")
    added = [each["added"] for each in result["growth"]["rounds"]]
    assert 0 < added[0] <= 3 * 40
    assert added == sorted(added)
    assert result["precision"]["true"] == pytest.approx(world.added_right(tmp_path).mean())


def test_arrays_an_own_network_another_method_and_a_fixed_threshold(world, tmp_path):
    files = sorted(world.given.glob("*/*"))
    labelled = np.stack([np.asarray(Image.open(file)) for file in files]), [file.parent.name for file in files]
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 8, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    options = {"backbone": network, "method": "fixmatch", "steps": 40, "learning_rate": 0.05, "size": 16, "folds": 2}
    result = fewlabel.grow(labelled, labels_per_class=20, score_threshold=0, out=tmp_path / "run", **options)
    assert result["precision"]["guarantee"] == "none"
    assert result["counts"]["added"] > 100
    assert "not sure enough" not in result["growth"]["refused"]

    with pytest.raises(FewlabelError, match="passed again"):
        fewlabel.suggest(tmp_path / "run", 3)
    fewlabel.suggest(tmp_path / "run", 3, out=tmp_path / "ask.csv", labelled=labelled, backbone=network)
    with pytest.raises(FewlabelError, match="passed again"):
        fewlabel.spot_check(tmp_path / "run", count=3, out=tmp_path / "check.csv")
    assert all((tmp_path / row["preview"]).is_file() for row in world.rows(tmp_path / "ask.csv"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"precision": 95}, "precision cannot be 95"),
        ({"unlabelled": None}, "needs unlabelled images"),
        ({"measure_weights": [0, 0, 0]}, "measure_weights"),
        ({"labelled_in_pool": True}, "labelled_in_pool"),
        ({"questions": 10}, "the most that the function"),
        ({"answer": "answers.csv"}, "takes a function"),
    ],
)
def test_bad_requests_are_refused(world, tmp_path, options, words):
    with pytest.raises(FewlabelError, match=words):
        world.grow(tmp_path / "run", **options)
    assert not (tmp_path / "run" / "settings.toml").exists()


def test_behind_a_frozen_trunk_the_first_map_is_the_baselines_too(world, tmp_path):
    result = world.grow(tmp_path, tune="head", method="self-training", baseline=True, steps=5)
    assert result["growth"]["embedding"]["trained"]
