"""A person's answers to our questions. Besides a class, an answer may be ``other`` or ``?``, and nothing else."""

import difflib
from collections.abc import Iterable, Sequence

import polars as pl

from fewlabel.data.labels.names import folded, match_names
from fewlabel.errors import FewlabelError
from fewlabel.runtime.shell import command

OTHER, UNCLEAR = "other", "?"
"""None of the classes; cannot tell."""

IS_ANSWER = pl.col("row").is_not_null() & ((pl.col("label_source") == "asked") | (pl.col("sampled") != ""))
"""The rows of a sheet of ours, and a person's rows in a grown table."""


def meanings(words: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """The class, ``OTHER`` or ``UNCLEAR`` for each word that means one. A class that is called "other" is a class."""
    words = list(words)
    return {word: folded(word) for word in words if folded(word) in (OTHER, UNCLEAR)} | match_names(words, classes)


def with_passed_over(rows: pl.DataFrame, drawn: pl.Expr) -> pl.DataFrame:
    """An image that was ``drawn`` at random and left blank above the last answer is one that nobody could tell.

    To leave it out would flatter the model, since people skip the hard images.
    """
    last = pl.col("row").filter(drawn & pl.col("label").is_not_null()).max()
    passed_over = drawn & pl.col("label").is_null() & (pl.col("row") < last)
    return rows.with_columns(label=pl.when(passed_over).then(pl.lit(UNCLEAR)).otherwise("label"))


def understood(rows: pl.DataFrame, classes: Sequence[str], title: str, extendable: bool = False) -> pl.DataFrame:
    """``rows`` with each answer spelled as we do. Any other word is refused, or a slip would become a class."""
    answered = rows.filter(IS_ANSWER & pl.col("label").is_not_null())
    known = meanings(answered["label"].unique(), classes)
    if len(unknown := answered.filter(~pl.col("label").is_in(list(known)))):
        row, name, word = unknown.select("row", "name", "label").row(0)
        more = f" {len(unknown) - 1:,} further answers are unknown too." if len(unknown) > 1 else ""
        adding = f" If it is a new class, add {command('--set', f'add_classes={word}')}." if extendable else ""
        raise FewlabelError(f"Row {row} of {title} ({name}): {unknown_answer(word, classes)}{more}{adding}")
    return rows.with_columns(label=pl.when(IS_ANSWER).then(pl.col("label").replace(known)).otherwise("label"))


def unknown_answer(word: str, classes: Sequence[str]) -> str:
    close = difflib.get_close_matches(word, classes, 1)
    guess = f" Did you mean '{close[0]}'?" if close else ""
    return f"'{word}' is no class.{guess} Answer with a class, '{OTHER}' for none of them, or '{UNCLEAR}' if unsure."


def answerable_classes(rows: pl.DataFrame, added: Sequence[str]) -> list[str]:
    """The classes that the labels outside our sheets show.

    Where the sheets are all there is, they show the classes themselves, but for a lone word that resembles another.
    """
    if classes := {*rows.filter(~IS_ANSWER)["label"].drop_nulls()} - {UNCLEAR}:
        return sorted({*classes, *added})
    counts = dict(rows["label"].drop_nulls().value_counts().rows())
    words = [word for word in counts if folded(word) not in (OTHER, UNCLEAR, "skip")]
    common = [word for word in words if counts[word] > 1]
    lone = [word for word in words if counts[word] == 1 and not word[-1].isdigit()]
    slips = {word for word in lone if difflib.get_close_matches(word, common, 1, 0.8)}
    return sorted({*words} - slips | {*added})


def is_unclassed(classes: Sequence[str]) -> pl.Expr:
    is_other = IS_ANSWER & (pl.col("label").str.to_lowercase() == OTHER) & (OTHER not in map(folded, classes))
    return (is_other | (pl.col("label") == UNCLEAR)).fill_null(False)


def without_label(rows: pl.DataFrame, where: pl.Expr) -> pl.DataFrame:
    return rows.with_columns(label=pl.when(~where).then("label"))
