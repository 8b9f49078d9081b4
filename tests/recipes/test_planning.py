"""The plan is tested on made-up speeds, since a test must not depend on the machine's."""

import pytest
from shapes import shapes
from stand_ins import CLIPS, DINOS, EXPRESSIONS, FRUITS, pictures, write_pictures

import fewlabel
from fewlabel import FewlabelError
from fewlabel.networks import weights
from fewlabel.recipes import auto, choosing
from fewlabel.recipes.speeds import Speeds
from fewlabel.runs.request import make_request
from fewlabel.runs.training import Training
from fewlabel.runtime.clock import Clock


class Stopped(Clock):
    seconds = 0.0


def plan(monkeypatch, step=0.01, trunk=0.0, **options):
    class MadeUp(Speeds):
        def step(self, learner):
            return step if learner.settings.method.uses_pool() else step / 4

    monkeypatch.setattr(auto, "MeasuredSpeeds", lambda *_: MadeUp(trunk))
    request = make_request({"labelled": shapes(200), "labels_per_class": 5, "backbone": "tiny"} | options)
    return auto.make_plan(request, request.listing(), Stopped(), Training().jobs)


def test_steps_are_cut_to_fill_the_budget(monkeypatch):
    short, long = (plan(monkeypatch, step=0.5, minutes=minutes) for minutes in (5, 10))
    assert 250 < short.seconds <= 300
    assert long.settings.run.steps == pytest.approx(2 * short.settings.run.steps, rel=0.05)


def test_a_small_job_ends_sooner(monkeypatch):
    assert plan(monkeypatch, minutes=60).seconds < 60


def test_behind_a_slow_trunk_the_pool_is_cut_before_the_steps(monkeypatch):
    made = plan(monkeypatch, step=0.001, trunk=0.5, tune="head", method="self-training", minutes=3)
    assert 200 < made.settings.run.pool_limit < 360
    assert made.settings.run.steps == 400
    assert made.seconds <= 180


def test_what_the_user_gave_is_obeyed(monkeypatch):
    given = {"pool_limit": 500, "batch_size": 5, "learning_rate": 0.2, "size": 20, "held_folds": 2, "mirror": False}
    run = plan(monkeypatch, step=0.001, trunk=5.0, tune="head", minutes=1, **given).settings.run
    assert run.model_dump(include=set(given)) == given


def test_with_steps_nothing_is_measured(monkeypatch):
    made = plan(monkeypatch, steps=3, batch_size=4)
    assert made.seconds is None
    assert made.settings.run.pool_limit == 3 * 4 * 7


def test_the_paper_preset_is_the_studys_protocol(monkeypatch, capsys):
    run = plan(monkeypatch, backbone=None, preset="paper", method="fixmatch").settings.run
    assert (run.backbone, run.tune, run.steps, run.batch_size) == ("resnet50", "scratch", 2**20, 64)
    assert (run.optimiser, run.learning_rate, run.passes) == ("sgd", 0.03, "joint")
    assert "differs from the study" in capsys.readouterr().err


def test_a_finished_plan_takes_no_misspelt_change(monkeypatch):
    with pytest.raises(ValueError, match="stpes"):
        plan(monkeypatch, steps=3).settings.changed(stpes=4)


def test_an_unknown_recipe_is_refused():
    with pytest.raises(FewlabelError, match="Unknown recipe 'best'"):
        make_request({"labelled": "somewhere", "recipe": "best"})


