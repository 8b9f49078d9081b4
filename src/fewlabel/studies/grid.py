"""From a study file to its runs, each of them once."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewlabel.algorithms.registry import find_method
from fewlabel.errors import FewlabelError
from fewlabel.growing.settings import GrowSettings
from fewlabel.networks.tuning import Head
from fewlabel.runs.request import SOURCE_KEYS, code_digest, with_paths_from
from fewlabel.studies.jobs import Job, request_for
from fewlabel.studies.pools import POOL_KEYS, with_pool
from fewlabel.studies.study_file import StudyFile

MOST_RUNS = 100_000
Point = dict[str, Any]


@dataclass(frozen=True)
class Grid:
    jobs: list[Job]
    missing: set[str]
    """The ``$names`` that were given no folder. The runs that need one are not among ``jobs``."""


def expand(study: StudyFile, folders: Mapping[str, Sequence[str]], only: Mapping[str, Any]) -> Grid:
    """``folders`` fill the file's ``$names``. ``only`` keeps the runs that have one of its values for each key."""
    points = list(_points(study))
    if unknown := [key for key in only if not any(key in point for point in points)]:
        raise FewlabelError(f"--only names {', '.join(unknown)}, which this study does not set.")
    methods = {point["method"] for point in points} | ({"supervised"} if study.baselines else set())
    if study.reference not in (None, *methods):
        raise FewlabelError(f"The reference '{study.reference}' is none of the study's methods.")
    # A setting reaches the runs that it means something to. One that means nothing to any of them is refused.
    spare = set().union(*(_own_keys(point, study) for point in points))
    points = [point for point in points if all(point.get(key) in _axis(only[key]) for key in only)]
    if not points:
        raise FewlabelError("No run of the study has the values that --only asks for.")
    known = placeholders(study.model_dump())
    if unknown := sorted(folders.keys() - known):
        raise FewlabelError(f"This study has no use for --data {unknown[0]}. It takes: {', '.join(sorted(known))}.")

    jobs: dict[str, Job] = {}
    missing: set[str] = set()
    for point in points:
        if lacking := placeholders(_spelled_out(point, study)) - folders.keys():
            missing |= lacking
            continue
        for variant in (*_baselines(point, study), point):
            job = _job(variant, study, folders, spare)
            jobs.setdefault(job.name, job)
    return Grid(list(jobs.values()), missing)


def placeholders(value: Any) -> set[str]:
    if isinstance(value, str):
        return {value[1:]} if value.startswith("$") and value[1:].replace("-", "_").isidentifier() else set()
    inner = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return set().union(*map(placeholders, inner))


def _points(study: StudyFile) -> Iterator[Point]:
    blocks = [{key: _axis(value) for key, value in block.items()} for block in study.grid]
    if sum(math.prod(map(len, block.values())) for block in blocks) > MOST_RUNS:
        raise FewlabelError(f"The grid has more than the limit of {MOST_RUNS:,} runs.")
    for block in blocks:
        if empty := [key for key, values in block.items() if not values]:
            raise FewlabelError(f"The grid gives no value for {empty[0]}.")
        for values in itertools.product(*block.values()):
            chosen = dict(zip(block, values, strict=True))
            name = chosen.get("data")
            if name is not None and name not in list(study.data):
                raise FewlabelError(f"The grid names the data '{name}', but there is no table [data.{name}].")
            point = {"command": "train", "seed": 0} | study.settings | study.data.get(name or "", {}) | chosen
            if point["command"] not in ("train", "grow"):
                raise FewlabelError(f"A study's command is train or grow, not {point['command']!r}.")
            point.setdefault("method", "auto")
            if not isinstance(point["method"], str) or not isinstance(point.get("backbone", ""), str | os.PathLike):
                raise FewlabelError(
                    "A run has one method and one backbone, each given by name. Put several under [grid], and "
                    "name a method of your own as file.py:Class."
                )
            yield point


