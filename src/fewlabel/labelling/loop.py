"""One sitting: what to ask next, what has been answered, and where things stand.

Requests are served from the last ``Snapshot`` and never wait long for the next. Once ``start`` is called, one thread
reads the images and another thinks after every change. Without it, ``page`` does both itself, so that the same answers
always lead to the same questions.
"""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabel.annotation.check import IS_UNCLEAR, NONE
from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.labelling import accuracy, classes, precision, summary, teaching
from fewlabel.labelling.classes import Change
from fewlabel.labelling.collection import Collection
from fewlabel.labelling.learner import Learner
from fewlabel.labelling.settings import LabelSettings
from fewlabel.labelling.situation import Situation
from fewlabel.labelling.snapshot import Snapshot, as_array
from fewlabel.labelling.store import Answer, Store
from fewlabel.labelling.views import ClassCount, Found, Goal, Item, Page, Phase, Picture, Shelf, Status
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import bar, counted, say
from fewlabel.runtime.seeds import generator

if TYPE_CHECKING:
    from fewlabel.labelling.features import Batch, Features

_FIRST_GRID = 96  # images that are read before it, since the names are levelled on them
_GROWTH = 1.4  # of the images that are read, before the model looks at them all again
_PATIENCE, _LONG_PATIENCE = 0.15, 10.0  # seconds that a page waits for the model to learn, and that a search waits
_RETRY_SECONDS = 10.0
_NICENESS = {"reading": 10, "learning": 2}  # the person comes first
_MOST_ITEMS = 10_000
_CHANGED_LOOK = 12  # of 255. Saving a picture again, or another decoder, changes its miniature by less.


