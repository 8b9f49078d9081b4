"""What a person says: answers, corrections, and changes to the goal and the classes. Each is saved before it counts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fewlabel.annotation.check import NONE
from fewlabel.errors import FewlabelError
from fewlabel.labelling import classes
from fewlabel.labelling.classes import Change
from fewlabel.labelling.sitting import Sitting, way_to
from fewlabel.labelling.store import Answer
from fewlabel.labelling.views import Goal


class Editing:
    def __init__(self, sitting: Sitting) -> None:
        self._sitting = sitting

    @property
    def classes(self) -> list[str]:
        return self._sitting.classes

    def answer(self, answers: Mapping[int, str], submission: str) -> int:
        """Save answers, and return how many were new. An image that has one keeps it, and a repeat counts once."""
        return self._submit(answers, submission, replacing=False)

    def correct(self, answers: Mapping[int, str], submission: str) -> int:
        return self._submit(answers, submission, replacing=True)

    def set_goal(self, goal: Goal) -> None:
        sitting = self._sitting
        if not 0 < goal.level < 1:
            raise FewlabelError(f"The {goal.kind} is a share between 0 and 1, such as 0.95.")
        with sitting.lock:
            sitting.store.set_notes(goal=[goal.kind, goal.level])
            sitting.goal = goal
            sitting.take_stock(attempts=True)

    def limit(self, questions: int | None) -> None:
        """Plan for at most this many answers in all."""
        sitting = self._sitting
        with sitting.lock:
            sitting.most = questions
            sitting.touch()

    def consequence(self, change: Change) -> str:
        sitting = self._sitting
        with sitting.lock:
            situation = sitting.situation()
            promised = bool((way_to(situation.goal).standing(situation).labels != NONE).any())
            return classes.consequence(change, promised or sitting.phase() == "checking", promised)

    def add_class(self, name: str, description: str = "") -> str:
        with self._sitting.lock:
            name, said = classes.new_name(name, self.classes), self.consequence("add")
            with self._closing_attempts(keep=False):
                self._sitting.store.add_class(name, classes.description_of(description))
            return said

    def withdraw(self) -> None:
        """End every check and promise."""
        with self._sitting.lock, self._closing_attempts(keep=False):
            pass

    def rename_class(self, old: str, new: str) -> str:
        sitting = self._sitting
        with sitting.lock:
            place = classes.place_of(old, self.classes)
            name = classes.new_name(new, [name for name in self.classes if name != old])
            sitting.store.edit_class(place, name, sitting.store.classes[place].description)
            sitting.take_stock()
            return self.consequence("rename")

    def describe_class(self, name: str, description: str) -> str:
        sitting = self._sitting
        with sitting.lock:
            sitting.store.edit_class(classes.place_of(name, self.classes), name, classes.description_of(description))
            sitting.take_stock()
            return self.consequence("describe")

    def merge_classes(self, names: list[str], into: str) -> str:
        """``into`` is one of the classes, or a new name for them all."""
        sitting = self._sitting
        with sitting.lock:
            names = list(dict.fromkeys([into] * (into in self.classes) + names))
            places = [classes.place_of(name, self.classes) for name in names]
            if not 1 < len(places) < len(self.classes):
                raise FewlabelError("Merge at least two classes, and leave at least one other.")
            name, said = classes.new_name(into, [*{*self.classes} - {*names}]), self.consequence("merge")
            description = sitting.descriptions().get(into, "")
            with self._closing_attempts(keep=True):
                for old in names[1:]:
                    sitting.store.edit_class(self.classes.index(old), old, "", self.classes.index(names[0]))
                sitting.store.edit_class(self.classes.index(names[0]), name, description)
            return said

    def _submit(self, answers: Mapping[int, str], submission: str, replacing: bool) -> int:
        sitting = self._sitting
        with sitting.lock:
            if sitting.store.has_submission(submission):
                return 0
            labels = {word: classes.label_for(word, self.classes) for word in set(answers.values())}
            new = [
                Answer(row, labels[word], *(() if replacing else sitting.posed.get(row, ())))
                for row, word in ((sitting.known(int(image)), word) for image, word in answers.items())
                if (
                    row not in sitting.asked or sitting.asked[row] != labels[word]
                    if replacing
                    else sitting.answers[row] == NONE
                )
            ]
            if new:
                blind = sitting.snapshot and sitting.snapshot.course.phase == "checking" and new[0].guess != NONE
                sitting.store.submit(submission, "checking" if blind else "teaching", new)
                sitting.take_stock()
            return len(new)

    @contextmanager
    def _closing_attempts(self, keep: bool) -> Iterator[None]:
        """Around a change to what the classes mean, which a check that is under way must not profit from."""
        sitting = self._sitting
        situation = sitting.situation()
        with sitting.store.together():
            for attempt in sitting.attempts:
                sitting.store.save_attempt(attempt.closed(situation, keep))
            yield
        sitting.take_stock(attempts=True)