def _axis(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _method(point: Point, study: StudyFile) -> Any:
    name = Head.default_method if point["method"] == "auto" else point["method"]
    return find_method(with_paths_from({"method": name}, study.folder)["method"])


def _own_keys(point: Point, study: StudyFile) -> set[str]:
    """The settings that this run takes and another may not."""
    method, grows = _method(point, study), point["command"] == "grow"
    keys = set() if point["method"] == "auto" else set(method.Settings.model_fields)
    keys |= set(GrowSettings.model_fields) if grows else set()
    return keys | (POOL_KEYS if grows or method.uses_pool() else set())


def _baselines(point: Point, study: StudyFile) -> Iterator[Point]:
    own = _own_keys(point, study)
    same = {key: value for key, value in point.items() if key not in own} | {"command": "train", "method": "supervised"}
    if "same-labels" in study.baselines:
        yield same
    if "all-labels" in study.baselines:
        yield {key: value for key, value in same.items() if key != "label_share"} | {"labels_per_class": "all"}


def _spelled_out(point: Point, study: StudyFile) -> Point:
    """The point as keywords of its verb."""
    values = {key: value for key, value in point.items() if key not in ("command", "data", "pools")}
    if _own_keys(point, study) >= POOL_KEYS:
        values = with_pool(values, study.pools | point.get("pools", {}))
    for key, no_setting in ("labels_per_class", "all"), ("label_share", 1), ("method", "auto"):
        if values.get(key) == no_setting:
            del values[key]
    return values


def _job(point: Point, study: StudyFile, folders: Mapping[str, Sequence[str]], spare: set[str]) -> Job:
    idle = (spare | POOL_KEYS) - _own_keys(point, study)
    point = {key: value for key, value in point.items() if key not in idle}
    command = point["command"]
    values = {"baseline": command == "grow", "scores_only": True} | _spelled_out(point, study)
    for key in values.keys() & {*SOURCE_KEYS, "images"}:
        values[key] = _sources(key, values[key], folders)
    values = with_paths_from(values, study.folder)

    request = request_for(command, values)
    method = _method(point, study)
    defaults = {key: field.default for key, field in method.Settings.model_fields.items() if key not in idle}
    given = {key: value for key, value in request.identity().items() if key in values}
    given = {key: value for key, value in given.items() if key not in defaults or defaults[key] != value}

    shown = {key: given.get(key, value) for key, value in point.items() if key not in defaults or key in given}
    shown |= {key: _short(point[key]) for key in point.keys() & {*SOURCE_KEYS, "images", "backbone"}}
    shown["method"] = shown_method(point["method"])
    shown.pop("pools", None)
    if shown.get("label_share") == 1:
        shown["labels_per_class"] = "all"
        del shown["label_share"]
    return Job(command, given | request.source_paths(), shown, defaults, code_digest(values.get("method", "")))


def _sources(key: str, value: Any, folders: Mapping[str, Sequence[str]]) -> Any:
    paths: list[str] = []
    for one in _axis(value):
        if not isinstance(one, str | os.PathLike):
            raise FewlabelError(f"In a study, {key} is a path: data in memory cannot reach other processes.")
        paths += folders[str(one)[1:]] if placeholders(one) else [os.fspath(one)]
    if key in ("labelled", "unlabelled"):
        return paths
    if len(paths) != 1:
        raise FewlabelError(f"A run has one {key} source, and {len(paths)} are given.")
    return paths[0]


def shown_method(method: str) -> str:
    file, _, name = method.rpartition(":")
    return f"{_short(file)}:{name}" if file else name.lower()


def _short(value: Any) -> str:
    """Names for the tables, which may be sent to anyone: of an absolute path, only its end."""
    paths = [Path(one) for one in _axis(value)]
    return " + ".join("/".join(path.parts[-2:]) if path.is_absolute() else path.as_posix() for path in paths)