class Loop:
    def __init__(self, folder: Path, store: Store, collection: Collection, settings: LabelSettings, tried: int) -> None:
        """``tried`` counts the promises that were tried for on these images elsewhere."""
        self.folder, self._store, self._collection, self._settings = folder, store, collection, settings
        self.result: dict[str, Any] | None = None
        """The content of ``result.json``, once ``finish`` has written it."""
        self._tried, self._clock, self._earlier_seconds = tried, Clock(), store.note("seconds", 0.0)
        self._lock, self._thinking, self._writing = threading.Condition(), threading.Lock(), threading.Lock()
        self._stopped, self._threads = threading.Event(), list[threading.Thread]()
        self._version = self._epoch = 0  # the second changes when a thought that is under way becomes useless
        self._written, self._thought_seconds = -1, 0.0
        self._features: Features | None = None
        self._learner: Learner | None = None
        self._read = np.zeros(len(collection.keys), bool)
        self._studied = self._read.copy()  # those of them that the model takes in
        self._problems: dict[int, str] = {}
        self._complete, self._replaced = False, 0
        self._errors: dict[str, str] = {}
        self._snapshot: Snapshot | None = None
        self._shown: tuple[int | None, Page] | None = None
        self._posed: dict[int, tuple[int, float]] = {}
        self._most: int | None = None
        self._goal = Goal(*store.note("goal"))
        with self._lock:
            self._take_stock(attempts=True)

    # What a person sees

    def status(self) -> Status:
        with self._lock:
            snapshot, collection, pool = self._snapshot, self._collection, self._pool
            fresh = snapshot is not None and snapshot.version == self._version
            guesses = snapshot.guesses[pool & (self._answers == NONE)] if snapshot else np.empty(0, int)
            labelled, guessed = (
                np.bincount(labels[labels >= 0], minlength=len(self.classes)).tolist()
                for labels in (self._answers[collection.listed], guesses)
            )
            unreadable = int((collection.in_pool & ~pool).sum())
            return Status(
                version=self._version,
                phase=self._phase(),
                goal=self._goal,
                classes=[
                    ClassCount(one.name, one.description, *counts)
                    for one, *counts in zip(self._store.classes, labelled, guessed, strict=True)
                ],
                images=int(collection.in_pool.sum()),
                read=int((self._read & pool).sum()) + unreadable,
                unreadable=unreadable,
                asked=len(self._asked),
                given=len(self._given.keys() - self._asked.keys()),
                added=int((snapshot.standing.labels != NONE).sum()) if snapshot else 0,
                met=bool(snapshot and fresh and self._complete and snapshot.standing.met),
                estimate=snapshot.estimate if snapshot else None,
                expected=snapshot.course.expected if snapshot else None,
                offer=snapshot.course.offer if snapshot else None,
                can_undo=self._store.latest() is not None,
                faces=collection.settings.faces,
                summary=" ".join(summary.sentences(snapshot)) if snapshot else self._waiting_for(),
                notes=self._notes(),
                error=" ".join(self._errors.values()),
            )

    def page(self, count: int = 24) -> Page:
        """The same until something is answered."""
        _refuse_unless_count(count)
        if not self._threads:
            self.catch_up()
        with self._lock:
            if self._shown and self._shown[0] in (count, None):
                return self._shown[1]
            if self._thought_seconds < _PATIENCE or not len(self._questions()):  # else no new thought comes in time
                self._lock.wait_for(lambda: self._snapshot and self._snapshot.version == self._version, _PATIENCE)
            if (snapshot := self._snapshot) is None or (phase := self._phase()) in ("waiting", "finished"):
                return Page(self._phase(), [])
            rows, beliefs = self._questions()[:count], snapshot.beliefs
            self._posed |= {row: (int(beliefs.guesses[row]), float(beliefs.doubts[row])) for row in rows.tolist()}
            if phase == "checking":
                items = [Item(row) for row in generator("page", int(rows[0])).permutation(rows).tolist()]
            else:
                items = sorted(self._items(rows), key=lambda item: (item.guess, -(item.confidence or 0)))
            self._shown = count, Page(phase, items)
            return self._shown[1]

    def upcoming(self) -> list[int]:
        """The images that the next grids are likely to hold, so that their pictures can be fetched ahead."""
        with self._lock:
            return self._questions()[: 4 * teaching.PAGE].tolist() if self._phase() == "teaching" else []

    def find(self, name: str, count: int = 24) -> Found:
        """The open images that are likeliest to be of a class."""
        with self._lock:
            snapshot = self._awaited()
            if (label := classes.label_for(name, self.classes)) == IS_UNCLEAR:
                raise FewlabelError("Name a class to look for, or 'other'.")
            return self._found(snapshot.likeliest(label, self._answers), 0, count)

    def similar(self, id: int, count: int = 24) -> Found:
        with self._lock:
            if not (snapshot := self._awaited()).beliefs.read[self._known(id)]:
                raise FewlabelError("The model has not seen this image, so it cannot look for others like it.")
            return self._found(snapshot.most_like(id, self._answers), 0, count)

    def browse(self, shelf: Shelf, name: str | None = None, start: int = 0, count: int = 48) -> Found:
        with self._lock:
            snapshot, epoch = self._awaited() if shelf in ("model", "doubtful") else None, self._epoch
        if snapshot and shelf == "doubtful":
            snapshot = snapshot.unprejudiced
        with self._lock:
            if epoch != self._epoch:
                raise FewlabelError("The classes have just changed. Try again.")
            if snapshot:
                rows = (snapshot.least_sure if shelf == "model" else snapshot.contradicted)(self._answers)
            else:
                plain: dict[str, Iterable[int]] = {
                    "answers": reversed(self._asked),
                    "given": (row for row in self._given if row not in self._asked),
                    "unclear": np.flatnonzero(self._answers == IS_UNCLEAR),
                    "unreadable": sorted(self._problems),
                }
                rows = np.fromiter(plain[shelf], int)
            rows = rows[self._collection.listed[rows]]
            if name:
                labels = snapshot.guesses if snapshot and shelf == "model" else self._answers
                rows = rows[labels[rows] == classes.label_for(name, self.classes)]
            return self._found(rows, start, count, snapshot)

    def picture(self, id: int, side: int | None = 256) -> Picture:
        if side is not None and side < 1:
            raise FewlabelError("A picture needs a side of at least 1.")
        return self._collection.picture(self._known(id), side)

    def key(self, id: int) -> str:
        return self._collection.keys[self._known(id)]

    @property
    def classes(self) -> list[str]:
        return [one.name for one in self._store.classes]

    # What a person says

    def answer(self, answers: Mapping[int, str], submission: str) -> int:
        """Save answers, and return how many were new. An image that has one keeps it, and a repeat counts once."""
        return self._submit(answers, submission, replacing=False)

    def correct(self, answers: Mapping[int, str], submission: str) -> int:
        return self._submit(answers, submission, replacing=True)

    def undo(self) -> Page:
        """Take back the last submission, and return its images with the labels that they had got."""
        with self._lock:
            if (latest := self._store.latest()) is None:
                return Page(self._phase(), [])
            undone = self._store.undo(latest[0])
            self._take_stock()
            phase: Phase = "checking" if latest[1] == "checking" else "teaching"
            rows = np.array([row for row in undone if self._collection.listed[row]], int)
            items = [Item(row) for row in rows.tolist()] if phase == "checking" else self._items(rows)
            items = [replace(item, label=classes.word_for(undone[item.id], self.classes)) for item in items]
            if items and (self._answers[rows] == NONE).all():
                self._shown = None, Page(phase, items)
            return Page(phase, items)

    def set_goal(self, goal: Goal) -> None:
        if not 0 < goal.level < 1:
            raise FewlabelError(f"The {goal.kind} is a share between 0 and 1, such as 0.95.")
        with self._lock:
            self._store.set_notes(goal=[goal.kind, goal.level])
            self._goal = goal
            self._take_stock(attempts=True)

    def limit(self, questions: int | None) -> None:
        """Plan for at most this many answers in all."""
        with self._lock:
            self._most = questions
            self._touch()

    def consequence(self, change: Change) -> str:
        with self._lock:
            situation = self._situation()
            promised = bool((_way(situation).standing(situation).labels != NONE).any())
            return classes.consequence(change, promised or self._phase() == "checking", promised)

    def add_class(self, name: str, description: str = "") -> str:
        with self._lock:
            name, said = classes.new_name(name, self.classes), self.consequence("add")
            with self._closing_attempts(keep=False):
                self._store.add_class(name, classes.description_of(description))
            return said

    def withdraw(self) -> None:
        """End every check and promise."""
        with self._lock, self._closing_attempts(keep=False):
            pass

    def rename_class(self, old: str, new: str) -> str:
        with self._lock:
            place = classes.place_of(old, self.classes)
            name = classes.new_name(new, [name for name in self.classes if name != old])
            self._store.edit_class(place, name, self._store.classes[place].description)
            self._take_stock()
            return self.consequence("rename")

    def describe_class(self, name: str, description: str) -> str:
        with self._lock:
            self._store.edit_class(classes.place_of(name, self.classes), name, classes.description_of(description))
            self._take_stock()
            return self.consequence("describe")

    def merge_classes(self, names: list[str], into: str) -> str:
        """``into`` is one of the classes, or a new name for them all."""
        with self._lock:
            names = list(dict.fromkeys([into] * (into in self.classes) + names))
            places = [classes.place_of(name, self.classes) for name in names]
            if not 1 < len(places) < len(self.classes):
                raise FewlabelError("Merge at least two classes, and leave at least one other.")
            name, said = classes.new_name(into, [*{*self.classes} - {*names}]), self.consequence("merge")
            description = self._descriptions().get(into, "")
            with self._closing_attempts(keep=True):
                for old in names[1:]:
                    self._store.edit_class(self.classes.index(old), old, "", self.classes.index(names[0]))
                self._store.edit_class(self.classes.index(names[0]), name, description)
            return said

    # Beginning and ending

    def start(self) -> None:
        for name, work in ("reading", self._read_images), ("learning", self._keep_thinking):
            self._threads.append(threading.Thread(target=self._persist, args=(name, work), name=name, daemon=True))
            self._threads[-1].start()

    def stop(self) -> None:
        """A download cannot be cut short, so it is not waited for."""
        with self._lock:
            self._stopped.set()
            self._lock.notify_all()
            threads, self._threads = self._threads * (self._features is not None), []
        for thread in threads:
            thread.join()

    def catch_up(self) -> None:
        """In this thread: read whatever is left, and think."""
        if not self._complete:
            self._stopped.clear()
            total = int(self._collection.listed.sum())
            with bar("Reading images", total, int(self._read.sum())) as advance:
                self._read_images(advance)
        self._think()

    @property
    def unread(self) -> int:
        """How many images a backbone that is loaded has yet to read."""
        return int((self._pool & ~self._read).sum()) * (self._features is not None)

    def finish(self) -> dict[str, Any]:
        """Write the labels, the model and the report as things stand, and return the content of ``result.json``."""
        from fewlabel.labelling.outputs import Outputs

        with self._writing:
            with self._lock:
                if self._threads:
                    self._lock.wait_for(
                        lambda: self._studied.any() or self._errors or self._complete, 6 * _LONG_PATIENCE
                    )
                if self._studied.any() and self._read.sum() > self._studied.sum():
                    self._studied = self._read.copy()
                    self._touch()
            if self.result is not None and self._written == self._version:
                return self.result
            if (snapshot := self._think(final=True)) is None or self._features is None:
                raise FewlabelError("No image has been read yet, so there is nothing to write. The answers are saved.")
            with self._lock:
                asked, problems = as_array(self._asked, len(self._read)) != NONE, dict(self._problems)
                digests, seconds = self._store.note("written", {}), self._earlier_seconds + self._clock.seconds
                described, request = self._descriptions(), self._store.note("request")
            outputs = Outputs(self.folder, self._collection, snapshot, asked, problems)
            try:
                self.result = outputs.write(self._features, described, request, seconds, digests)
            finally:
                with self._lock:
                    self._store.set_notes(written=digests, seconds=seconds)
            self._written = snapshot.version
            return self.result

    @property
    def can_finish(self) -> bool:
        return bool(self._studied.any())

    # The rest is called with the lock held, unless it takes it.

    def _take_stock(self, attempts: bool = False) -> None:
        """Read the store again, so that what is in memory is never ahead of what is saved."""
        self._asked, self._lessons = self._store.answers()
        words, former = {*self._collection.given.values()}, self._store.former_names()
        labels = {
            word: former[word] if word in former and word not in self.classes else classes.label_for(word, self.classes)
            for word in words
        }
        self._given = {row: labels[word] for row, word in self._collection.given.items()}
        self._answers = as_array(self._given | self._asked, len(self._read))
        if attempts:
            self._attempts, self._snapshot, self._epoch = self._store.attempts(), None, self._epoch + 1
            self._posed.clear()
        self._shown = None
        self._touch()

    def _touch(self) -> None:
        self._version += 1
        self._lock.notify_all()

    @property
    def _pool(self) -> np.ndarray:
        pool = self._collection.in_pool.copy()
        pool[list(self._problems)] = False
        return pool

    def _descriptions(self) -> dict[str, str]:
        return {one.name: one.description for one in self._store.classes if one.description}

    def _situation(self) -> Situation:
        tried = max([self._tried, *(attempt.number for attempt in self._attempts)])
        budget = None if self._most is None else max(self._most - len(self._asked), 0)
        known = self._collection.keys, self._pool, self._answers, self._lessons, self._attempts
        return Situation(self._goal, self.classes, *known, tried, self._complete, budget, self._settings.seed)

    def _questions(self) -> np.ndarray:
        rows = self._snapshot.course.questions if self._snapshot else np.empty(0, int)
        return rows[self._answers[rows] == NONE]

    def _phase(self) -> Phase:
        if (snapshot := self._snapshot) is None:
            return "waiting"
        if snapshot.course.phase == "finished":
            return "finished" if snapshot.version == self._version and self._complete else "waiting"
        return snapshot.course.phase if len(self._questions()) else "waiting"

    def _waiting_for(self) -> str:
        if self._features is None:
            return "Loading the model. The first time, its weights are downloaded."
        return "Learning." if self._studied.any() else "Reading the first images."

    def _notes(self) -> list[str]:
        collection, missing = self._collection, sum(not self._collection.listed[row] for row in self._asked)
        notes = {
            "{n} image{ has|s have} joined, which no earlier check covers.": collection.joined,
            "{n} file{ now holds|s now hold} another picture, which no earlier answer or check covers.": self._replaced,
            "{n} answered image{ is|s are} no longer there. The answers are kept, should {it|they} come back.": missing,
        }
        return [counted(count, note) for note, count in notes.items() if count]

    def _known(self, image: int) -> int:
        if not (0 <= image < len(self._read) and self._collection.listed[image]):
            raise FewlabelError(f"There is no image number {image}.")
        return image

    def _awaited(self) -> Snapshot:
        if not self._lock.wait_for(lambda: self._snapshot, _LONG_PATIENCE * bool(self._threads)):
            raise FewlabelError("The model is not ready yet. Try again in a moment.")
        assert self._snapshot is not None
        return self._snapshot

    def _found(self, rows: np.ndarray, start: int, count: int, snapshot: Snapshot | None = None) -> Found:
        _refuse_unless_count(count)
        if start < 0:
            raise FewlabelError("A list starts at 0.")
        return Found(self._items(rows[min(start, len(rows)) :][:count], snapshot), len(rows))

    def _items(self, rows: np.ndarray, snapshot: Snapshot | None = None) -> list[Item]:
        items, names, snapshot = [], self.classes, snapshot or self._snapshot
        for row in rows.tolist():
            source = "asked" if row in self._asked else "given" if row in self._given else ""
            label, problem = classes.word_for(self._answers[row], names), self._problems.get(row, "")
            item = Item(row, self._collection.name(row), label=label, source=source, problem=problem)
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

    def _submit(self, answers: Mapping[int, str], submission: str, replacing: bool) -> int:
        with self._lock:
            if self._store.has_submission(submission):
                return 0
            labels = {word: classes.label_for(word, self.classes) for word in set(answers.values())}
            new = [
                Answer(row, labels[word], *(() if replacing else self._posed.get(row, ())))
                for row, word in ((self._known(int(image)), word) for image, word in answers.items())
                if (
                    row not in self._asked or self._asked[row] != labels[word]
                    if replacing
                    else self._answers[row] == NONE
                )
            ]
            if new:
                blind = self._snapshot and self._snapshot.course.phase == "checking" and new[0].guess != NONE
                self._store.submit(submission, "checking" if blind else "teaching", new)
                self._take_stock()
            return len(new)

    @contextmanager
    def _closing_attempts(self, keep: bool) -> Iterator[None]:
        """Around a change to what the classes mean, which a check that is under way must not profit from."""
        situation = self._situation()
        with self._store.together():
            for attempt in self._attempts:
                self._store.save_attempt(attempt.closed(situation, keep))
            yield
        self._take_stock(attempts=True)

    def _persist(self, name: str, work: Any) -> None:
        """A full disk or a lost network may pass, so a thread that fails says why and tries again."""
        if sys.platform == "linux":  # where this is for one thread, and for those that it starts
            os.nice(_NICENESS[name])
        while not self._stopped.is_set():
            try:
                with naming_memory():
                    work()
                return
            except Exception as error:
                told = str(error) if isinstance(error, FewlabelError) else f"{name.capitalize()} failed: {error!r}."
                with self._lock:
                    if self._errors.get(name) != told and not self._stopped.is_set():
                        say(told)
                    self._errors[name] = told
                    self._lock.notify_all()
            self._stopped.wait(_RETRY_SECONDS)

    def _read_images(self, advance: Any = None) -> None:
        from fewlabel.labelling.features import Features

        with self._lock:
            order, seen, plan = self._reading_order(), self._store.seen(), self._store.note("plan")
        features = self._features or Features(self._collection, self._settings, plan, order)
        with self._lock:
            if self._stopped.is_set():
                return
            self._features, self._learner = features, self._learner or Learner(features)
            self._store.set_notes(plan=features.plan)
        with closing(features.read(order, seen)) as batches:
            for batch in batches:
                self._take_in(batch, {row: seen[row].look for row in batch.seen.keys() & seen.keys()})
                if advance:
                    advance(len(batch.rows) + len(batch.problems))
                if self._stopped.is_set():
                    return
        with self._lock:
            if not (self._read & self._pool).any():
                row = next(row for row in sorted(self._problems) if self._collection.in_pool[row])
                raise FewlabelError(
                    f"None of the images can be used. For example, {self.key(row)}: {self._problems[row]}."
                )
            self._complete, self._studied = True, self._read.copy()
            self._touch()

    def _reading_order(self) -> np.ndarray:
        """Mixed, so that the first images stand for all. Every other one has a label, while there are such."""
        waiting = self._collection.listed & ~self._read
        waiting[list(self._problems)] = False
        rows = generator(self._settings.seed, "reading").permutation(np.flatnonzero(waiting))
        labelled = self._answers[rows] != NONE
        return rows[np.argsort(np.where(labelled, labelled.cumsum(), (~labelled).cumsum()), kind="stable")]

    def _take_in(self, batch: "Batch", looks: Mapping[int, bytes]) -> None:
        replaced = [
            row
            for row, look in looks.items()
            if np.abs(np.subtract(list(look), list(batch.seen[row].look))).max() > _CHANGED_LOOK
        ]
        with self._lock:
            self._store.record_seen(batch.seen, replaced)
            self._errors.pop("reading", None)
            self._read[batch.rows] = True
            self._problems |= batch.problems
            if replaced:
                self._replaced += len(replaced)
                self._take_stock(attempts=True)
            if self._read.sum() >= max(_FIRST_GRID, _GROWTH * self._studied.sum()):
                self._studied = self._read.copy()
                self._touch()

    def _keep_thinking(self) -> None:
        def is_due() -> bool:
            return self.can_finish and (self._snapshot is None or self._snapshot.version != self._version)

        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._stopped.is_set() or is_due())
                if self._stopped.is_set():
                    return
            self._think()

    def _think(self, final: bool = False) -> Snapshot | None:
        """Learn, see what the answers show, and choose the next questions. The lock is free meanwhile."""
        with self._thinking:
            while True:
                with self._lock:
                    last, version, epoch, read = self._snapshot, self._version, self._epoch, self._studied
                    if self._learner is None or not read.any() or (last and last.version == version and not final):
                        return last
                    situation, descriptions = self._situation(), self._descriptions()
                clock = Clock()
                eager = final or not last or last.course.phase != "checking"
                beliefs, way = self._learner.beliefs(situation, descriptions, read, eager), _way(situation)
                standing = way.standing(situation)
                course = way.steer(situation, beliefs, standing)
                snapshot = Snapshot(version, situation, beliefs, standing, course)
                snapshot.estimate  # noqa: B018 - computed here, so that no request has to
                with self._lock:
                    if epoch != self._epoch:
                        continue
                    if course.attempt:
                        self._store.save_attempt(course.attempt)
                        self._attempts = [*self._attempts, course.attempt]
                        continue
                    self._errors.pop("learning", None)
                    self._snapshot, self._thought_seconds = snapshot, clock.seconds
                    self._lock.notify_all()
                    return snapshot


def _way(situation: Situation) -> Any:
    return accuracy if situation.goal.kind == "accuracy" else precision


def _refuse_unless_count(count: int) -> None:
    if not 0 < count <= _MOST_ITEMS:
        raise FewlabelError(f"Ask for 1 to {_MOST_ITEMS:,} images at a time.")
