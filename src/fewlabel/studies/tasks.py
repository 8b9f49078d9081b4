"""The work that a study hands to its executor. Any process that sees the study's folder can do it."""

import io
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from filelock import FileLock

from fewlabel.errors import FewlabelError
from fewlabel.runs.request import code_digest
from fewlabel.runs.result import Result, main_split
from fewlabel.runtime.files import MARKER
from fewlabel.runtime.memo import Shelf, sharing
from fewlabel.runtime.progress import diverted
from fewlabel.studies.jobs import Job
from fewlabel.studies.study_folder import Record, is_finished, read_record, write_record

Verb = Callable[..., Any]

_one_at_a_time = threading.Lock()  # runs in threads of one process would share torch's random state
_shelves: dict[str, Shelf] = {}


@dataclass(frozen=True)
class Failure:
    message: str


@dataclass(frozen=True)
class WorkItem:
    """A call that never raises, and that shares listings and backbones with the other tasks of its ``command``."""

    command: str
    """Differs each time that a study is started, since files may have changed in between."""
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __call__(self) -> Any:
        with _one_at_a_time:
            if self.command not in _shelves:
                _shelves.clear()
            with sharing(_shelves.setdefault(self.command, {})), diverted(io.StringIO()):
                try:
                    return self.function(*self.arguments)
                except Exception as error:
                    return Failure(_message(error))


def release_shared() -> None:
    _shelves.clear()


def _message(error: BaseException) -> str:
    return str(error) if isinstance(error, FewlabelError) else f"{type(error).__name__}: {error}"


def perform(verb: Verb, job: Job, study: Path, name: str, fingerprints: dict[str, str]) -> Record:
    """Carry out one run, and record it from here, so that it is not lost if the study itself is killed."""
    if not (study / MARKER).exists():
        raise FewlabelError(f"A worker cannot see {study}. The study and its data must be on a shared file system.")
    log_file = study / "logs" / f"{name}.log"
    log_file.parent.mkdir(exist_ok=True)
    # A worker of a study that was killed may still be at this run.
    with FileLock(log_file.with_name(f".{name}.lock")), log_file.open("a", encoding="utf-8") as log, diverted(log):
        if (record := read_record(study, name)) and is_finished(record):
            return record
        try:
            _refuse_edited_method(job)
            record = _record(verb(**job.values, out=study / "runs" / name))
        except (Exception, SystemExit) as error:
            traceback.print_exc(file=log)
            return write_record(study, name, {"status": "failed", "problem": _message(error)})
        return write_record(study, name, record | {"sources": fingerprints})


def _refuse_edited_method(job: Job) -> None:
    if code_digest(job.values.get("method", "")) != job.code:
        raise FewlabelError("The method's file was edited while the study ran. Start the study again.")


def _record(result: dict[str, Any]) -> Record:
    """The figures of the run's final model. Nothing here chooses among models."""
    split = main_split(cast(Result, result))
    scored, counts, precision = result.get(split or "", {}), result["counts"], result.get("precision", {})
    figures = {
        "accuracy": scored.get("accuracy"),
        "balanced_accuracy": scored.get("balanced_accuracy"),
        "baseline_accuracy": result.get("baseline", {}).get(split, {}).get("accuracy"),
        "majority_rate": scored.get("majority_rate"),
        "added": counts.get("added"),
        "added_precision": precision.get("true"),
        "precision_bound": precision.get("bound"),
        "seconds": result["seconds"],
        "scored_on": split,
        "scored_images": scored.get("count"),
        "labelled_images": counts["labelled"],
        "pool_images": counts["unlabelled_used"],
    }
    return {"status": "finished", "figures": figures, "plan": result["plan"], "findings": result["findings"]}
