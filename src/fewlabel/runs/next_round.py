"""The command that repeats a finished run with a further source of labels."""

import itertools
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from fewlabel.networks.backbones import OWN_MODULE
from fewlabel.runs.folder import read_result
from fewlabel.runs.request import read_config
from fewlabel.runtime.files import MARKER
from fewlabel.runtime.shell import command

_OWN_OPTIONS = {
    "tune",
    "batch_size",
    "backbone",
    "device",
    "labels_per_class",
    "method",
    "minutes",
    "precision",
    "seed",
    "size",
    "steps",
}


def next_round(run: Path, answers: Path) -> str | None:
    """With the settings that the user gave, so the rest is planned afresh. None if the run had sources in memory."""
    saved, result = read_config(run / "settings.toml"), read_result(run)
    try:
        given = json.loads((run / MARKER).read_text(encoding="utf-8"))["request"]
    except (OSError, ValueError, KeyError):  # a copy of the folder may lack its hidden file
        return None
    labelled, pools, counts = saved.get("labelled", []), saved.get("unlabelled", []), result["counts"]
    has_pool = pools or given.keys() & {"labels_per_class", "label_share"}
    if not has_pool or (counts["labelled"] and not labelled) or given.get("backbone") == OWN_MODULE:
        return None
    sources = dict.fromkeys(_nearby(source) for source in [*labelled, answers.resolve()])
    words = ["fewlabel", "grow" if "precision" in result else "train", *sources]
    for pool in pools:
        words += ["--unlabelled", _nearby(pool)]
    for role in sorted(saved.keys() & {"validation", "test"}):
        words += [f"--{role}", _nearby(saved[role])]
    for key, value in given.items():
        words += _option(key, value)
    return command(*words, "--out", _nearby(_next_folder(run.resolve())))


def _option(key: str, value: Any) -> list[str]:
    if value is None:
        return []
    if key == "classes" and value and not any("," in name for name in value):
        return ["--classes", ",".join(value)]
    return [f"--{key.replace('_', '-')}", str(value)] if key in _OWN_OPTIONS else ["--set", f"{key}={_as_toml(value)}"]


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_toml(key)}={_as_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _next_folder(run: Path) -> Path:
    """``run-round-2`` after ``run``, and ``run-round-3`` after that."""
    stem = re.sub(r"-round-\d+$", "", run.name)
    return next(path for number in itertools.count(2) if not (path := run.with_name(f"{stem}-round-{number}")).exists())


def _nearby(path: str | Path) -> str:
    with suppress(ValueError):
        if not (relative := str(Path(path).relative_to(Path.cwd()))).startswith("-"):
            return relative
    return str(path)
