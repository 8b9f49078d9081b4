"""What the threads of one sitting share: the saved answers, the images that are read, and the last snapshot."""

import threading
from types import ModuleType

import numpy as np

from fewlabel.annotation.check import NONE
from fewlabel.errors import FewlabelError
from fewlabel.labelling import accuracy, classes, precision
from fewlabel.labelling.collection import Collection
from fewlabel.labelling.settings import LabelSettings
from fewlabel.labelling.situation import Situation
from fewlabel.labelling.snapshot import Snapshot, as_array
from fewlabel.labelling.store import Store
from fewlabel.labelling.views import Goal, Page, Phase


def way_to(goal: Goal) -> ModuleType:
    """The module whose ``standing`` and ``steer`` serve this goal."""
    return accuracy if goal.kind == "accuracy" else precision


class Sitting:
    """It is read and changed only with ``lock`` held, which is notified of every change."""

    def __init__(self, store: Store, collection: Collection, settings: LabelSettings, tried: int) -> None:
        """``tried`` counts the promises that were tried for on these images elsewhere."""
        self.store, self.collection, self.settings, self.tried = store, collection, settings, tried
        self.lock = threading.Condition()
        self.goal = Goal(*store.note("goal"))
        self.most: int | None = None
        self.version = self.epoch = 0  # the second changes when a thought that is under way becomes useless
        self.read = np.zeros(len(collection.keys), bool)
        self.studied = self.read.copy()  # those of them that the model takes in
        self.complete, self.replaced = False, 0
        self.problems: dict[int, str] = {}
        self.errors: dict[str, str] = {}
        self.snapshot: Snapshot | None = None
        self.shown: tuple[int | None, Page] | None = None  # the page that waits for answers, and the count asked for
        self.posed: dict[int, tuple[int, float]] = {}  # the guess and the doubt of each question when it was asked
        with self.lock:
            self.take_stock(attempts=True)

    @property
    def classes(self) -> list[str]:
        return [one.name for one in self.store.classes]

    @property
    def pool(self) -> np.ndarray:
        pool = self.collection.in_pool.copy()
        pool[list(self.problems)] = False
        return pool

    def take_stock(self, attempts: bool = False) -> None:
        """Read the store again, so that what is in memory is never ahead of what is saved."""
        self.asked, self.lessons = self.store.answers()
        words, former = {*self.collection.given.values()}, self.store.former_names()
        labels = {
            word: former[word] if word in former and word not in self.classes else classes.label_for(word, self.classes)
            for word in words
        }
        self.given = {row: labels[word] for row, word in self.collection.given.items()}
        self.answers = as_array(self.given | self.asked, len(self.read))
        if attempts:
            self.attempts, self.snapshot, self.epoch = self.store.attempts(), None, self.epoch + 1
            self.posed.clear()
        self.shown = None
        self.touch()

    def touch(self) -> None:
        self.version += 1
        self.lock.notify_all()

    def descriptions(self) -> dict[str, str]:
        return {one.name: one.description for one in self.store.classes if one.description}

    def situation(self) -> Situation:
        tried = max([self.tried, *(attempt.number for attempt in self.attempts)])
        budget = None if self.most is None else max(self.most - len(self.asked), 0)
        known = self.collection.keys, self.pool, self.answers, self.lessons, self.attempts
        return Situation(self.goal, self.classes, *known, tried, self.complete, budget, self.settings.seed)

    def questions(self) -> np.ndarray:
        rows = self.snapshot.course.questions if self.snapshot else np.empty(0, int)
        return rows[self.answers[rows] == NONE]

    def phase(self) -> Phase:
        if (snapshot := self.snapshot) is None:
            return "waiting"
        if snapshot.course.phase == "finished":
            return "finished" if snapshot.version == self.version and self.complete else "waiting"
        return snapshot.course.phase if len(self.questions()) else "waiting"

    def known(self, image: int) -> int:
        if not (0 <= image < len(self.read) and self.collection.listed[image]):
            raise FewlabelError(f"There is no image number {image}.")
        return image
