"""From study files to runs. Nothing is trained here."""

import re
import tomllib
from pathlib import Path

import pytest

from fewlabel.errors import FewlabelError
from fewlabel.studies.grid import expand, placeholders
from fewlabel.studies.published import Published
from fewlabel.studies.study_file import read_study, ready_studies

BASE = {"labelled": "train", "labels_per_class": 5}


def jobs_of(source, scale=None, only=None, folders=None, **changes):
    study = read_study(source, scale, changes)
    everything = {name: [name] for name in placeholders(study.model_dump())}
    return expand(study, everything if folders is None else folders, only or {}).jobs


def names(source, **changes):
    return {job.name for job in jobs_of(source, **changes)}


def test_a_run_keeps_its_name_however_it_is_written():
    plain = names(BASE | {"method": "fixmatch", "learning_rate": 1})
    respelled = {"method": ["FixMatch"], "seed": [0], "threshold": [0.95], "learning-rate": [1.0]}
    assert names(BASE | {"grid": respelled}) == plain
    assert plain < names(BASE | {"grid": respelled | {"threshold": [0.9, 0.95], "seed": [0, 1]}})
    assert not plain & names(BASE | {"method": "fixmatch", "learning_rate": 2})


def test_a_setting_reaches_only_the_runs_that_have_it():
    grid = {"method": ["supervised", "fixmatch", "mixmatch"], "threshold": [0.5, 0.8], "pool_limit": [10, 20]}
    methods = [job.values["method"] for job in jobs_of(BASE | {"grid": grid})]
    assert [methods.count(name) for name in grid["method"]] == [1, 4, 2]


def test_both_baselines_and_all_labels_with_a_pool():
    grid = {"method": "fixmatch", "pool": ["in-distribution", "small"], "labels_per_class": [5, "all"]}
    jobs = jobs_of({"labelled": "train", "baselines": ["same-labels", "all-labels"], "grid": grid})
    assert [job.values.get("labels_per_class") for job in jobs if job.values["method"] == "supervised"] == [5, None]
    pooled = [job.values for job in jobs if job.values["method"] == "fixmatch"]
    assert [values.get("labelled_in_pool", False) for values in pooled] == [False, True, False, True]


def test_changes_beat_the_scale_which_beats_the_file():
    study = BASE | {"minutes": 1, "size": 20, "scale": {"small": {"size": 16}, "large": {"size": 32, "steps": 9}}}
    assert jobs_of(study)[0].values["size"] == 16
    jobs = jobs_of(study | {"grid": {"seed": [0, 1, 2]}}, "large", size=[8, 12], seed=7)
    assert [(job.values["size"], job.values["seed"], job.values["steps"]) for job in jobs] == [(8, 7, 9), (12, 7, 9)]
    assert "minutes" not in jobs[0].values


def test_paths_start_from_the_study_file(tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "base.toml").write_text('labelled = "train"\n[grid]\nsize = [8, 9]')
    (tmp_path / "study.toml").write_text('extends = "base.toml"\n[grid]\nseed = [4]')
    (job,) = jobs_of(tmp_path / "study.toml")
    assert job.values["labelled"] == [str((tmp_path / "train").resolve())]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"grid": {"method": ["fixmatch"], "treshold": [0.9]}}, "did you mean 'threshold'"),
        ({"grid": {"method": ["supervised", "vat"], "threshold": [0.9]}}, "belongs to --method"),
        ({"grid": {"method": ["fixmatch"], "threshold": [0.9, 2]}}, "threshold cannot be 2"),
        ({"grid": {"seed": []}}, "no value for seed"),
        ({"grid": 3}, "grid cannot be 3"),
        ({"grid": {"method": ["nomatch"]}}, "Unknown method"),
        ({"method": ["vat", "uda"]}, "under \\[grid\\]"),
        ({"pool": "foreign"}, "no pool 'foreign'"),
        ({"pool": "unconstrained"}, "needs its images"),
        ({"pool": "small", "unlabelled": "other"}, "not both"),
        ({"command": "predict"}, "train or grow"),
        ({"reference": "vat"}, "none of the study's methods"),
        ({"grid": {"data": ["absent"]}}, "no table"),
        ({"grid": {"seed": range(400), "steps": range(1, 400)}}, "limit of 100,000"),
    ],
)
def test_mistakes_are_named_before_any_work(study, message):
    with pytest.raises(FewlabelError, match=message):
        jobs_of(BASE | study)


@pytest.mark.parametrize("name", ready_studies())
@pytest.mark.parametrize("scale", ["laptop", "paper"])
def test_every_ready_study_is_valid(name, scale):
    jobs = jobs_of(name, scale, only={"seed": 0})
    assert {"supervised"} < {job.name.partition("-")[0] for job in jobs}
    assert all((job.values.get("preset") == "paper") == (scale == "paper") for job in jobs)


def test_the_fer2013_grid_has_144_runs_and_needs_only_its_folder():
    jobs = jobs_of("fer-table-1", folders={"fer2013": ["somewhere"]})
    assert len(jobs) == 144
    with pytest.raises(FewlabelError, match="no use for --data fer13"):
        jobs_of("fer-table-1", folders={"fer13": ["somewhere"]})


@pytest.mark.parametrize("family", ["fer", "ile"])
def test_each_published_figure_belongs_to_a_run_of_a_ready_table(family):
    tables = [name for name in ready_studies() if name.startswith(f"{family}-table")]
    published = Published.read(read_study(tables[0], None, {}).published, Path())
    found = {
        (job.shown["data"], job.shown["method"], str(published.find(job.shown)))
        for name in tables
        for job in jobs_of(name, "paper", only={"seed": 0})
    }
    for row in published.rows:
        assert (row["data"], row["method"], str(published.find(row))) in found


def test_the_examples_of_the_docs_are_valid():
    page = (Path(__file__).parents[2] / "docs" / "studies.md").read_text(encoding="utf-8")
    examples = [tomllib.loads(text) for text in re.findall(r"```toml\n(.*?)```", page, re.DOTALL)]
    assert [len(jobs_of(example)) for example in examples] == [36, 48]
    assert all(f"`{name}`" in page for name in ready_studies())
