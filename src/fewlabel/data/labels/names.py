"""Class names: which spellings and which words mean the same class."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

UNLABELLED = ("unlabelled", "unlabeled")
"""As a folder's name or a table's label, these mean that there is none."""

_EXPRESSIONS = {
    "angry": ("anger",),
    "contemptuous": ("contempt",),
    "disgusted": ("disgust",),
    "fearful": ("fear", "afraid", "scared"),
    "happy": ("happiness", "joy"),
    "neutral": ("neutrality",),
    "sad": ("sadness",),
    "surprised": ("surprise",),
}
_ADJECTIVE = {word: adjective for adjective, words in _EXPRESSIONS.items() for word in words}


def folded(name: str) -> str:
    """The form in which ``Happy``, ``HAPPY`` and ``happy `` are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def plain_name(class_name: str) -> str:
    """Lower-case words for use in a sentence: ``Maple_Tree`` gives ``maple tree``, ``happiness`` gives ``happy``."""
    words = folded(re.sub(r"[_\-]+|(?<=[a-z])(?=[A-Z][a-z])", " ", class_name))
    return _ADJECTIVE.get(words, words)


def match_names(names: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """For each of one source's ``names`` that means one of ``classes``, that class.

    A synonym counts only where it is the sole word for its expression on both sides. A source that has
    both ``happy`` and ``happiness`` means two things by them.
    """
    names = list(names)
    spelled = {folded(name): name for name in classes}
    ours, theirs = _by_expression(spelled), _by_expression({folded(name) for name in names})
    matches = {}
    for name in names:
        word = folded(name)
        meaning = _ADJECTIVE.get(word, word)
        if word in spelled:
            matches[name] = spelled[word]
        elif len(ours.get(meaning, ())) == 1 and len(theirs[meaning]) == 1:
            matches[name] = spelled[ours[meaning][0]]
    return matches


def class_list(names: Iterable[str]) -> list[str]:
    """The classes as a user typed them, without stray spaces and commas."""
    classes = [name.strip() for name in names if name.strip()]
    words = list(map(folded, classes))
    if twice := [name for name, word in zip(classes, words, strict=True) if words.count(word) > 1]:
        raise FewlabelError(f"The class '{twice[0]}' is named twice in --classes.")
    if reserved := [name for name in classes if folded(name) in (*UNLABELLED, "?")]:
        raise FewlabelError(f"'{reserved[0]}' cannot be a class: as a label, it says that the class is not known.")
    return sorted(classes)


def refuse_misspelt(named: Sequence[str], labelled: Sequence[str]) -> None:
    """A name that has no labels, and is nearly that of a class which was not named, would split that class in two."""
    others = {folded(name): name for name in labelled if name not in named}
    for name in sorted(set(named) - set(labelled)):
        if close := difflib.get_close_matches(folded(name), others, 1, 0.8):
            raise FewlabelError(
                f"--classes has '{name}', but the labels have '{others[close[0]]}'. Spell them alike, or if they are "
                "two classes, name both."
            )


def _by_expression(words: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for word in words:
        found.setdefault(_ADJECTIVE.get(word, word), []).append(word)
    return found


def edits(settings: DataSettings) -> dict[str, str | None]:
    """What the user wants each named class to become. None drops it."""
    merged = {old: new for new, olds in settings.merge_classes.items() for old in olds}
    return {**settings.rename_classes, **merged, **dict.fromkeys(settings.drop_classes)}


def class_names(counts: Mapping[str, int], classes: Sequence[str], settings: DataSettings) -> dict[str, str | None]:
    """The class for each label of one source: edited as the user asked, then matched to ``classes``.

    A label that matches none becomes a new class, under its commonest spelling.
    """
    wanted = edits(settings)
    edited = {name: wanted[old] for name, old in match_names(counts, list(wanted)).items()}
    kept = {name: new for name in counts if (new := edited.get(name, name)) is not None}
    if nameless := [name for name, new in kept.items() if not new.strip()]:
        raise FewlabelError(
            f"The class '{nameless[0]}' would have no name. Give it one with rename_classes or merge_classes, or leave "
            "it out with drop_classes."
        )
    spelling = {folded(kept[name]): kept[name].strip() for name in sorted(kept, key=lambda name: (counts[name], name))}
    known = match_names(kept.values(), classes)
    return dict.fromkeys(counts) | {name: known.get(new, spelling[folded(new)]) for name, new in kept.items()}
