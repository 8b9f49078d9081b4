"""The work that a plan prices is the work that the run does."""

import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
import timm
import torch
from pydantic import TypeAdapter
from shapes import shapes, write_shapes
from typer.testing import CliRunner

import fewlabel
from fewlabel.algorithms.noisy_student import NoisyStudent
from fewlabel.cli import app
from fewlabel.growing import report_data
from fewlabel.networks import feature_cache
from fewlabel.recipes import auto
from fewlabel.recipes.budget import price
from fewlabel.recipes.jobs import Train
from fewlabel.recipes.learner import Learner
from fewlabel.recipes.speeds import MeasuredSpeeds
from fewlabel.runs import session
from fewlabel.runs.folder import read_result
from fewlabel.runs.result import Result

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")
STUDENT = {"tune": "last:2", "method": "noisy-student", "pool_views": 1}


class Pupil(NoisyStudent):
    """Nothing may know a method by its name."""


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("test_vit"), folder, safe_serialization=True)
    return {"backbone": folder, "size": 32, "dtype": "float32", "steps": 4, "batch_size": 8, "folds": 2}


class Counting(MeasuredSpeeds):
    """An image takes one second through a trunk, and nothing else takes any time."""

    def _each(self, *_):
        return 1.0

    def decoding(self, part, count):
        return 0.0


@pytest.fixture
def watched(monkeypatch, tmp_path):
    """``watched(verb, ...)`` gives the trainings and the passes through a trunk: as priced, and as done."""
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(report_data, "_tsne", lambda features, start: features[:, :2])
    train, compute, seen = Learner.train, feature_cache._compute, {}

    def kind(learner):
        return learner.settings.run.tune, learner.settings.method, learner.settings.run.steps

    def planning(request, listing, *more):
        plan = auto.make_plan(request, listing, *more)
        reading = price(plan.jobs, Counting(listing, plan.settings.run.side, 0)).reading
        trainings = Counter(kind(job.learner) for job in plan.jobs if isinstance(job, Train))
        seen.update(priced=(trainings, sum(reading.values())), trainings=Counter(), passes=0)
        return plan

    def training(self, labelled, pool=None, *more, **named):
        seen["trainings"][kind(self if pool and len(pool.images) else self.without_pool())] += 1
        return train(self, labelled, pool, *more, **named)

    def computing(trunk, images, *more):
        seen["passes"] += len(images) * trunk.frozen
        return compute(trunk, images, *more)

    monkeypatch.setattr(session, "make_plan", planning)
    monkeypatch.setattr(Learner, "train", training)
    monkeypatch.setattr(feature_cache, "_compute", computing)

    def run(verb, out="run", **options):
        result = verb(shapes(12), **{"unlabelled": shapes(20, 1)[0], "pool_limit": 60} | options, out=tmp_path / out)
        assert TypeAdapter(Result).validate_python(result) == result  # so it has no key that the type lacks
        return seen["priced"], (seen["trainings"], seen["passes"])

    return run


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("train", {}),
        ("train", {"unlabelled": None, "pool_limit": None}),
        ("train", {"test": shapes(5, 2)}),
        ("train", {"validation": shapes(5, 2), "method": "fixmatch"}),
        ("train", {"tune": "all", "method": "mean-teacher"}),
        ("train", STUDENT | {"held_by": "teacher", "estimate_shares": True}),
        ("train", STUDENT | {"method": Pupil, "screen_pool": True, "test": shapes(5, 2)}),
        ("grow", {}),
        ("grow", {"calibration": "held-out", "rounds": 2, "views": 2, "method": "supervised"}),
        ("grow", STUDENT | {"rounds": 2, "estimate_shares": True}),
    ],
)
def test_the_priced_work_is_the_work_done(watched, network, verb, options):
    (trainings, passes), done = watched(getattr(fewlabel, verb), **network | options)
    assert done[0] == trainings
    assert 0.85 * passes <= done[1] <= passes  # a few images prove foreign, and no view of them is read


def test_what_is_cached_is_not_priced(watched, network):
    assert watched(fewlabel.train, **network)[0][1] == 2 * 36 + 60
    assert [passes for _, passes in watched(fewlabel.train, "again", seed=1, **network)] == [0, 0]


def test_a_long_teacher_resumes(tmp_path, monkeypatch):
    options = {"backbone": "tiny", "method": "noisy-student", "steps": 3, "batch_size": 6, "folds": 2, "out": tmp_path}
    monkeypatch.setattr(NoisyStudent, "loss", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        fewlabel.train(shapes(8), unlabelled=shapes(8, 1)[0], **options)
    assert len(list(tmp_path.glob("checkpoints/model-probe-*"))) == 2


def test_the_manuals_recipe_runs_and_lists_its_work(watched, network, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, command = (re.search(f"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("python", "sh"))
    assert len(code.splitlines()) < 60
    Path("surer_half.py").write_text(code)
    for verb in fewlabel.train, fewlabel.grow:
        priced, done = watched(verb, verb.__name__, recipe="surer_half.py:SurerHalf", **network)
        assert priced[0] == done[0]

    write_shapes(Path("labelled"), 10), write_shapes(Path("pool"), 20, 1, True)
    words = [*shlex.split(command)[1:], "--backbone", "tiny", "--tune", "head", "--steps", "100"]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    result = read_result(Path("run"))
    assert (result["counts"]["unlabelled_used"], result["comparison"]["on"]) == (30, "estimate")
    assert result["estimate"]["accuracy"] > 0.6
    Path("surer_half.py").write_text(code + "# edited\n")
    with pytest.raises(fewlabel.FewlabelError, match="Your recipe has changed"):
        CliRunner().invoke(app, words, catch_exceptions=False)
