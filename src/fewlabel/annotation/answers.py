"""The ways in which answers reach a check: in a sheet, or from a function."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from fewlabel.annotation.check import IS_OTHER, IS_UNCLEAR, NONE, Check
from fewlabel.data.findings import Ledger
from fewlabel.data.labels.answers import (
    OTHER,
    UNCLEAR,
    meanings,
    understood,
    unknown_answer,
    with_passed_over,
    without_label,
)
from fewlabel.data.labels.votes import BY_PERSON, HAS_LABEL, one_row_each
from fewlabel.data.readers.label_tables import read_label_table
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.progress import counted, say
from fewlabel.runtime.seeds import generator

Person = Callable[[list[str]], Sequence[object]]
"""Takes the paths of images, and returns for each a class name, ``other`` or ``?``."""

_LEAST_PAGE = 20


def answer_numbers(words: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """For words that are spelled as we do."""
    numbers = {OTHER: IS_OTHER, UNCLEAR: IS_UNCLEAR} | {name: number for number, name in enumerate(classes)}
    return np.array([numbers[word] for word in words], int)


def read_sheet(file: Path, check: Check) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the check that a table or a Label Studio export answers, and its answers."""
    if not file.is_file():
        raise FewlabelError(f"The answers file {file} does not exist.")
    rows = read_label_table(file, DataSettings.model_validate({}), labels_needed=True).rows.filter(BY_PERSON)
    was_added = pl.col("key").is_in(check.guesses.keys[check.guesses.audit_order].tolist())
    rows = with_passed_over(rows.with_columns(label_source=pl.lit("asked")), (pl.col("sampled") != "") | was_added)
    rows = understood(rows, check.classes, str(file)).filter(HAS_LABEL)
    voted = one_row_each(without_label(rows, pl.col("label") == UNCLEAR), "answered", Ledger()).filter(HAS_LABEL)
    words = dict.fromkeys(rows["key"], UNCLEAR) | dict(voted.select("key", "label").rows())  # a tie tells nothing
    of_pool = (check.guesses.labels != NONE) | check.answered
    ours = {row: word for key, word in words.items() if (row := check.row_of.get(key)) is not None and of_pool[row]}
    if not ours and any(key in check.row_of for key in rows.filter(pl.col("sampled") != "")["key"]):
        raise FewlabelError(
            f"This run kept no guesses to compare with the sample in {file}. Grow again with that file as a further "
            "labelled source, and a new --out."
        )
    if not ours:
        raise FewlabelError(
            f"{file} holds no person's answer about this run's pool. Write the true class into the column 'label' of "
            "the questions that grow or spot-check wrote for this run."
        )
    if strangers := sum(key not in check.row_of for key in words):
        say(counted(strangers, "{n} answer{|s} {is about an image that is|are about images that are} not in this run."))
    return np.array(list(ours)), answer_numbers(list(ours.values()), check.classes)


def ask(person: Person, check: Check, most: int | None, save: Callable[[], None]) -> None:
    """Put questions to ``person`` while they are worth it, until the run has ``most`` answers. Each page is saved."""
    while len(rows := _page(check, most)):
        rows = generator("page", int(rows[0])).permutation(rows)  # the order must not hint at the model's confidence
        words, fault = answers_of(person, check.guesses.keys[rows].tolist(), check.classes)
        check.record(rows[list(words)], answer_numbers(list(words.values()), check.classes))
        check.reconsider(_left(check, most))
        save()
        if fault:
            raise FewlabelError(fault)


def answers_of(person: Person, paths: list[str], classes: Sequence[str]) -> tuple[dict[int, str], str]:
    """The answers that mean something, by their place and spelled as we do, and what is wrong with any other."""
    words = [UNCLEAR if word is None else str(word).strip() or UNCLEAR for word in person(list(paths))]
    if len(words) != len(paths):
        raise FewlabelError(f"answer= was given {len(paths)} images, and returned {len(words)} answers.")
    known = meanings(words, classes)
    unknown = ((path, word) for path, word in zip(paths, words, strict=True) if word not in known)
    fault = next((f"For {path}, {unknown_answer(word, classes)}" for path, word in unknown), "")
    return {place: known[word] for place, word in enumerate(words) if word in known}, fault


def _left(check: Check, most: int | None) -> int | None:
    return None if most is None else max(most - check.asked, 0)


def _page(check: Check, most: int | None) -> np.ndarray:
    left = _left(check, most)
    wanted = (left or 0) if check.audits else check.outlook(left).questions
    return check.questions(min(wanted, max(_LEAST_PAGE, check.asked // 8)), live=True)
