"""RUN/report.html: one page that opens offline and is safe to send alone."""

import hashlib
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from fewlabel.analysis.intervals import exact_interval
from fewlabel.reports import figures, growth_figures
from fewlabel.reports.summary import growth_lines, next_command, other_adjustment, weakness
from fewlabel.runs.folder import read_result
from fewlabel.runs.result import SPLITS, Result, baseline_name
from fewlabel.runtime.files import file_digest, write_text
from fewlabel.runtime.progress import duration, say

NAMED_CLASSES = 16  # up to here the confusion matrix is a table with names and counts

_SEAL = "\n<!-- digest "
_SCORED_ON = {
    "test": "Test images",
    "validation": "Validation images",
    "estimate": "Estimate from the given labels",
}


def write_report(run: Path) -> Path:
    """Build the report from ``run/result.json``. The user's pictures stay in ``run/report_files``."""
    result = read_result(run)
    path = run / "report.html"
    write_text(path, _sealed(templates().get_template("report.html").render(_view(result))))
    return path


def rewrite_report(run: Path, must: bool) -> None:
    """A report that a person has edited is left alone, or if it ``must`` be brought up to date, moved aside."""
    report = run / "report.html"
    text = report.read_bytes().decode(errors="replace") if report.exists() else _sealed("")
    if text != _sealed(text.rpartition(_SEAL)[0]):
        if not must:
            say(f"{report} has been edited, so it is left as it is.")
            return
        kept = report.rename(report.with_stem(f"report-edited-{file_digest(report)[:6]}"))
        say(f"{report} had been edited, and its labels have changed. Your version is now {kept}.")
    write_report(run)


def _sealed(page: str) -> str:
    return f"{page}{_SEAL}{hashlib.sha256(page.encode()).hexdigest()[:16]} -->\n"


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fewlabel.reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(percent=_percent, number="{:,}".format, duration=duration, setting=_setting)
    return environment


def _view(result: Result) -> dict[str, Any]:
    baseline = result.get("baseline") or {}
    scored: list[dict[str, Any]] = [
        {
            "key": key,
            "title": _SCORED_ON[key],
            "model": result[key],
            "even": other_adjustment(result[key]),
            "baseline": baseline.get(key),
        }
        for key in SPLITS
        if result.get(key)
    ]
    history = result.get("history") or []
    logged = dict.fromkeys(name for row in history for name in row if name != "step")
    view = {
        "result": result,
        "scored": scored,
        "baseline_name": baseline_name(result).capitalize(),
        "weakest": [weak | {"words": weakness(weak)} for weak in result.get("weakest", [])],
        "next_command": next_command(result["next"], Path()) if "next" in result else None,
        "pseudo_labels": _pseudo_labels(result),
        "classes": _class_rows(result, scored[0] if scored else None),
        "curves": {name: figures.learning_curve(name, history, baseline.get("history") or []) for name in logged},
    }
    if scored:
        main = scored[0]["model"]
        view["reliability"] = figures.reliability(main["reliability"])
        view["confusion"] = _confusion(np.array(main["confusion"]), result["classes"])
    return view | (_growth(result) if "growth" in result else {})


def _growth(result: Result) -> dict[str, Any]:
    growth, counts, classes = result["growth"], result["counts"], len(result["classes"])
    maps = {key: np.array(value) for key, value in growth["embedding"].items()}
    labels, given = maps["labels"], maps["given"]
    view = {
        "promises": growth_lines(result, Path()),
        "colours": growth_figures.class_colours(classes) if classes <= growth_figures.NAMED_COLOURS else None,
        "growth_by_round": growth_figures.growth_by_round(growth["rounds"], growth["provisional"]),
        "map_before": growth_figures.embedding_map(maps["before"], np.where(given, labels, -1), given, classes),
        "map_after": growth_figures.embedding_map(maps["after"], labels, given, classes),
    }
    if any(point.get("estimate") or point["true"] for point in growth["curve"]):
        share = counts["added"] / counts["unlabelled"]
        view["precision_curve"] = growth_figures.precision_curve(growth["curve"], result["precision"]["asked"], share)
    return view


def _pseudo_labels(result: Result) -> list[int]:
    """Images for each class. A stored result may hold sums over the steps instead, which are not shown."""
    counts = result.get("pseudo_labels", [])
    return counts if counts and sum(counts) <= result["counts"]["unlabelled_used"] else []


def _class_rows(result: Result, scored: dict[str, Any] | None) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{"number": index + 1, "name": name} for index, name in enumerate(result["classes"])]
    for index, row in enumerate(rows):
        if scored and (recall := scored["model"]["recall"][index]) is not None:
            count = sum(scored["model"]["confusion"][index])
            row.update(recall=recall, count=count, interval=exact_interval(recall * count, count))
            if scored["even"]:
                row["even"] = scored["even"]["recall"][index]
            if scored["baseline"]:
                row["baseline"] = scored["baseline"]["recall"][index]
    if len(rows) > NAMED_CLASSES:  # in a long list, the classes that need attention come first
        rows.sort(key=lambda row: row.get("recall", 2))
    return rows


def _confusion(confusion: np.ndarray, classes: list[str]) -> dict[str, Any]:
    shares = confusion / np.maximum(confusion.sum(1, keepdims=True), 1)
    if len(classes) <= NAMED_CLASSES:
        return {"counts": confusion.tolist(), "shares": shares.tolist()}
    mistakes = confusion - np.diag(confusion.diagonal())
    commonest = zip(*np.unravel_index(np.argsort(-mistakes, axis=None, kind="stable")[:8], shares.shape), strict=True)
    pairs = [(classes[true], classes[said], int(mistakes[true, said])) for true, said in commonest]
    return {"map": figures.confusion_map(confusion), "pairs": [pair for pair in pairs if pair[2]]}


def _percent(share: float, digits: int = 1) -> str:
    return f"{share:.{digits}%}"


def _setting(value: Any) -> str:
    """A setting as the page may show it. Of a path, such as a local backbone's, not even the name is shown."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}"
    text = str(value)
    is_local = Path(text).is_absolute() or text.startswith((".", "~")) or "\\" in text or ".py:" in text
    return "(a local file)" if is_local or ("/" in text and not text.startswith(("hf-hub:", "timm/"))) else text
