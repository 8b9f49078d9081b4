"""What a sitting leaves: ``labels.csv``, the model, ``result.json`` and the report."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import tomli_w

from fewlabel.annotation.check import IS_OTHER, IS_UNCLEAR, NONE
from fewlabel.annotation.check_files import LABELS
from fewlabel.data.labels.answers import OTHER
from fewlabel.data.readers.tables import write_rows
from fewlabel.growing.label_files import COULD_NOT_TELL, HEADER
from fewlabel.labelling import summary
from fewlabel.labelling.classes import word_for
from fewlabel.labelling.collection import Collection
from fewlabel.labelling.features import Features
from fewlabel.labelling.head import spread
from fewlabel.labelling.shares import class_shares
from fewlabel.labelling.snapshot import Snapshot
from fewlabel.model.storage import save_model
from fewlabel.reports.page import templates
from fewlabel.runs.folder import FORMAT, write_result
from fewlabel.runs.result import Result
from fewlabel.runtime.files import file_digest, replacing, write_text
from fewlabel.runtime.progress import say

_REPORT, _BY_PERSON = "report.html", "labelled.csv"
_UNREAD = "not read yet"


@dataclass(frozen=True)
class Outputs:
    folder: Path
    collection: Collection
    snapshot: Snapshot
    asked: np.ndarray
    problems: Mapping[int, str]

    def write(
        self,
        features: Features,
        descriptions: Mapping[str, str],
        request: Mapping[str, Any],
        seconds: float,
        digests: dict[str, str],
    ) -> dict[str, Any]:
        """``digests`` are those of the files as they were last written, and are brought up to date."""
        rows = list(self._rows())
        for name, part in (LABELS, rows), (_BY_PERSON, [row for row in rows if row[2] in ("given", "asked")]):
            with self._keeping_edits(name, digests) as file:
                write_rows(file, HEADER, part)
        classes = self._write_model(features)
        plan = features.plan | {"descriptions": dict(descriptions)}
        sources = {"labelled": [_BY_PERSON], "unlabelled": request["images"] or [], "classes": classes}
        reading = self.collection.settings.model_dump(include={"faces", "fps"}, exclude_defaults=True)
        with self._keeping_edits("settings.toml", digests) as file:
            write_text(file, tomli_w.dumps(sources | reading | {"pixel_range": self.collection.ranges.shared} | plan))
        result = self._result() | {"seconds": seconds, "plan": plan}
        write_result(self.folder, cast(Result, result))
        with self._keeping_edits(_REPORT, digests) as file:
            write_text(file, templates().get_template("labelling.html").render(result=result, at_least=summary.percent))
        return result

    @contextmanager
    def _keeping_edits(self, name: str, digests: dict[str, str]) -> Iterator[Path]:
        file = self.folder / name
        if file.exists() and (digest := file_digest(file)) != digests.get(name):
            with replacing(kept := file.with_stem(f"{file.stem}-edited-{digest[:6]}")) as temporary:
                temporary.write_bytes(file.read_bytes())
            say(f"{file} had been edited, so your version is now {kept}. Only corrections on the page are learnt from.")
        yield file
        digests[name] = file_digest(file)

    @cached_property
    def _added(self) -> np.ndarray:
        """The model's labels. Under a promise of accuracy, an image that nobody could tell keeps its guess."""
        situation, standing = self.snapshot.situation, self.snapshot.standing
        whole = standing.met and situation.goal.kind == "accuracy"
        untold = whole & situation.pool & (situation.answers == IS_UNCLEAR)
        return np.where(untold, self.snapshot.guesses, standing.labels)

    def _rows(self) -> Iterator[tuple[object, ...]]:
        situation, beliefs, guesses = self.snapshot.situation, self.snapshot.beliefs, self.snapshot.guesses
        names, token = situation.classes, f"check-label-{situation.tried}"
        confidence = beliefs.chances(guesses, np.arange(len(guesses))).astype(float).round(4)
        for row in sorted(np.flatnonzero(self.collection.listed).tolist(), key=situation.keys.__getitem__):
            answer, added, guess = int(situation.answers[row]), int(self._added[row]), int(guesses[row])
            problem = self.problems.get(row) or (COULD_NOT_TELL if answer == IS_UNCLEAR else "")
            problem = problem or _UNREAD * (not beliefs.read[row])
            if answer >= 0 or answer == IS_OTHER:
                label, source = answer, "asked" if self.asked[row] else "given"
            else:
                label, source = added, "model" * (added != NONE)
            sure = confidence[row] if guess != NONE and beliefs.read[row] else None
            turn = {"given": 0, "model": 1}.get(source)
            key, word = situation.keys[row], word_for(label, names)
            marked = source == "asked" or answer == IS_OTHER  # only in an answer is "other" read as no class
            yield key, word, source, sure, turn, problem, token * marked, word_for(guess, names)

    def _write_model(self, features: Features) -> list[str]:
        """``other`` is one of its classes, if it has been taught that."""
        beliefs, names = self.snapshot.beliefs, self.snapshot.situation.classes
        labelled = beliefs.read & (self.snapshot.situation.answers >= 0)
        rows = np.union1d(spread(np.flatnonzero(beliefs.read)), spread(np.flatnonzero(labelled)))
        kinds = names + [OTHER] * bool(beliefs.probabilities[rows, -1].any())
        classes = sorted(kinds)
        if beliefs.informed:
            probabilities = beliefs.probabilities[rows][:, [kinds.index(name) for name in classes]]
            save_model(features.model(classes, rows, probabilities, labelled[rows]), self.folder / "model")
        return classes

    def _result(self) -> dict[str, Any]:
        snapshot, collection = self.snapshot, self.collection
        situation, standing, course = snapshot.situation, snapshot.standing, snapshot.course
        added, goal = int((self._added != NONE).sum()), situation.goal
        stands = bool((standing.labels != NONE).any())
        promise: dict[str, Any] = {
            "asked": goal.level,
            "met": standing.met and situation.complete,
            "bound": standing.bound,
            "guarantee": "pool-sample" if stands else "by-hand" if standing.met else "none",
            "attempts": situation.tried,
            "expected_answers": course.expected,
        }
        if goal.kind == "accuracy":
            promise |= {"estimate": snapshot.estimate, "uncovered": standing.uncovered}
        if course.offer:
            promise["within_reach"] = {goal.kind: course.offer.goal.level, "answers": course.offer.answers}
        given = int((collection.listed & ~self.asked & (situation.answers != NONE)).sum())
        counts = {
            "images": int(situation.pool.sum()),
            "labelled": given,
            "unlabelled": int((situation.pool & (self.asked | situation.open)).sum()),
            "excluded": len(self.problems),
            "asked": int(self.asked.sum()),
            "added": added,
            "unclear": int((situation.pool & (situation.answers == IS_UNCLEAR)).sum()),
            "unread": int((situation.pool & ~snapshot.beliefs.read).sum()),
        }
        verdict = summary.sentences(snapshot) + ([summary.offered(course.offer, goal)] if course.offer else [])
        return {
            "format": FORMAT,
            "classes": situation.classes,
            "counts": counts,
            "goal": asdict(goal),
            "finished": course.phase == "finished" and situation.complete,
            goal.kind: promise,
            "pool_shares": class_shares(snapshot),
            "verdict": verdict,
        }
