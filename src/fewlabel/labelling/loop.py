"""The loop as the page and ``answer=`` see it: what to ask next, lists of images, where things stand, and the files.

Any thread may call it. Requests are served from the last ``Snapshot``, and never wait long for the next.
"""

import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.annotation.check import IS_UNCLEAR, NONE
from fewlabel.errors import FewlabelError
from fewlabel.labelling import classes, summary, teaching
from fewlabel.labelling.editing import Editing
from fewlabel.labelling.sitting import Sitting
from fewlabel.labelling.snapshot import Snapshot, as_array
from fewlabel.labelling.views import ClassCount, Found, Item, Page, Phase, Picture, Shelf, Status
from fewlabel.labelling.workers import Workers
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import counted
from fewlabel.runtime.seeds import generator

_PATIENCE, _LONG_PATIENCE = 0.15, 10.0  # seconds that a page waits for the model to learn, and that a search waits
_MOST_ITEMS = 10_000


class Loop(Editing):
    def __init__(self, folder: Path, sitting: Sitting) -> None:
        super().__init__(sitting)
        self.folder, self.workers = folder, Workers(sitting)
        self.result: dict[str, Any] | None = None
        """The content of ``result.json``, once ``finish`` has written it."""
        self._clock, self._earlier_seconds = Clock(), sitting.store.note("seconds", 0.0)
        self._writing, self._written = threading.Lock(), -1

    def status(self) -> Status:
        sitting = self._sitting
        with sitting.lock:
            snapshot, collection, pool = sitting.snapshot, sitting.collection, sitting.pool
            fresh = snapshot is not None and snapshot.version == sitting.version
            guesses = snapshot.guesses[pool & (sitting.answers == NONE)] if snapshot else np.empty(0, int)
            labelled, guessed = (
                np.bincount(labels[labels >= 0], minlength=len(self.classes)).tolist()
                for labels in (sitting.answers[collection.listed], guesses)
            )
            unreadable = int((collection.in_pool & ~pool).sum())
            return Status(
                version=sitting.version,
                phase=sitting.phase(),
                goal=sitting.goal,
                classes=[
                    ClassCount(one.name, one.description, *counts)
                    for one, *counts in zip(sitting.store.classes, labelled, guessed, strict=True)
                ],
                images=int(collection.in_pool.sum()),
                read=int((sitting.read & pool).sum()) + unreadable,
                unreadable=unreadable,
                asked=len(sitting.asked),
                given=len(sitting.given.keys() - sitting.asked.keys()),
                added=int((snapshot.standing.labels != NONE).sum()) if snapshot else 0,
                met=bool(snapshot and fresh and sitting.complete and snapshot.standing.met),
                estimate=snapshot.estimate if snapshot else None,
                expected=snapshot.course.expected if snapshot else None,
                offer=snapshot.course.offer if snapshot else None,
                can_undo=sitting.store.latest() is not None,
                faces=collection.settings.faces,
                summary=" ".join(summary.sentences(snapshot)) if snapshot else self._waiting_for(),
                notes=self._notes(),
                error=" ".join(sitting.errors.values()),
            )

    def page(self, count: int = 24) -> Page:
        """The same until something is answered."""
        sitting = self._sitting
        _refuse_unless_count(count)
        if not self.workers.threads:
            self.workers.catch_up()
        with sitting.lock:
            if sitting.shown and sitting.shown[0] in (count, None):
                return sitting.shown[1]
            # While the cores read images, new questions would be late, and so would their pictures.
            is_quick = sitting.complete and self.workers.thought_seconds < _PATIENCE
            if is_quick or not len(sitting.questions()):
                sitting.lock.wait_for(
                    lambda: sitting.snapshot and sitting.snapshot.version == sitting.version, _PATIENCE
                )
            if (snapshot := sitting.snapshot) is None or (phase := sitting.phase()) in ("waiting", "finished"):
                return Page(sitting.phase(), [])
            rows, beliefs = sitting.questions()[:count], snapshot.beliefs
            sitting.posed |= {row: (int(beliefs.guesses[row]), float(beliefs.doubts[row])) for row in rows.tolist()}
            if phase == "checking":
                items = [Item(row) for row in generator("page", int(rows[0])).permutation(rows).tolist()]
            else:
                items = sorted(self._items(rows), key=lambda item: (item.guess, -(item.confidence or 0)))
            sitting.shown = count, Page(phase, items)
            return sitting.shown[1]

    def upcoming(self) -> list[int]:
        """The images that the next grids are likely to hold, so that their pictures can be fetched ahead."""
        sitting = self._sitting
        with sitting.lock:
            return sitting.questions()[: 4 * teaching.PAGE].tolist() if sitting.phase() == "teaching" else []

    def find(self, name: str, count: int = 24) -> Found:
        """The open images that are likeliest to be of a class."""
        with self._sitting.lock:
            snapshot = self._awaited()
            if (label := classes.label_for(name, self.classes)) == IS_UNCLEAR:
                raise FewlabelError("Name a class to look for, or 'other'.")
            return self._found(snapshot.likeliest(label, self._sitting.answers), 0, count)

    def similar(self, id: int, count: int = 24) -> Found:
        sitting = self._sitting
        with sitting.lock:
            if not (snapshot := self._awaited()).beliefs.read[sitting.known(id)]:
                raise FewlabelError("The model has not seen this image, so it cannot look for others like it.")
            return self._found(snapshot.most_like(id, sitting.answers), 0, count)

    def browse(self, shelf: Shelf, name: str | None = None, start: int = 0, count: int = 48) -> Found:
        sitting = self._sitting
        with sitting.lock:
            snapshot, epoch = self._awaited() if shelf in ("model", "doubtful") else None, sitting.epoch
        if snapshot and shelf == "doubtful":
            snapshot = snapshot.unprejudiced
        with sitting.lock:
            if epoch != sitting.epoch:
                raise FewlabelError("The classes have just changed. Try again.")
            if snapshot:
                rows = (snapshot.least_sure if shelf == "model" else snapshot.contradicted)(sitting.answers)
            else:
                plain: dict[str, Iterable[int]] = {
                    "answers": reversed(sitting.asked),
                    "given": (row for row in sitting.given if row not in sitting.asked),
                    "unclear": np.flatnonzero(sitting.answers == IS_UNCLEAR),
                    "unreadable": sorted(sitting.problems),
                }
                rows = np.fromiter(plain[shelf], int)
            rows = rows[sitting.collection.listed[rows]]
            if name:
                labels = snapshot.guesses if snapshot and shelf == "model" else sitting.answers
                rows = rows[labels[rows] == classes.label_for(name, self.classes)]
            return self._found(rows, start, count, snapshot)

    def picture(self, id: int, side: int | None = 256) -> Picture:
        if side is not None and side < 1:
            raise FewlabelError("A picture needs a side of at least 1.")
        return self._sitting.collection.picture(self._sitting.known(id), side)

    def key(self, id: int) -> str:
        return self._sitting.collection.keys[self._sitting.known(id)]

    def undo(self) -> Page:
        """Take back the last submission, and return its images with the labels that they had got."""
        sitting = self._sitting
        with sitting.lock:
            if (latest := sitting.store.latest()) is None:
                return Page(sitting.phase(), [])
            undone = sitting.store.undo(latest[0])
            sitting.take_stock()
            phase: Phase = "checking" if latest[1] == "checking" else "teaching"
            rows = np.array([row for row in undone if sitting.collection.listed[row]], int)
            items = [Item(row) for row in rows.tolist()] if phase == "checking" else self._items(rows)
            items = [replace(item, label=classes.word_for(undone[item.id], self.classes)) for item in items]
            if items and (sitting.answers[rows] == NONE).all():
                sitting.shown = None, Page(phase, items)
            return Page(phase, items)

    @property
    def unread(self) -> int:
        """How many images a backbone that is loaded has yet to read."""
        return int((self._sitting.pool & ~self._sitting.read).sum()) * (self.workers.features is not None)

    def finish(self) -> dict[str, Any]:
        """Write the labels, the model and the report as things stand, and return the content of ``result.json``."""
        from fewlabel.labelling.outputs import Outputs

        sitting = self._sitting
        with self._writing:
            with sitting.lock:
                if self.workers.threads:
                    sitting.lock.wait_for(
                        lambda: sitting.studied.any() or sitting.errors or sitting.complete, 6 * _LONG_PATIENCE
                    )
                if sitting.studied.any() and sitting.read.sum() > sitting.studied.sum():
                    sitting.studied = sitting.read.copy()
                    sitting.touch()
            if self.result is not None and self._written == sitting.version:
                return self.result
            if (snapshot := self.workers.think(final=True)) is None or self.workers.features is None:
                raise FewlabelError("No image has been read yet, so there is nothing to write. The answers are saved.")
            with sitting.lock:
                asked, problems = as_array(sitting.asked, len(sitting.read)) != NONE, dict(sitting.problems)
                digests, seconds = sitting.store.note("written", {}), self._earlier_seconds + self._clock.seconds
                described, request = sitting.descriptions(), sitting.store.note("request")
            outputs = Outputs(self.folder, sitting.collection, snapshot, asked, problems)
            try:
                self.result = outputs.write(self.workers.features, described, request, seconds, digests)
            finally:
                with sitting.lock:
                    sitting.store.set_notes(written=digests, seconds=seconds)
            self._written = snapshot.version
            return self.result

    @property
    def can_finish(self) -> bool:
        return bool(self._sitting.studied.any())

    def _waiting_for(self) -> str:
        if self.workers.features is None:
            return "Loading the model. The first time, its weights are downloaded."
        return "Learning." if self._sitting.studied.any() else "Reading the first images."

    def _notes(self) -> list[str]:
        sitting = self._sitting
        collection, missing = sitting.collection, sum(not sitting.collection.listed[row] for row in sitting.asked)
        notes = {
            "{n} image{ has|s have} joined, which no earlier check covers.": collection.joined,
            "{n} file{ now holds|s now hold} another picture, which nothing earlier covers.": sitting.replaced,
            "{n} answered image{ is|s are} no longer there. The answers are kept, should {it|they} come back.": missing,
        }
        return [counted(count, note) for note, count in notes.items() if count]

    def _awaited(self) -> Snapshot:
        sitting = self._sitting
        if not sitting.lock.wait_for(lambda: sitting.snapshot, _LONG_PATIENCE * bool(self.workers.threads)):
            raise FewlabelError("The model is not ready yet. Try again in a moment.")
        assert sitting.snapshot is not None
        return sitting.snapshot

    def _found(self, rows: np.ndarray, start: int, count: int, snapshot: Snapshot | None = None) -> Found:
        _refuse_unless_count(count)
        if start < 0:
            raise FewlabelError("A list starts at 0.")
        return Found(self._items(rows[min(start, len(rows)) :][:count], snapshot), len(rows))

    def _items(self, rows: np.ndarray, snapshot: Snapshot | None = None) -> list[Item]:
        sitting = self._sitting
        items, names, snapshot = [], self.classes, snapshot or sitting.snapshot
        for row in rows.tolist():
            source = "asked" if row in sitting.asked else "given" if row in sitting.given else ""
            label, problem = classes.word_for(sitting.answers[row], names), sitting.problems.get(row, "")
            item = Item(row, sitting.collection.name(row), label=label, source=source, problem=problem)
            if snapshot and (guess := snapshot.guesses[row]) != NONE:
                chances = snapshot.beliefs.probabilities[row]
                rivals = [place for place in np.argsort(-chances[:-1])[:4].tolist() if place != guess][:3]
                item = replace(
                    item,
                    guess=classes.word_for(guess, names),
                    confidence=round(float(chances[max(guess, -1)]), 4),
                    alternatives=[names[place] for place in rivals],
                    source=source or "model" * bool(snapshot.standing.labels[row] != NONE),
                )
            items.append(item)
        return items


def _refuse_unless_count(count: int) -> None:
    if not 0 < count <= _MOST_ITEMS:
        raise FewlabelError(f"Ask for 1 to {_MOST_ITEMS:,} images at a time.")
