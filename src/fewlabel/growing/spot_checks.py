"""A person's check of a random sample of the added labels."""

from pathlib import Path
from typing import Any

import polars as pl

from fewlabel.analysis.intervals import exact_interval
from fewlabel.data.findings import Ledger
from fewlabel.data.label_tables import read_label_table
from fewlabel.data.labelling import BY_PERSON, HAS_LABEL, class_numbers, one_row_each
from fewlabel.data.names import match_names
from fewlabel.data.settings import DataSettings
from fewlabel.data.tables import read_table
from fewlabel.draws import derive_seed
from fewlabel.errors import FewlabelError
from fewlabel.growing.questions import Questions
from fewlabel.growing.task import Task

_OUR_TABLES = DataSettings.model_validate({})


def added_in_checking_order(labels_file: Path) -> pl.DataFrame:
    """The added labels (key, label, confidence) in one fixed random order, of which every spot check is the start."""
    if not labels_file.is_file():
        raise FewlabelError(f"{labels_file.parent} is no finished run of fewlabel grow: it has no {labels_file.name}.")
    table = read_table(labels_file)
    rows = read_label_table(labels_file, _OUR_TABLES, labels_needed=True).rows
    rows = rows.with_columns(
        confidence=pl.Series(table["confidence"]).cast(pl.Float64, strict=False),
        place=pl.Series([derive_seed("spot check", path) for path in table["path"]]),
    )
    added = rows.filter(~BY_PERSON, HAS_LABEL).sort("place")
    if added.is_empty():
        raise FewlabelError(f"{labels_file} holds no added labels, so there is nothing to check.")
    return added.select("key", "label", "confidence")


def questions(task: Task, added: pl.DataFrame) -> Questions:
    """The pictures come from the run's sources, since an image may have no file of its own."""
    row_of = {key: row for row, key in enumerate(task.pool.keys)}
    if lost := [key for key in added["key"] if key not in row_of]:
        raise FewlabelError(f"{lost[0]} is no longer among the run's unlabelled images.")
    guesses = class_numbers(added, task.classes).to_numpy()
    images = task.pool[[row_of[key] for key in added["key"]]]
    return Questions(task.classes, images, guesses, added["confidence"].fill_null(0).to_numpy())


def score_answers(added: pl.DataFrame, answers_file: Path, classes: list[str]) -> dict[str, Any]:
    """An exact interval for the precision of all added labels.

    Stopping early costs nothing. Skipping the hard images would flatter the result, so each one that was passed over
    counts as wrong for the lower end, and as right for the upper.
    """
    if not answers_file.is_file():
        raise FewlabelError(f"The answers file {answers_file} does not exist.")
    answers = read_label_table(answers_file, _OUR_TABLES, labels_needed=True).rows
    answers = one_row_each(answers, "answered", Ledger()).filter(HAS_LABEL, BY_PERSON)
    spelled = match_names(answers["label"].unique(), classes)
    answers = answers.select("key", answer=pl.col("label").replace(spelled))
    joined = added.with_row_index().join(answers, on="key", maintain_order="left")
    if joined.is_empty():
        raise FewlabelError(
            f"{answers_file} holds no person's answer for any added label. Write the true class into the column "
            "'label' of the file that spot-check --count wrote for this run."
        )
    checked, right = len(joined), int((joined["answer"] == joined["label"]).sum())
    skipped = joined["index"][-1] + 1 - checked
    return {
        "checked": checked,
        "right": right,
        "skipped": skipped,
        "precision": right / checked,
        "interval": [
            exact_interval(right, checked + skipped)[0],
            exact_interval(right + skipped, checked + skipped)[1],
        ],
        "other_answers": int((~joined["answer"].is_in(classes)).sum()),
    }
