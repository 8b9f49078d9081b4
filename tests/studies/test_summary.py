"""The comparisons, tables and page, from made-up scores."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from fewlabel.reports.study_page import study_page
from fewlabel.reports.study_tables import as_latex, as_markdown
from fewlabel.studies.grid import expand
from fewlabel.studies.published import Published
from fewlabel.studies.results import result_rows
from fewlabel.studies.study_file import read_study
from fewlabel.studies.summary import summarise

SCORES = {"supervised": [0.5, 0.6, 0.7], "fixmatch": [0.53, 0.64, 0.78], "vat": [0.4, 0.5, 0.6]}


def summary_of(source, **only):
    study = read_study(source, None, {})
    folders = {name: [name] for name in ("fer2013", "out-of-distribution", "unconstrained") if isinstance(source, str)}
    jobs, records = expand(study, folders, only).jobs, {}
    for job in jobs:
        accuracy = SCORES.get(job.shown["method"], [0.3] * 3)[job.shown["seed"]] + job.shown.get("threshold", 0) / 10
        count = job.values.get("labels_per_class", 4000)
        figures = {"accuracy": accuracy, "seconds": 2.0, "scored_on": "test", "labelled_images": 7 * count}
        records[job.name] = {"status": "finished", "figures": figures}
    return summarise(study, jobs, result_rows(jobs, records), [], Published.read(study.published, Path()))


def test_means_paired_intervals_and_published_figures():
    summary = summary_of("fer-table-1", method=["fixmatch", "vat"])
    (table,) = summary["tables"]
    assert table["columns"] == ["10 a class", "25 a class", "100 a class", "250 a class"]
    entry = next(row for row in table["rows"] if row["name"] == "fixmatch")["cells"][3]
    assert (entry["accuracy"], entry["deviation"]) == pytest.approx((0.65, np.std(SCORES["fixmatch"], ddof=1)))
    expected = stats.ttest_rel(SCORES["fixmatch"], SCORES["supervised"]).confidence_interval()
    assert entry["difference"]["interval"] == pytest.approx(list(expected))
    assert [row["name"] for row in table["ranking"]["rows"]] == ["fixmatch", "supervised", "vat"]
    assert [row.get("published_rank") for row in table["ranking"]["rows"]] == [1, None, 2]
    assert "| 65.0 ± 12.5 (62.20 ± 0.5) |" in as_markdown(summary)
    assert r"& 65.0 $\pm$ 12.5 (62.20 $\pm$ 0.5) \\" in as_latex(summary)


def test_pools_with_one_method_each_share_a_table():
    (table,) = summary_of("fer-table-8")["tables"]
    published = {row["name"]: [cell["published"]["accuracy"] for cell in row["cells"]] for row in table["rows"]}
    assert published == {
        "supervised": pytest.approx([0.5358, 0.6457]),
        "fixmatch, in-distribution": pytest.approx([0.622, 0.6515]),
        "remixmatch, out-of-distribution": pytest.approx([0.5848, 0.704]),
        "remixmatch, unconstrained": pytest.approx([0.5804, 0.705]),
    }
    assert len(summary_of("fer-pools", method=["vat", "uda"])["tables"]) == 4


def test_a_sweep_holds_the_default_and_only_that_has_a_published_figure():
    summary = summary_of("fer-figure-5", method="fixmatch")
    sweeps = {sweep["setting"]: sweep["lines"] for sweep in summary["sweeps"]}
    assert list(sweeps) == ["threshold", "unlabelled_weight"]
    (line,) = sweeps["threshold"]
    assert [point["value"] for point in line["points"]] == [0.5, 0.75, 0.9, 0.95, 0.99]
    assert [point["accuracy"] for point in line["points"]] == pytest.approx([0.7, 0.725, 0.74, 0.65, 0.749])
    rows = summary["tables"][0]["rows"]
    assert [row["name"] for row in rows if row["cells"][0]["published"]] == ["supervised", "fixmatch"]


def test_a_users_text_stays_text_and_their_paths_stay_out():
    name = r"<b>a|b & \input{x} 5%"
    grid = {"data": name, "method": ["vat", "fixmatch"], "labels_per_class": [1, 2], "threshold": [0.5, 0.6]}
    summary = summary_of({"title": name, "data": {name: {"labelled": "/home/secret/a/b"}}, "grid": grid})
    assert summary["reference"] == "vat"
    page = study_page(summary)
    assert "<b>a" not in page
    assert "secret" not in page
    assert page.count("<svg") == 3
    assert r"\<b\>a\|b \& \\input{x} 5%" in as_markdown(summary)
    assert r"a\textbar{}b \& \textbackslash{}input\{x\} 5\%" in as_latex(summary)
