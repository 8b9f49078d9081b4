"""Reading the images, and thinking after every change.

Once ``start`` is called, each has a thread. Without it, ``catch_up`` does both, so that the same answers always lead to
the same questions.
"""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from fewlabel.annotation.check import NONE
from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.labelling.learner import Learner
from fewlabel.labelling.sitting import Sitting, way_to
from fewlabel.labelling.snapshot import Snapshot
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import bar, say
from fewlabel.runtime.seeds import generator

if TYPE_CHECKING:
    from fewlabel.labelling.features import Batch, Features

_FIRST_GRID = 96  # images that are read before it, since the names are levelled on them
_GROWTH = 1.4  # of the images that are read, before the model looks at them all again
_RETRY_SECONDS = 10.0
_NICENESS = {"reading": 10, "learning": 2}  # the person comes first
_CHANGED_LOOK = 12  # of 255. Saving a picture again, or another decoder, changes its miniature by less.


class Workers:
    def __init__(self, sitting: Sitting) -> None:
        self._sitting = sitting
        self.threads: list[threading.Thread] = []
        self.features: Features | None = None
        self.thought_seconds = 0.0
        self._learner: Learner | None = None
        self._stopped, self._thinking = threading.Event(), threading.Lock()

    def start(self) -> None:
        for name, work in ("reading", self._read_images), ("learning", self._keep_thinking):
            self.threads.append(threading.Thread(target=self._persist, args=(name, work), name=name, daemon=True))
            self.threads[-1].start()

    def stop(self) -> None:
        """A download cannot be cut short, so it is not waited for."""
        with self._sitting.lock:
            self._stopped.set()
            self._sitting.lock.notify_all()
            threads, self.threads = self.threads * (self.features is not None), []
        for thread in threads:
            thread.join()

    def catch_up(self) -> None:
        """In this thread: read whatever is left, and think."""
        sitting = self._sitting
        if not sitting.complete:
            self._stopped.clear()
            total = int(sitting.collection.listed.sum())
            with bar("Reading images", total, int(sitting.read.sum())) as advance:
                self._read_images(advance)
        self.think()

    def _persist(self, name: str, work: Callable[[], None]) -> None:
        """A full disk or a lost network may pass, so a thread that fails says why and tries again."""
        sitting, said = self._sitting, ""
        if sys.platform == "linux":  # where this is for one thread, and for those that it starts
            os.nice(_NICENESS[name])
        while not self._stopped.is_set():
            try:
                with naming_memory():
                    work()
                return
            except Exception as error:
                told = str(error) if isinstance(error, FewlabelError) else f"{name.capitalize()} failed: {error!r}."
                with sitting.lock:
                    if said != told and not self._stopped.is_set():
                        say(said := told)
                    sitting.errors[name] = told
                    sitting.lock.notify_all()
            self._stopped.wait(_RETRY_SECONDS)

    def _read_images(self, advance: Callable[[int], None] | None = None) -> None:
        from fewlabel.labelling.features import Features

        sitting = self._sitting
        with sitting.lock:
            order, seen, plan = self._reading_order(), sitting.store.seen(), sitting.store.note("plan")
        features = self.features or Features(sitting.collection, sitting.settings, plan, order)
        with sitting.lock:
            if self._stopped.is_set():
                return
            self.features, self._learner = features, self._learner or Learner(features)
            sitting.store.set_notes(plan=features.plan)
        with closing(features.read(order, seen)) as batches:
            for batch in batches:
                self._take_in(batch, {row: seen[row].look for row in batch.seen.keys() & seen.keys()})
                if advance:
                    advance(len(batch.rows) + len(batch.problems))
                if self._stopped.is_set():
                    return
        with sitting.lock:
            if not (sitting.read & sitting.pool).any():
                row = next(row for row in sorted(sitting.problems) if sitting.collection.in_pool[row])
                example = f"{sitting.collection.keys[row]}: {sitting.problems[row]}"
                raise FewlabelError(f"None of the images can be used. For example, {example}.")
            sitting.complete, sitting.studied = True, sitting.read.copy()
            sitting.touch()

    def _reading_order(self) -> np.ndarray:
        """Mixed, so that the first images stand for all. Every other one has a label, while there are such."""
        sitting = self._sitting
        waiting = sitting.collection.listed & ~sitting.read
        waiting[list(sitting.problems)] = False
        rows = generator(sitting.settings.seed, "reading").permutation(np.flatnonzero(waiting))
        labelled = sitting.answers[rows] != NONE
        return rows[np.argsort(np.where(labelled, labelled.cumsum(), (~labelled).cumsum()), kind="stable")]

    def _take_in(self, batch: "Batch", looks: Mapping[int, bytes]) -> None:
        sitting = self._sitting
        replaced = [
            row
            for row, look in looks.items()
            if np.abs(np.subtract(list(look), list(batch.seen[row].look))).max() > _CHANGED_LOOK
        ]
        with sitting.lock:
            sitting.store.record_seen(batch.seen, replaced)
            sitting.errors.pop("reading", None)
            sitting.read[batch.rows] = True
            sitting.problems |= batch.problems
            if replaced:
                sitting.replaced += len(replaced)
                sitting.take_stock(attempts=True)
            if sitting.read.sum() >= max(_FIRST_GRID, _GROWTH * sitting.studied.sum()):
                sitting.studied = sitting.read.copy()
                sitting.touch()

    def _keep_thinking(self) -> None:
        sitting = self._sitting

        def is_due() -> bool:
            return bool(sitting.studied.any()) and (
                sitting.snapshot is None or sitting.snapshot.version != sitting.version
            )

        while True:
            with sitting.lock:
                sitting.lock.wait_for(lambda: self._stopped.is_set() or is_due())
                if self._stopped.is_set():
                    return
            self.think()

    def think(self, final: bool = False) -> Snapshot | None:
        """Learn, see what the answers show, and choose the next questions. The lock is free meanwhile."""
        sitting = self._sitting
        with self._thinking:
            while True:
                with sitting.lock:
                    last, version, epoch, read = sitting.snapshot, sitting.version, sitting.epoch, sitting.studied
                    if self._learner is None or not read.any() or (last and last.version == version and not final):
                        return last
                    situation, descriptions = sitting.situation(), sitting.descriptions()
                clock = Clock()
                eager = final or not last or last.course.phase != "checking"
                beliefs, way = self._learner.beliefs(situation, descriptions, read, eager), way_to(situation.goal)
                standing = way.standing(situation)
                course = way.steer(situation, beliefs, standing)
                snapshot = Snapshot(version, situation, beliefs, standing, course)
                snapshot.estimate  # noqa: B018 - computed here, so that no request has to
                with sitting.lock:
                    if epoch != sitting.epoch:
                        continue
                    if course.attempt:
                        sitting.store.save_attempt(course.attempt)
                        sitting.attempts = [*sitting.attempts, course.attempt]
                        continue
                    sitting.errors.pop("learning", None)
                    sitting.snapshot, self.thought_seconds = snapshot, clock.seconds
                    sitting.lock.notify_all()
                    return snapshot
