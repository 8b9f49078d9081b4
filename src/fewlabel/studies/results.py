"""``results.csv``: a row for each run."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fewlabel.data.readers.tables import write_rows
from fewlabel.studies.jobs import Job
from fewlabel.studies.study_folder import Record, StudyFolder

Row = dict[str, Any]

_FIRST = ("method", "labels_per_class", "seed")
_PLANNED = ("backbone", "size", "tune", "steps")
_ALWAYS = {*_FIRST, "accuracy", "seconds", "status", "problem", "run"}
_GROWN = {"added", "added_precision"}


def result_rows(jobs: Sequence[Job], records: Mapping[str, Record | None]) -> list[Row]:
    """In the grid's order, whichever run finished first. A setting that a run does not have is None."""
    keys = dict.fromkeys([*_FIRST, *(key for job in jobs for key in job.shown), *_PLANNED])
    figures = dict.fromkeys(["accuracy", *(key for r in records.values() if r for key in r.get("figures", {}))])
    rows = []
    for job in jobs:
        record = records[job.name] or {"status": "waiting"}
        planned = {key: value for key, value in record.get("plan", {}).items() if key in _PLANNED}
        settings = job.defaults | planned | {key: value for key, value in job.shown.items() if value != "auto"}
        row = {key: settings.get(key) for key in keys} | {"method": job.shown["method"]}
        row |= figures | {"seconds": None} | record.get("figures", {})
        rows.append(row | {"status": record["status"], "problem": record.get("problem"), "run": job.name})
    return rows


def write_results(folder: StudyFolder, rows: Sequence[Row]) -> None:
    kept = _ALWAYS | (_GROWN if any(row["command"] == "grow" for row in rows) else set())
    header = [key for key in rows[0] if key in kept or any(row[key] is not None for row in rows)]
    cells = [[None if row[key] is None else as_text(row[key]) for key in header] for row in rows]
    folder.publish("results.csv", lambda path: write_rows(path, header, cells))


def as_text(value: Any) -> str:
    """A setting as a study file would spell it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def varied_keys(jobs: Sequence[Job]) -> list[str]:
    """The settings in which runs differ, among the runs that have them."""
    seen: dict[str, set[str]] = {}
    for job in jobs:
        for key, value in job.shown.items():
            seen.setdefault(key, set()).add(as_text(value))
    for job in jobs:
        for key in (job.defaults.keys() - job.shown.keys()) & seen.keys():
            seen[key].add(as_text(job.defaults[key]))
    return [key for key, values in seen.items() if len(values) > 1]


def describe(job: Job, varied: Sequence[str]) -> str:
    """What sets a run apart from the others, in a line."""
    keys = [key for key in varied if key in job.shown and key not in ("command", "method")]
    words = ["grow"] * (job.command == "grow") + [job.shown["method"]]
    return " ".join([*words, *(f"{key}={as_text(job.shown[key])}" for key in keys)])
