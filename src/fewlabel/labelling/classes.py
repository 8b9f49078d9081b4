"""Changing the classes on the way, and what that does to a promise."""

from collections.abc import Sequence
from typing import Literal

from fewlabel.annotation.check import IS_OTHER, IS_UNCLEAR
from fewlabel.data.labels.answers import OTHER, UNCLEAR, meanings, unknown_answer
from fewlabel.data.labels.names import UNLABELLED, folded
from fewlabel.errors import FewlabelError

Change = Literal["add", "rename", "describe", "merge"]

_LONGEST_NAME, _LONGEST_DESCRIPTION = 100, 300
_MARKS = {OTHER: IS_OTHER, UNCLEAR: IS_UNCLEAR}


def consequence(change: Change, checking: bool, promised: bool) -> str:
    if change in ("rename", "describe"):
        return "The model will read the new words. The answers, and any check or promise, stay as they are."
    if change == "merge":
        effect = (
            " The promise stands, since no right label becomes wrong."
            if promised
            else " The check begins again, and will take more answers than this one." * checking
        )
        return f"The answers of all these classes count for the joined one. A merge cannot be undone.{effect}"
    effect = (
        f" The {'promise is withdrawn' if promised else 'check is given up'}, since its answers were given without "
        "this class. A new check will take more answers."
    )
    return "Earlier answers stay as they are, so correct those that belong to the new class." + effect * checking


def word_for(label: int, classes: Sequence[str]) -> str:
    """Empty for no label."""
    return classes[label] if label >= 0 else {IS_OTHER: OTHER, IS_UNCLEAR: UNCLEAR}.get(label, "")


def label_for(word: str, classes: Sequence[str]) -> int:
    if (known := meanings([word], classes).get(word)) is None:
        raise FewlabelError(unknown_answer(word, classes))
    return _MARKS[known] if known in _MARKS else classes.index(known)


def place_of(name: str, classes: Sequence[str]) -> int:
    if name not in classes:
        raise FewlabelError(f"There is no class '{name}'.")
    return classes.index(name)


def new_name(name: str, taken: Sequence[str]) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise FewlabelError(f"A class needs a name of 1 to {_LONGEST_NAME} printable characters.")
    if folded(name) in (*_MARKS, *UNLABELLED):
        raise FewlabelError(f"'{name}' cannot be a class: as an answer, it says that an image has none.")
    if folded(name) in map(folded, taken):
        raise FewlabelError(f"There is a class '{name}' already. To join two classes, merge them.")
    return name


def description_of(text: str) -> str:
    text = " ".join(text.split())
    if len(text) > _LONGEST_DESCRIPTION or not text.isprintable() or (text and not any(map(str.isalpha, text))):
        raise FewlabelError(
            f"A description says in words what a class means, in up to {_LONGEST_DESCRIPTION} characters."
        )
    return text
