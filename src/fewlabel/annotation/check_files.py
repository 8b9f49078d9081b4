"""A run's folder ``check/``: its guesses and each ranking, written once, and the answers so far."""

import json
import os
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fewlabel.analysis.ladder import Ladder
from fewlabel.annotation.check import NONE, Check, Guesses, Ranking
from fewlabel.data.readers.tables import IN_MEMORY, RelativePaths, read_table
from fewlabel.errors import FewlabelError
from fewlabel.runs.folder import read_result
from fewlabel.runs.result import Result
from fewlabel.runtime.array_files import load_arrays, save_arrays
from fewlabel.runtime.files import write_text
from fewlabel.runtime.seeds import derive_seed
from fewlabel.runtime.shell import command

LABELS, FOLDER = "labels.csv", "check"
_STATE, _GUESSES = "answers.json", "guesses.npz"


def save_check(run: Path, check: Check, afresh: bool = False) -> None:
    """The answers come last, so that a kill leaves a check that is whole."""
    folder, relative = run / FOLDER, RelativePaths(run)
    if afresh or not (folder / _GUESSES).exists():
        paths = np.frombuffer("\0".join(map(relative, check.guesses.keys)).encode(errors="surrogateescape"), np.uint8)
        save_arrays(folder / _GUESSES, vars(check.guesses) | {"keys": paths})
    saved = 0 if afresh else _state(run).get("rankings", 0)
    for number, ranking in list(enumerate(check.rankings, 1))[saved:]:
        ladder = {part.name: getattr(ranking.ladder, part.name) for part in fields(Ladder) if part.init}
        save_arrays(folder / f"ranking-{number}.npz", ladder | {"rows": ranking.rows, "labels": ranking.labels})
    known = np.flatnonzero(check.answers != NONE)
    state = {key: getattr(check, key) for key in ("name", "classes", "precision", "promised", "asked", "attempts")} | {
        "rankings": len(check.rankings),
        "answers": np.column_stack([known, check.answers[known], check.answered[known]]).tolist(),
    }
    write_text(folder / _STATE, json.dumps(state) + "\n")


def refuse_unless_grown(run: Path) -> None:
    if not (run / LABELS).is_file():
        raise FewlabelError(f"{run} is no finished run of fewlabel grow: it has no {LABELS}.")


def load_check(run: Path) -> Check:
    refuse_unless_grown(run)
    result = read_result(run)
    if "goal" in result:
        raise FewlabelError(f"{run} keeps its own answers. To check more, run: {command('fewlabel', 'label', run)}")
    if not (state := _state(run)):
        if "asked" in result["counts"]:
            raise _damaged(run / FOLDER / _STATE)
        return _of_table(run, result)
    arrays = _arrays(run / FOLDER / _GUESSES)
    paths = arrays["keys"].tobytes().decode(errors="surrogateescape").split("\0")
    guesses = Guesses(**arrays | {"keys": keys_of(run, paths)})
    rankings = []
    for number in range(1, state.pop("rankings") + 1):
        arrays = _arrays(run / FOLDER / f"ranking-{number}.npz")
        rows, labels = arrays.pop("rows"), arrays.pop("labels")
        rankings.append(Ranking(rows, labels, Ladder(**arrays)))
    answers, answered = np.full(len(paths), NONE), np.zeros(len(paths), bool)
    rows, answers[rows], answered[rows] = np.array(state.pop("answers"), int).reshape(-1, 3).T
    return Check(guesses=guesses, answers=answers, answered=answered, rankings=rankings, **state)


def find_check(names: set[str], near: Iterable[Path]) -> Check | None:
    """Of the runs in or just under these folders, the check of one of these names that has got furthest."""
    runs = {
        file.parents[1] for folder in near for depth in ("", "*/") for file in folder.glob(f"{depth}{FOLDER}/{_STATE}")
    }
    named = [run for run in sorted(runs) if (run / "result.json").exists() and _state(run).get("name") in names]
    return max(map(load_check, named), key=lambda check: (check.attempts, check.answered.sum()), default=None)


def keys_of(run: Path, paths: Iterable[str]) -> np.ndarray:
    """Undoes ``RelativePaths``."""
    root = str(run.resolve())
    keys = [path if path.startswith(IN_MEMORY) else os.path.normpath(os.path.join(root, path)) for path in paths]  # noqa: PTH118
    return np.array(keys, object)


def with_audit_order(run: Path, guesses: Guesses) -> Guesses:
    rows, relative = np.flatnonzero(guesses.added != NONE), RelativePaths(run)
    luck = [derive_seed("spot check", relative(key)) for key in guesses.keys[rows]]
    return replace(guesses, audit_order=rows[np.argsort(luck)])


def _of_table(run: Path, result: Result) -> Check:
    """A run that was stored without a check has one in its table of labels."""
    table, classes = read_table(run / LABELS), result["classes"]
    numbers = {name: number for number, name in enumerate(classes)}
    labels, by_model = (
        np.array([numbers.get(name, NONE) for name in table["label"]]),
        np.array(table["source"]) == "model",
    )
    added, unknown = np.where(by_model, labels, NONE), np.full(len(labels), NONE)
    confidence = pl.Series(table["confidence"]).cast(pl.Float64, strict=False).fill_null(0.5).to_numpy()
    keys, nothing = keys_of(run, table["path"]), np.zeros((len(labels), 0))
    guesses = with_audit_order(run, Guesses(keys, added, confidence, confidence, nothing, added, unknown))
    promised = result["precision"]["guarantee"] != "none" and bool(by_model.any())
    answers, answered = np.where(by_model, NONE, labels), np.array(table["source"]) == "asked"
    return Check(
        "stored", classes, result["precision"]["asked"], guesses, answers, answered, promised, attempts=int(promised)
    )


def _state(run: Path) -> dict[str, Any]:
    file = run / FOLDER / _STATE
    try:
        return dict(json.loads(file.read_bytes())) if file.exists() else {}
    except ValueError as error:
        raise _damaged(file) from error


def _arrays(file: Path) -> dict[str, Any]:
    if (arrays := load_arrays(file)) is None:
        raise _damaged(file)
    return arrays


def _damaged(file: Path) -> FewlabelError:
    return FewlabelError(f"{file} is missing or damaged. Grow again with a new --out, and {LABELS} as the labels.")
