"""Studies in this process."""

import csv
import shutil

import pytest
from shapes import write_shapes

import fewlabel
from fewlabel.errors import FewlabelError
from fewlabel.recipes.learner import Learner
from fewlabel.reports import study_page

OWN = """
from fewlabel.algorithms.supervised import Supervised

class Own(Supervised):
    def loss(self, step):
        return {}
"""


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    """They take longer than the runs here, and have their own tests."""
    monkeypatch.setattr(study_page, "study_page", lambda summary: "")


@pytest.fixture
def fits(monkeypatch):
    """What each training was given."""
    seen, fit = [], Learner.train

    def watched(learner, labelled, pool=None, *rest, **named):
        fitted = fit(learner, labelled, pool, *rest, **named)
        seen.append({"learner": learner, "labelled": set(labelled.keys), "pool": set(fitted.pool.images.keys)})
        return fitted

    monkeypatch.setattr(Learner, "train", watched)
    return seen


def table(out):
    with (out / "results.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def images(folder):
    return {str(path.resolve()) for path in folder.rglob("*.png")}


def test_a_widened_grid_runs_only_what_is_new_and_agrees_with_train(base, tmp_path, fits):
    out = tmp_path / "study"
    fewlabel.study(base | {"grid": {"method": ["fixmatch"], "seed": [1]}}, out=out)
    fewlabel.study(base | {"grid": {"method": ["supervised", "fixmatch"], "seed": [0, 1]}}, out=out)
    assert len(fits) == 4
    rows = table(out)
    assert [(row["method"], row["labels_per_class"], row["seed"]) for row in rows] == [
        (method, "3", seed) for method in ("supervised", "fixmatch") for seed in "01"
    ]
    assert fits[0]["labelled"] == fits[2]["labelled"] != fits[1]["labelled"] == fits[3]["labelled"]
    assert len({id(fit["learner"].backbone) for fit in fits[1:]}) == 1
    assert not list(out.rglob("*.safetensors"))

    alone = fewlabel.train(**base, method="fixmatch", seed=1, baseline=False, out=tmp_path / "alone")
    assert float(rows[3]["accuracy"]) == alone["test"]["accuracy"]


def test_the_pool_named_is_the_pool_trained_on(base, folders, tmp_path, fits):
    elsewhere, anything = str(folders / "elsewhere"), str(folders / "anything")
    pools = {"out-of-distribution": elsewhere, "unconstrained": [elsewhere, anything], "small": 7}
    grid = [{"pool": ["in-distribution", *pools]}, {"pool": "in-distribution", "labels_per_class": "all"}]
    fewlabel.study(base | {"method": "fixmatch", "pools": pools, "grid": grid}, out=tmp_path)
    own, foreign, unconstrained, small, everything = fits
    assert own["pool"] == images(folders / "train") - own["labelled"]
    assert foreign["pool"] == images(folders / "elsewhere")
    assert unconstrained["pool"] == images(folders / "elsewhere") | images(folders / "anything")
    assert len(small["pool"]) == 7
    assert small["pool"] < own["pool"]
    assert everything["pool"] == everything["labelled"] == images(folders / "train")
    assert all(fit["labelled"] == own["labelled"] for fit in (foreign, unconstrained, small))


def test_a_time_budget_is_settled_once_for_all_methods(base, tmp_path, fits):
    timed = {key: value for key, value in base.items() if key != "steps"} | {"minutes": 0.02}
    fewlabel.study(timed | {"grid": {"method": ["pseudo-label"]}}, out=tmp_path)
    fewlabel.study(timed | {"grid": {"method": ["pseudo-label", "supervised"]}}, out=tmp_path, minutes=0.02)
    first, second = (fit["learner"].settings for fit in fits)
    assert (first.run.steps, first.run.size, first.run.side) == (second.run.steps, 16, 16)
    assert second.run.minutes != 0.02  # the steps stand in for it


def test_a_failed_run_stops_no_other_and_an_edited_method_runs_again(base, tmp_path, fits):
    file, out = tmp_path / "own.py", tmp_path / "study"
    study = base | {"grid": {"method": [f"{file}:Own", "supervised"]}}
    file.write_text(OWN.format("1 / 0"))
    assert len(fewlabel.study(study, out=out)["failed"]) == 1
    failed, finished = table(out)
    assert (failed["status"], failed["accuracy"], finished["status"]) == ("failed", "", "finished")
    assert "ZeroDivisionError" in failed["problem"]
    assert "1 / 0" in (out / "logs" / f"{failed['run']}.log").read_text()

    for loss, trainings in ("super().loss(step)", 2), ("super().loss(step)", 2), ("2 * super().loss(step)", 3):
        file.write_text(OWN.format(loss))
        assert not fewlabel.study(study, out=out)["failed"]
        assert len(fits) == trainings


def test_a_dry_run_writes_nothing_and_foresees_a_failure(base, tmp_path, fits):
    plan = fewlabel.study(base | {"grid": {"labels_per_class": [3, 99]}}, out=tmp_path / "out", dry_run=True)
    assert plan["runs"][0]["expected_seconds"] == plan["expected_seconds"] > 0
    assert "asks for more" in plan["runs"][1]["problem"]
    assert not fits
    assert not list(tmp_path.iterdir())


def test_a_study_of_grow_reports_the_labels_added(base, tmp_path):
    growing = {"command": "grow", "rounds": 1, "calibration": "training", "score_threshold": 0.0}
    summary = fewlabel.study(base | growing | {"pool": "small", "pools": {"small": 9}}, out=tmp_path)
    (row,) = table(tmp_path)
    assert 0 < int(row["added"]) <= 9
    assert 0 <= float(row["added_precision"]) <= 1
    gain = summary["tables"][0]["rows"][0]["cells"][0]["difference"]["mean"]
    assert gain == pytest.approx(float(row["accuracy"]) - float(row["baseline_accuracy"]))


def test_other_data_edited_outputs_and_other_folders_are_refused(base, folders, tmp_path):
    shutil.copytree(folders / "train", tmp_path / "train")
    study, out = base | {"labelled": tmp_path / "train", "method": "supervised"}, tmp_path / "out"
    with pytest.raises(FewlabelError, match="is no fewlabel study"):
        fewlabel.study(study, out=tmp_path / "train")
    fewlabel.study(study, out=out)

    (out / "tables.md").write_text("my notes")
    with pytest.raises(FewlabelError, match="not as fewlabel wrote it"):
        fewlabel.study(study, out=out)
    assert (out / "tables.md").read_text() == "my notes"
    (out / "tables.md").unlink()

    write_shapes(tmp_path / "train", 1, seed=9)
    with pytest.raises(FewlabelError, match="other data"):
        fewlabel.study(study, out=out, seed=[0, 1])
