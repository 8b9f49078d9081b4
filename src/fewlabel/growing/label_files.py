"""The labels that a growing run hands over. A file that exists is left alone: a person may have worked on it."""

import shutil
from pathlib import Path

import numpy as np
from pathvalidate import sanitize_filename

from fewlabel.data.images import Images
from fewlabel.data.loading import Data
from fewlabel.data.pictures import save_picture
from fewlabel.data.scanning import is_clutter
from fewlabel.data.tables import write_rows, write_table
from fewlabel.files import replacing
from fewlabel.growing.outcome import Outcome
from fewlabel.growing.rounds import admission_rounds
from fewlabel.growing.task import Judgement, Task

LABELS, REVIEW, SAMPLE, FOLDERS = "labels.csv", "review.csv", "to_label.csv", "classes"

_HEADER = ("path", "label", "source", "confidence", "round", "problem", "sampled")
_SURE, _UNLIKELY = 0.8, 0.05  # a label looks wrong when another class is this likely, and it is that unlikely


def write_labels(file: Path, task: Task, outcome: Outcome, data: Data) -> None:
    given, pool, names = task.labelled, task.pool, task.classes
    rows: list[tuple[object, ...]] = [
        (key, names[label], source, None, 0, "", token)
        for key, label, source, token in zip(given.keys, given.labels, given.label_sources, given.sampled, strict=True)
    ]
    judged = pool.keys, outcome.added, outcome.confidence.round(4), admission_rounds(outcome.history), outcome.problems
    others: list[tuple[object, ...]] = [
        (key, names[label], "model", confidence, number, "", "")
        if label >= 0
        else (key, "", "", confidence, None, problem, "")
        for key, label, confidence, number, problem in zip(*judged, strict=True)
    ]
    others += [(left.key, "", "", None, None, left.reason, "") for left in data.excluded if left.role == "pool"]
    if not file.exists():
        write_rows(file, _HEADER, rows + sorted(others, key=lambda row: str(row[0])))


def write_review(file: Path, task: Task, judgement: Judgement) -> int:
    """List the given labels that a model which never saw them firmly contradicts, and return how many."""
    given, judged = task.labelled, judgement[task.is_labelled]
    own, top = judged.probabilities[np.arange(len(given)), given.labels], judged.probabilities.max(1)
    learned = np.bincount(given.labels)[given.labels] > 2  # of a rarer class, the model may have seen nothing
    # It must be as unlikely with all classes equally common, or a rare class's right labels would fill the list.
    evened = judged.probabilities / (judgement.probabilities[~task.is_labelled].mean(0) + 1e-12)
    unlikely = np.maximum(own, evened[np.arange(len(given)), given.labels] / evened.sum(1)) <= _UNLIKELY
    rows = np.flatnonzero((top >= _SURE) & unlikely & learned)
    rows = rows[np.argsort(own[rows], kind="stable")]
    names = np.array(task.classes, object)
    if len(rows) and not file.exists():
        columns = {
            "path": given.keys[rows],
            "label": names[given.labels[rows]],
            "source": given.label_sources[rows],
            "suggested": names[judged.guesses[rows]],
            "confidence": top[rows].round(4),
        }
        write_table(file, columns)
    return len(rows)


def write_class_folders(folder: Path, task: Task, added: np.ndarray) -> None:
    """Copy each labelled image to ``folder/<class>/``. Its name says who labelled it."""
    images = Images.join([task.labelled, task.pool.with_labels(added, "model")[added >= 0]])
    names = _folder_names(task.classes)
    for row, (key, label, source) in enumerate(zip(images.keys, images.labels, images.label_sources, strict=True)):
        original = Path(key)
        name = original.name if original.is_file() else "image.png"
        target = folder / names[label] / sanitize_filename(f"{source}-labelled-{row}-{name[-50:]}")
        if target.exists():
            continue
        if original.is_file():
            with replacing(target) as temporary:
                shutil.copyfile(original, temporary)
        else:
            save_picture(target, images.pixels([row])[0])


def _folder_names(classes: list[str]) -> list[str]:
    """Names that are safe on every system, that scans do not skip, and that stay distinct where case is ignored."""
    names: list[str] = []
    for name in classes:
        safe = sanitize_filename(name, "_", max_len=100).rstrip(". ") or "_"
        safe = f"_{safe}" if is_clutter(safe) else safe
        while safe.casefold() in map(str.casefold, names):
            safe += "_"
        names.append(safe)
    return names
