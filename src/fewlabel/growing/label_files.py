"""The labels that a growing run hands over. What a person has written into them is kept."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from pathvalidate import sanitize_filename

from fewlabel.annotation.check import IS_OTHER, IS_UNCLEAR, NONE, Check
from fewlabel.annotation.check_files import LABELS, keys_of
from fewlabel.annotation.questions import stored_pixels
from fewlabel.data.images import Images
from fewlabel.data.labels.answers import OTHER
from fewlabel.data.pixels.pictures import save_picture
from fewlabel.data.readers.folder_scan import is_clutter
from fewlabel.data.readers.tables import read_table, write_rows, write_table
from fewlabel.errors import FewlabelError
from fewlabel.growing.outcome import Outcome
from fewlabel.growing.rounds import admission_rounds
from fewlabel.growing.task import Task
from fewlabel.recipes.cross_validation import HeldOut
from fewlabel.runtime.files import replacing

REVIEW, FOLDERS = "review.csv", "classes"

HEADER = ("path", "label", "source", "confidence", "round", "problem", "sampled", "suggested")
COULD_NOT_TELL, _WITHDRAWN = "a person could not tell", "withdrawn after a check"
_SURE, _UNLIKELY = 0.8, 0.05  # a label looks wrong when another class is this likely, and it is that unlikely


def write_labels(file: Path, task: Task, outcome: Outcome, left_out: Mapping[str, tuple[str, str]]) -> None:
    """The table before any question. ``left_out`` has the reason, and any guess, for the other images of the pool."""
    given, pool, names = task.labelled, task.pool, [*task.classes, ""]
    rows: list[tuple[object, ...]] = [
        (key, names[label], source, None, 0, "", token, "")
        for key, label, source, token in zip(given.keys, given.labels, given.label_sources, given.sampled, strict=True)
    ]
    rounds = np.where(outcome.added >= 0, admission_rounds(outcome.history).astype(str), "")
    judged = pool.keys, outcome.added, outcome.confidence.round(4), rounds, outcome.problems, pool.sampled
    others: list[tuple[object, ...]] = [
        (key, names[label], "model" if label >= 0 else "", *facts, names[guess])
        for guess, key, label, *facts in zip(outcome.guesses, *judged, strict=True)
    ]
    others += [(key, "", "", None, None, reason, "", guess) for key, (reason, guess) in left_out.items()]
    if not file.exists():
        write_rows(file, HEADER, rows + sorted(others, key=lambda row: str(row[0])))


def update_labels(run: Path, check: Check, added: np.ndarray, fresh: np.ndarray) -> dict[int, str]:
    """Write the answers and the ``added`` labels into the table, and return the problems of the pool's other images.

    A label that a person wrote there stays, unless its image is among the ``fresh`` answers.
    """
    table, is_fresh, problems = read_table(run / LABELS), set(fresh.tolist()), {}
    if lacking := [name for name in HEADER[:-1] if name not in table]:
        raise FewlabelError(f"{run / LABELS} has lost its column '{lacking[0]}'. Put it back: your answers are saved.")
    before = {name: list(cells) for name, cells in table.items()}
    table.setdefault("suggested", [""] * len(table["path"]))
    for place, key in enumerate(keys_of(run, table["path"])):
        row, label, by_model = check.row_of.get(key), table["label"][place], table["source"][place] == "model"
        if row is None or (label and not by_model and row not in is_fresh):
            continue
        answer, cells = check.answers[row], {}
        if answer >= 0 or answer == IS_OTHER:
            word = OTHER if answer == IS_OTHER else check.classes[answer]
            token = table["sampled"][place] or check.token
            cells = {"label": word, "source": "asked", "round": "", "problem": "", "sampled": token}
        elif added[row] != NONE and not by_model:
            cells = {"label": check.classes[added[row]], "source": "model", "round": "1", "problem": ""}
        elif added[row] == NONE and (by_model or answer == IS_UNCLEAR):
            problem = COULD_NOT_TELL if answer == IS_UNCLEAR else _WITHDRAWN
            cells = {"label": "", "source": "", "round": "", "problem": problem} | (
                {"suggested": label} if label else {}
            )
        for name, cell in cells.items():
            table[name][place] = cell
        if check.guesses.labels[row] != NONE and not table["label"][place]:
            problems[row] = table["problem"][place]
    if table != before:
        write_table(run / LABELS, table)
    return problems


def write_review(file: Path, held: HeldOut, classes: list[str], given: np.ndarray, pool_mix: np.ndarray) -> int:
    """List the labels that a model which never saw them firmly contradicts, and return how many.

    ``held`` has calibrated log probabilities, ``given`` all the labels, and ``pool_mix`` the pool's mean prediction.
    """
    images, probabilities = held.images, np.exp(held.logits)
    own, top = probabilities[np.arange(len(images)), images.labels], probabilities.max(1)
    learned = np.bincount(given)[images.labels] > 2  # of a rarer class, the model may have seen nothing
    # It must be as unlikely with all classes equally common, or a rare class's right labels would fill the list.
    evened = probabilities / (pool_mix + 1e-12)
    unlikely = np.maximum(own, evened[np.arange(len(images)), images.labels] / evened.sum(1)) <= _UNLIKELY
    rows = np.flatnonzero((top >= _SURE) & unlikely & learned)
    rows = rows[np.argsort(own[rows], kind="stable")]
    names = np.array(classes, object)
    if len(rows) and not file.exists():
        columns = {
            "path": images.keys[rows],
            "label": names[images.labels[rows]],
            "source": images.label_sources[rows],
            "suggested": names[probabilities.argmax(1)[rows]],
            "confidence": top[rows].round(4),
        }
        write_table(file, columns)
    return len(rows)


def update_class_folders(run: Path, check: Check, added: np.ndarray, pictures: Callable[[], Images | None]) -> None:
    """Copy each labelled image to ``classes/<class>/``, under a name that says who labelled it."""
    names, targets = _folder_names(check.classes), {}
    labels = np.where(added == NONE, check.answers, added)
    for row in np.flatnonzero(labels >= 0):
        key, source = (
            check.guesses.keys[row],
            "model" if added[row] != NONE else "asked" if check.answered[row] else "given",
        )
        name = Path(key).name if Path(key).is_file() else "image.png"
        targets[run / FOLDERS / names[labels[row]] / sanitize_filename(f"{source}-labelled-{row}-{name[-50:]}")] = key
    present = {file for maker in ("model", "asked") for file in (run / FOLDERS).glob(f"*/{maker}-labelled-*")}
    for file in present - targets.keys():
        file.unlink()
    missing = {target: key for target, key in targets.items() if not target.exists()}
    stored = stored_pixels([key for key in missing.values() if not Path(key).is_file()], pictures)
    for target, key in missing.items():
        if key not in stored:
            with replacing(target) as temporary:
                shutil.copyfile(key, temporary)
        elif (pixels := stored[key]) is not None:
            save_picture(target, pixels)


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
