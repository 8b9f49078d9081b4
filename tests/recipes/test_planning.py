"""The plan is tested on made-up speeds, since a test must not depend on the machine's."""

import pytest
from shapes import shapes

from fewlabel.data.listing import list_sources
from fewlabel.recipes import auto
from fewlabel.recipes.costs import Costs
from fewlabel.runs.request import make_request
from fewlabel.runtime.clock import Clock


def plan(monkeypatch, step=0.01, trunk=0.0, **options):
    costs = Costs(decode=0, trunk=trunk, tail=0, step=step, baseline_step=step / 4, labelled_views=2, pool_views=1)
    monkeypatch.setattr(auto, "measure_costs", lambda *_: costs)
    request = make_request({"labelled": shapes(200), "labels_per_class": 5, "backbone": "tiny"} | options)
    settings = request.settings()
    return auto.make_plan(settings, list_sources(request.sources, settings.data, 0), Clock(), "method" not in options)


def test_steps_are_cut_to_fill_the_budget(monkeypatch):
    made = plan(monkeypatch, step=0.5, minutes=5)
    assert 250 < made.seconds <= 300
    assert made.learner.settings.run.steps == pytest.approx(made.seconds / (2 * 0.5 * 1.25), rel=0.05)


def test_a_small_job_ends_sooner(monkeypatch):
    assert plan(monkeypatch, minutes=60).seconds < 60


def test_behind_a_slow_trunk_the_pool_is_cut_before_the_steps(monkeypatch):
    made = plan(monkeypatch, step=0.001, trunk=0.5, tune="head", minutes=3)
    run = made.learner.settings.run
    assert 200 < run.pool_limit < 360
    assert run.steps == 400
    assert made.seconds <= 180


def test_what_the_user_gave_is_obeyed(monkeypatch):
    given = {"pool_limit": 500, "batch_size": 5, "learning_rate": 0.2, "size": 20, "held_folds": 2, "mirror": False}
    run = plan(monkeypatch, step=0.001, trunk=5.0, tune="head", minutes=1, **given).learner.settings.run
    assert run.model_dump(include=set(given)) == given


def test_with_steps_nothing_is_measured(monkeypatch):
    made = plan(monkeypatch, steps=3, batch_size=4)
    assert made.costs is None
    assert made.learner.settings.run.pool_limit == 3 * 4 * 7


def test_the_paper_preset_is_the_studys_protocol(monkeypatch, capsys):
    run = plan(monkeypatch, backbone=None, preset="paper", method="fixmatch").learner.settings.run
    assert (run.backbone, run.tune, run.steps, run.batch_size) == ("resnet50", "scratch", 2**20, 64)
    assert (run.optimiser, run.learning_rate, run.passes) == ("sgd", 0.03, "joint")
    assert "differs from the study" in capsys.readouterr().err
