"""``answers.sqlite``: all that a person has said about one folder, and every check that was begun on it.

Each method that writes is one transaction, which is on the disk when it returns. Nothing that a person said is ever
deleted: an undo marks it, and a merge points one class at another. The caller keeps threads apart.
"""

import io
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewlabel.analysis.audit import Audit
from fewlabel.analysis.ladder import Ladder
from fewlabel.annotation.check import NONE
from fewlabel.errors import FewlabelError
from fewlabel.labelling.situation import Attempt, Lessons

FILE, FORMAT = "answers.sqlite", 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE classes (number INTEGER PRIMARY KEY, name TEXT NOT NULL, description TEXT NOT NULL, merged_into INTEGER);
CREATE TABLE former_names (name TEXT PRIMARY KEY, class INTEGER NOT NULL);
CREATE TABLE images (id INTEGER PRIMARY KEY, path BLOB UNIQUE NOT NULL, stamp INTEGER, hash INTEGER, look BLOB,
    after_submission INTEGER NOT NULL DEFAULT 0, after_attempt INTEGER NOT NULL DEFAULT 0);
CREATE TABLE submissions (number INTEGER PRIMARY KEY, token TEXT UNIQUE NOT NULL, phase TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0, time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE answers (submission INTEGER NOT NULL, image INTEGER NOT NULL, class INTEGER NOT NULL,
    guess INTEGER NOT NULL, doubt REAL NOT NULL, PRIMARY KEY (submission, image));
CREATE TABLE attempts (number INTEGER PRIMARY KEY, kind TEXT NOT NULL, arrays BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_TESTS: dict[str, Any] = {"Audit": Audit, "Ladder": Ladder}


@dataclass(frozen=True)
class Class:
    number: int
    """In the file. Everywhere else a class goes by its place among those that are not merged away."""
    name: str
    description: str


class Answer(NamedTuple):
    image: int
    label: int
    guess: int = NONE
    """The model's when it chose the question, with its ``doubt``."""
    doubt: float = 0.0


class Seen(NamedTuple):
    """What an image was when it was last decoded."""

    stamp: int
    hash: int
    look: bytes


class Store:
    def __init__(self, file: Path) -> None:
        self._file = file
        with self._explaining():
            self._db = sqlite3.connect(file, check_same_thread=False)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def _prepare(self) -> None:
        self._db.execute("PRAGMA synchronous = EXTRA")
        if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise FewlabelError(
                f"{self._file} is in format {version}, and this fewlabel reads up to {FORMAT}. Upgrade it."
            )
        if not version:
            self._db.executescript(_SCHEMA)
        self._read_classes()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise FewlabelError(
                f"Cannot write {self._file}: {error}. If the disk is full, make room, and try again. What was saved "
                "before is safe."
            ) from error
        except sqlite3.DatabaseError as error:
            raise FewlabelError(
                f"{self._file} is damaged: {error}. Start again with a new --out, and labels.csv as --labelled."
            ) from error

    @contextmanager
    def together(self) -> Iterator[None]:
        """All the writes within are one transaction."""
        if self._db.in_transaction:
            yield
            return
        with self._explaining():
            try:
                with self._db:
                    self._db.execute("BEGIN")
                    yield
            except BaseException:
                self._read_classes()
                raise

    def is_blank(self) -> bool:
        """Whether nothing was ever answered or checked."""
        return not self._db.execute("SELECT 1 FROM submissions UNION SELECT 1 FROM attempts").fetchone()

    def clear(self) -> None:
        """Forget the classes, the images and the settings of a blank store."""
        with self.together():
            for table in "classes", "former_names", "images", "notes WHERE name != 'written'":
                self._db.execute(f"DELETE FROM {table}")
            self._read_classes()

    def note(self, name: str, default: Any = None) -> Any:
        found = self._db.execute("SELECT json FROM notes WHERE name = ?", (name,)).fetchone()
        return json.loads(found[0]) if found else default

    def set_notes(self, **values: Any) -> None:
        with self.together():
            rows = [(name, json.dumps(value)) for name, value in values.items()]
            self._db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)

    # Classes

    def _read_classes(self) -> None:
        rows = self._db.execute("SELECT * FROM classes ORDER BY number").fetchall()
        self.classes = [Class(number, name, text) for number, name, text, into in rows if into is None]
        places = {one.number: place for place, one in enumerate(self.classes)}
        marks = [-3, -2, -1]  # which stand for themselves, as indices from the end
        self._places = np.array([places[number if into is None else into] for number, _, _, into in rows] + marks)
        self._numbers = np.array([one.number for one in self.classes] + marks)

    def former_names(self) -> dict[str, int]:
        rows = self._db.execute("SELECT * FROM former_names")
        return {name: int(self._places[number]) for name, number in rows}

    def add_class(self, name: str, description: str = "") -> None:
        with self.together():
            self._db.execute("INSERT INTO classes VALUES (?, ?, ?, NULL)", (len(self._places) - 3, name, description))
            self._read_classes()

    def edit_class(self, place: int, name: str, description: str, into: int | None = None) -> None:
        with self.together():
            old, target = self.classes[place], None if into is None else self.classes[into].number
            self._db.execute("INSERT OR IGNORE INTO former_names VALUES (?, ?)", (old.name, old.number))
            self._db.execute(
                "UPDATE classes SET name = ?, description = ? WHERE number = ?", (name, description, old.number)
            )
            if target is not None:
                self._db.execute(
                    "UPDATE classes SET merged_into = ? WHERE ? IN (number, merged_into)", (target, old.number)
                )
            self._read_classes()

    # Images

    def paths(self) -> list[str]:
        """An image's id is its place here."""
        with self._explaining():
            rows = self._db.execute("SELECT path FROM images ORDER BY id")
            return [path.decode(errors="surrogateescape") for (path,) in rows]

    def add_images(self, paths: Sequence[str]) -> None:
        with self.together():
            first = self._db.execute("SELECT count(*) FROM images").fetchone()[0]
            rows = enumerate((path.encode(errors="surrogateescape") for path in paths), first)
            self._db.executemany("INSERT INTO images (id, path) VALUES (?, ?)", rows)

    def seen(self) -> dict[int, Seen]:
        rows = self._db.execute("SELECT id, stamp, hash, look FROM images WHERE look IS NOT NULL")
        return {image: Seen(stamp % 2**64, pixels % 2**64, look) for image, stamp, pixels, look in rows}

    def record_seen(self, seen: Mapping[int, Seen], replaced: Iterable[int]) -> None:
        """Where a file was ``replaced`` by another picture, no earlier answer or check is about it."""
        with self.together():
            rows = [(_signed(one.stamp), _signed(one.hash), one.look, image) for image, one in seen.items()]
            self._db.executemany("UPDATE images SET stamp = ?, hash = ?, look = ? WHERE id = ?", rows)
            self._db.executemany(
                "UPDATE images SET after_submission = (SELECT ifnull(max(number), 0) FROM submissions), "
                "after_attempt = (SELECT ifnull(max(number), 0) FROM attempts) WHERE id = ?",
                [(image,) for image in replaced],
            )

    # Answers

    def has_submission(self, token: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM submissions WHERE token = ?", (token,)).fetchone())

    def submit(self, token: str, phase: str, answers: Sequence[Answer]) -> None:
        with self.together():
            number = self._db.execute("INSERT INTO submissions (token, phase) VALUES (?, ?)", (token, phase)).lastrowid
            rows = [
                (number, one.image, int(self._numbers[one.label]), int(self._numbers[one.guess]), one.doubt)
                for one in answers
            ]
            self._db.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?)", rows)

    def latest(self) -> tuple[int, str] | None:
        """The number and phase of the last submission that stands."""
        return self._db.execute("SELECT number, phase FROM submissions WHERE NOT undone ORDER BY 1 DESC").fetchone()

    def undo(self, submission: int) -> dict[int, int]:
        """Returns the answers that it held."""
        with self.together():
            self._db.execute("UPDATE submissions SET undone = 1 WHERE number = ?", (submission,))
            rows = self._db.execute(
                "SELECT image, class FROM answers WHERE submission = ? ORDER BY rowid", (submission,)
            )
            return {image: int(self._places[number]) for image, number in rows}

    def answers(self) -> tuple[dict[int, int], Lessons]:
        """The last answer about each image, in the order of answering, and the guesses that were put to the test."""
        rows = self._db.execute(
            "SELECT image, class, guess, doubt FROM answers JOIN submissions ON submission = number "
            "JOIN images ON image = id WHERE NOT undone AND submission > after_submission ORDER BY answers.rowid"
        ).fetchall()
        table = np.array(rows, float).reshape(-1, 4)
        images, (labels, guesses) = table[:, 0].astype(int), self._places[table[:, 1:3].astype(int).T]
        tested = guesses != NONE
        lessons = Lessons(images[tested], guesses[tested], table[tested, 3])
        return dict(zip(images.tolist(), labels.tolist(), strict=True)), lessons

    # Checks

    def save_attempt(self, attempt: Attempt) -> None:
        arrays = {part.name: getattr(attempt.test, part.name) for part in fields(attempt.test) if part.init}
        np.savez(packed := io.BytesIO(), rows=attempt.rows, labels=self._numbers[attempt.labels], **arrays)
        with self.together():
            row = attempt.number, type(attempt.test).__name__, packed.getvalue()
            self._db.execute("INSERT OR REPLACE INTO attempts VALUES (?, ?, ?)", row)

    def attempts(self) -> list[Attempt]:
        attempts, replaced = [], self._db.execute("SELECT id, after_attempt FROM images WHERE after_attempt").fetchall()
        for number, kind, packed in self._db.execute("SELECT * FROM attempts ORDER BY number"):
            arrays = {
                name: array if array.ndim else array.item() for name, array in np.load(io.BytesIO(packed)).items()
            }
            rows, labels = arrays.pop("rows"), self._places[arrays.pop("labels")]
            outdated = np.isin(rows, [image for image, after in replaced if after >= number])
            attempts.append(Attempt(number, rows, labels, _TESTS[kind](**arrays), outdated))
        return attempts


def _signed(number: int) -> int:
    return number - 2**64 * (number >= 2**63)