def chosen(monkeypatch, classes=EXPRESSIONS, pool=200, image=0.002, labels=10, **options):
    """The plan of ``auto``, on a machine that takes ``image`` seconds for one with the fastest backbone."""
    monkeypatch.setattr(choosing, "image_seconds", lambda *_: image)
    sources = {
        "labelled": pictures(classes, labels),
        "unlabelled": pictures(classes, pool, 1)[0],
        "labels_per_class": None,
    }
    return plan(monkeypatch, **sources | {"backbone": None, "device": "cpu", "dtype": "float32"} | options).settings.run


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (CLIPS[2], 196, "", "transductive")),
        ({"image": 0.03}, (CLIPS[2], 140, "", "transductive")),
        ({"image": 0.085}, (CLIPS[1], 160, "", "transductive")),
        ({"image": 0.9}, (CLIPS[0], 128, "", "transductive")),
        ({"labels": 100, "image": 0.0001}, (CLIPS[2], 196, "", "noisy-student")),
        ({"labels": 100, "image": 0.011}, (CLIPS[2], 196, "", "transductive")),
        ({"labels": 100, "image": 0.0001, "pool": 100}, (CLIPS[2], 196, "", "transductive")),
        ({"labels": 100, "image": 0.0001, "tune": "head"}, (CLIPS[2], 196, "", "transductive")),
        ({"labels": 100, "backbone": CLIPS[0]}, (CLIPS[0], 160, "", "noisy-student")),
        ({"classes": FRUITS}, (CLIPS[2], 224, DINOS[1], "transductive")),
        ({"classes": FRUITS, "image": 0.1}, (CLIPS[0], 224, DINOS[0], "transductive")),
        ({"classes": FRUITS, "image": 0.9}, (CLIPS[0], 160, "", "transductive")),
        ({"classes": FRUITS, "image": 0.9, "name_prior": False}, (DINOS[0], 112, "", "transductive")),
        ({"classes": FRUITS, "method": "fixmatch"}, (DINOS[1], 224, "", "fixmatch")),
        ({"unlabelled": None}, (CLIPS[2], 196, "", "linear")),
        ({"steps": 5}, (CLIPS[0], 128, "", "self-training")),
    ],
)
def test_auto_takes_the_strongest_backbone_that_fits_and_tunes_it_only_with_many_labels(monkeypatch, options, expected):
    run = chosen(monkeypatch, **options)
    assert (run.backbone, run.size, run.beside, run.method) == expected


@pytest.mark.usefixtures("stand_ins")
def test_a_later_round_keeps_the_backbone_that_has_read_the_pool(monkeypatch, tmp_path):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    labelled, pool = write_pictures(tmp_path / "labelled", EXPRESSIONS, 3), tmp_path / "pool"
    sources = {"labelled": labelled, "unlabelled": write_pictures(pool, EXPRESSIONS, 30, 1, loose=True), "image": 0.9}
    assert chosen(monkeypatch, **sources).backbone == CLIPS[0]
    monkeypatch.setattr(choosing, "image_seconds", lambda *_: 0.001)
    first = fewlabel.train(labelled, unlabelled=pool, device="cpu", dtype="float32", out=tmp_path / "run")["plan"]
    later = chosen(monkeypatch, **sources)
    assert (later.backbone, later.size) == (first["backbone"], first["size"]) == (CLIPS[2], 196)


@pytest.mark.usefixtures("stand_ins")
def test_a_backbone_that_cannot_be_downloaded_gives_way_to_one_that_is_here(monkeypatch, capsys):
    found = weights.try_to_load_from_cache
    monkeypatch.setattr(weights, "try_to_load_from_cache", lambda *file: None if "large" in file[0] else found(*file))
    monkeypatch.setattr(weights, "hf_hub_download", lambda *_: (_ for _ in ()).throw(ConnectionError("no network")))
    assert chosen(monkeypatch).backbone == CLIPS[1]
    said = capsys.readouterr().err
    assert "1,711 MB to download" in said
    assert "a weaker one that is on this machine" in said


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize("option", [{"batch_size": 8}, {"layer_decay": 0.8}, {"learning_rate": 1e-4}])
def test_an_option_adjusts_the_tuned_recipe(monkeypatch, option):
    run = chosen(monkeypatch, backbone="auto", **option)
    assert (run.method, run.tune, run.screen_pool) == ("noisy-student", "last:4", True)
    assert run.model_dump(include=set(option)) == option


@pytest.mark.usefixtures("stand_ins")
def test_an_option_that_the_chosen_recipe_lacks_is_refused_without_blaming_the_user(monkeypatch):
    with pytest.raises(FewlabelError, match="layer_decay would do nothing, as this run tunes 'head'"):
        chosen(monkeypatch, classes=FRUITS, layer_decay=0.8)
