import json
from html.parser import HTMLParser

import numpy as np
import pytest

from fewlabel.analysis.metrics import paired_difference, scores
from fewlabel.analysis.verdict import verdict
from fewlabel.reports import write_report


def made_up_result(classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(len(classes), size=2000)
    model, baseline = (
        np.exp(rng.normal(size=(2000, len(classes))) * 2 + np.eye(len(classes))[labels] * s) for s in (5, 4)
    )
    model, baseline = (each / each.sum(1, keepdims=True) for each in (model, baseline))
    comparison = paired_difference(model.argmax(1) == labels, baseline.argmax(1) == labels)
    history = [{"step": step, "loss": 9 / (step + 9), "accepted": step / 150} for step in range(0, 100, 5)]
    return {
        "classes": classes,
        "counts": {"labelled": 70, "unlabelled": 28000, "unlabelled_used": 9000, "test": 2000},
        "seconds": 312.5,
        "plan": {"backbone": "tiny", "size": 48, "method": "fixmatch"},
        "test": scores(model, labels),
        "baseline": {"test": scores(baseline, labels), "history": [{"step": 0, "loss": 1}, {"step": 90, "loss": 0}]},
        "verdict": verdict(scores(model, labels), classes, comparison),
        "findings": [{"kind": "blank", "count": 3, "message": "3 images are blank.", "action": "They were left out."}],
        "history": history,
        "pseudo_labels": rng.integers(900, size=len(classes)).tolist(),
        "mistakes": [
            {
                "picture": f"report_files/mistake-{i}.png",
                "label": classes[0],
                "predicted": classes[1],
                "confidence": 0.9,
            }
            for i in range(8)
        ],
    }


class Page(HTMLParser):
    def __init__(self, run, result):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        (run / "result.json").write_text(json.dumps({"format": 1} | result), encoding="utf-8")
        self.source = write_report(run).read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("count", [2, 200])
def test_the_page_shows_the_run_and_needs_no_network(tmp_path, count):
    result = made_up_result([f"kind {number}" for number in range(count)])
    page = Page(tmp_path, result)
    test = result["test"]
    for share in (test["accuracy"], *test["interval"], test["majority_rate"], result["baseline"]["test"]["accuracy"]):
        assert f"{share:.1%}" in page.text
    for words in (*result["classes"], *result["verdict"], "3 images are blank.", "Confusion matrix", "Accepted"):
        assert words in page.text
    assert "url(report_files/mistake-7.png)" in page.source
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert len(page.source) < 500_000


@pytest.mark.parametrize("more", [0, 30])
def test_class_names_stay_text(tmp_path, more):
    names = ["<script>alert(1)</script>", '"><img src=x>', "$\\frac$", "猫"]
    page = Page(tmp_path, made_up_result(names + [str(number) for number in range(more)]))
    assert not {"script", "img"} & set(page.tags)
    assert all(name in page.text for name in names)


def test_paths_in_the_plan_are_not_shown(tmp_path):
    result = made_up_result(["a", "b"])
    result["plan"] = {"backbone": "patients/weights", "method": "ann.py:Mine"}
    page = Page(tmp_path, result)
    assert "patients" not in page.source
    assert "ann.py" not in page.source


def test_a_run_without_scores_still_has_a_page(tmp_path):
    page = Page(tmp_path, {"classes": ["a", "b"], "counts": {"labelled": 2}, "seconds": 1})
    assert "2 classes from 2 labels" in page.text
    assert "Scores" not in page.text
