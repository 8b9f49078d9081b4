"""The folder of a study: its protocols, a record of each run, and the tables made from those."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import MARKER, PARTIAL, file_digest, replacing, write_text
from fewlabel.runtime.locks import is_unused, locked

FORMAT = 1

Record = dict[str, Any]


def record_file(study: Path, run: str) -> Path:
    return study / "records" / f"{run}.json"


def read_record(study: Path, run: str) -> Record | None:
    with suppress(FileNotFoundError, ValueError):  # a lost record is made again from the run's own folder
        return json.loads(record_file(study, run).read_text(encoding="utf-8"))
    return None


def write_record(study: Path, run: str, record: Record) -> Record:
    write_text(record_file(study, run), json.dumps(record, indent=2) + "\n")
    return record


def is_finished(record: Record | None) -> bool:
    return record is not None and record["status"] == "finished"


class StudyFolder:
    """Nothing is written before ``claimed``, so that a dry run leaves no trace."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._state = self._saved_state()

    def _saved_state(self) -> dict[str, Any]:
        path, marker = self.path, self.path / MARKER
        if is_unused(path):
            return {"study_format": FORMAT, "protocols": {}, "written": {}}
        with suppress(OSError, ValueError, KeyError):
            state = json.loads(marker.read_text(encoding="utf-8"))
            if state["study_format"] > FORMAT:
                raise FewlabelError(f"{path} is in study format {state['study_format']}, from a later fewlabel.")
            return state
        raise FewlabelError(f"{path} is not empty, and is no fewlabel study. Give --out a new or empty folder.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with locked(self.path):
            self._state = self._saved_state()
            for name in self._state["written"]:
                self._refuse_edited(name)
            for leftover in self.path.glob(PARTIAL):
                leftover.unlink()
            self._save()
            yield

    @property
    def protocols(self) -> dict[str, dict[str, Any]]:
        return self._state["protocols"]

    def save_protocol(self, key: str, protocol: dict[str, Any]) -> None:
        self.protocols[key] = protocol
        self._save()

    def publish(self, name: str, write: Callable[[Path], object]) -> None:
        """Replace one of the study's outputs with what ``write`` puts at a path, unless someone has edited it."""
        present = self._refuse_edited(name)
        with replacing(self.path / name) as temporary:
            write(temporary)
            self._state["written"][name] = [present, file_digest(temporary)]  # a kill may leave either
            self._save()

    def publish_text(self, name: str, text: str) -> None:
        self.publish(name, lambda path: path.write_text(text, encoding="utf-8", newline=""))

    def _refuse_edited(self, name: str) -> str | None:
        file = self.path / name
        present = file_digest(file) if file.exists() else None
        if present and present not in self._state["written"].get(name, []):
            raise FewlabelError(f"{file} is not as fewlabel wrote it. Move it away, and run the same command again.")
        return present

    def _save(self) -> None:
        write_text(self.path / MARKER, json.dumps(self._state, indent=2) + "\n")
