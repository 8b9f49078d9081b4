"""Sorting the images that the sources name into labelled, pool, validation and test."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from fewlabel.data.catalogue import HAS_SUBJECT, Catalogue, Pack
from fewlabel.data.findings import Finding, Ledger
from fewlabel.data.labels.answers import (
    IS_ANSWER,
    UNCLEAR,
    answerable_classes,
    is_unclassed,
    understood,
    with_passed_over,
    without_label,
)
from fewlabel.data.labels.names import class_list, edits, match_names, refuse_misspelt
from fewlabel.data.labels.test_split import apart_from, cut_test_share, picture_numbers, within_share
from fewlabel.data.labels.votes import BY_PERSON, HAS_LABEL, held_out, one_row_each, part_for, with_classes
from fewlabel.data.readers import name_patterns
from fewlabel.data.readers.columns import refuse_unknown_columns
from fewlabel.data.readers.sources import Source, open_source, path_of, title_of
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.progress import counted, listed, say
from fewlabel.runtime.seeds import generator
from fewlabel.runtime.shell import command

DRAWABLE = (pl.col("label_source") == "given") & (pl.col("sampled") == "")
"""The rows that ``labels_per_class`` draws from. Answers to our own questions come on top of the draw."""


@dataclass(frozen=True)
class Sources:
    labelled: Sequence[Source]
    unlabelled: Sequence[Source] = ()
    validation: Source | None = None
    test: Source | None = None


@dataclass(frozen=True)
class Roles:
    """Catalogue rows, one for each image. Those that end up labelled are taken out of ``pool`` once that is known."""

    classes: list[str]
    labelled: pl.DataFrame
    """Every row that has a label, with ``draw_order``, its place in the seeded draw."""
    pool: pl.DataFrame
    """In seeded order, with any label that is known for it."""
    pool_is_named: bool
    validation: pl.DataFrame
    test: pl.DataFrame
    packs: dict[str, Pack]
    mirror: bool
    ledger: Ledger
    unclassed: pl.DataFrame
    """The rows that a person answered with ``other`` or ``?``. They lie in the pool."""


@dataclass
class Reader:
    """Opens sources, says how it read them, and keeps what they have in common."""

    settings: DataSettings
    opened: list[Catalogue] = field(default_factory=list)

    def read(self, source: Source, role: str) -> pl.DataFrame:
        """The split that suits ``role``; every split for "labelled" and for "input", the images to predict on."""
        found = open_source(source, self.settings, labels_needed=role in ("labelled", "validation", "test"))
        self.opened.append(found)
        rows = found.rows if role in ("labelled", "input") else part_for(role, found.rows, title_of(source))
        taken = f"; {len(rows):,} of them are the {role} images" if len(rows) < len(found.rows) else ""
        title = title_of(source) if path_of(source) else f"the {role} images in memory"
        say(f"Read {title} as {describe(found)}{taken}")
        return rows

    @property
    def findings(self) -> list[Finding]:
        """A source that serves in two roles tells of itself once."""
        return list({one["message"]: one for found in self.opened for one in found.findings}.values())

    @property
    def packs(self) -> dict[str, Pack]:
        return {name: pack for found in self.opened for name, pack in found.packs.items()}


def describe(found: Catalogue) -> str:
    rows = found.rows
    labelled = rows.filter(HAS_LABEL)
    facts = [counted(rows["key"].n_unique(), "{n} image{|s}")]
    if classes := labelled["label"].n_unique():
        share = "" if len(labelled) == len(rows) else f"{labelled['key'].n_unique():,} labelled "
        facts.append(share + counted(classes, "in {n} class{|es}"))
    if subjects := rows.filter(HAS_SUBJECT)["subject"].n_unique():
        facts.append(counted(subjects, "of {n} subject{|s}"))
    splits = ", ".join(f"{name} {count:,}" for name, count in sorted(rows["split"].drop_nulls().value_counts().rows()))
    return f"{found.form}: {', '.join(facts)}" + (f" ({splits})" if splits else "")


def assign_roles(sources: Sources, settings: DataSettings, seed: int) -> Roles:
    if not sources.labelled and not settings.classes:
        raise FewlabelError("Name at least one source of labelled images.")
    if not sources.labelled and not sources.unlabelled:
        raise FewlabelError("Class names alone need images to learn from. Name some with --unlabelled.")
    if not sources.labelled and (settings.draws_labels or settings.test_share):
        raise FewlabelError("labels_per_class, label_share and test_share draw from labelled images. None were named.")
    if settings.labels_per_class is not None and settings.label_share is not None:
        raise FewlabelError("Give labels_per_class or label_share, not both: each decides which labels are drawn.")
    reader, ledger = Reader(settings), Ledger()
    named = [(title_of(source), reader.read(source, "labelled")) for source in _distinct(sources.labelled)]
    pools = [reader.read(source, "pool") for source in _distinct(sources.unlabelled)]
    apart = {}
    for role, source in ("validation", sources.validation), ("test", sources.test):
        if source is not None:
            apart[role] = [(title_of(source), reader.read(source, role))]
        # A draw of N labels a class must not be helped by a whole validation split, unless the user names it.
        elif role == "test" or not settings.draws_labels:
            apart[role] = [(title, part) for title, rows in named if len(part := _own_split(rows, role))]
    _check_settings_apply(reader.opened, settings)
    refuse_unknown_columns(reader.opened, settings)
    ledger.findings += reader.findings

    classes = listed_classes = class_list(settings.classes)
    parts = []
    for title, rows in named or [("", pools[0].clear())]:
        parts.append(with_classes(part_for("labelled", rows, title), classes, settings, "labelled", ledger))
        classes = sorted({*classes, *parts[-1]["label"].drop_nulls().unique()})
    added = [*settings.add_classes, *listed_classes]
    given, unclassed = _settle_answers(parts, [title for title, _ in named] or [""], added, ledger)
    if pools:  # a table's row for an image in memory is found through the source that holds it
        given = given if (given["stamp"] != 0).all() else _with_stamps(given, pl.concat(pools))
    if settings.test_share is not None:
        if apart["test"]:
            raise FewlabelError(f"test_share is for data without a test set, and {apart['test'][0][0]} has one.")
        test = cut_test_share(
            given, settings.test_share, ledger, lambda rows: picture_numbers(rows, reader.packs, settings)
        )
        apart["test"] = [(named[0][0], test)]
        given, pools = apart_from(given, test), [apart_from(rows, test) for rows in pools]
    labelled = given.filter(HAS_LABEL)
    classes = sorted({*labelled["label"].unique(), *listed_classes})
    refuse_misspelt(listed_classes, labelled["label"].unique().to_list())
    _check_classes(labelled, classes, settings, ", ".join(title for title, _ in named) or "--classes")
    labelled = labelled.with_columns(draw_order=generator(seed, "label draw").permutation(len(labelled)))
    if settings.label_share is not None:
        drawn = labelled.filter(DRAWABLE).filter(within_share("draw_order", settings.label_share))
        labelled = labelled.filter(~DRAWABLE | pl.col("key").is_in(drawn["key"].implode()))

    held = {}
    for role in ("validation", "test"):
        scored = [held_out(rows, classes, settings, role, title, ledger) for title, rows in apart.get(role, [])]
        held[role] = one_row_each(pl.concat([given.clear(), *scored]), role, ledger)

    pool = _pool(given, [with_classes(rows, classes, settings, "pool", ledger) for rows in pools], settings)
    pool = pool[
        generator(seed if settings.pool_seed is None else settings.pool_seed, "pool order").permutation(len(pool))
    ]
    mirror = all(found.mirror for found in reader.opened[: len(named) or len(pools)])
    validation, test = held["validation"], held["test"]
    return Roles(classes, labelled, pool, bool(pools), validation, test, reader.packs, mirror, ledger, unclassed)


def _settle_answers(
    parts: list[pl.DataFrame], titles: list[str], added: list[str], ledger: Ledger
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each image of the labelled sources, and the rows of those that a person gave no class."""
    classes = answerable_classes(pl.concat(parts), added)
    rows = pl.concat(
        understood(with_passed_over(part, pl.col("sampled") != ""), classes, title, extendable=True)
        for part, title in zip(parts, titles, strict=True)
    )
    is_unclear = pl.col("label").eq_missing(UNCLEAR)  # which is no vote against anyone who could tell
    given = one_row_each(without_label(rows, is_unclear), "labelled", ledger)
    unclear = rows.filter(is_unclear & IS_ANSWER).unique("key").join(given.filter(~HAS_LABEL), on="key", how="semi")
    return without_label(given, is_unclassed(classes)), pl.concat([given.filter(is_unclassed(classes)), unclear])


def _distinct(sources: Sequence[Source]) -> list[Source]:
    """A source that is named twice does not vote twice."""
    return list({path_of(source) or id(source): source for source in sources}.values())


def _own_split(rows: pl.DataFrame, role: str) -> pl.DataFrame:
    has_splits = rows["split"].drop_nulls().n_unique() > 1
    return rows.filter(pl.col("split") == role, HAS_LABEL) if has_splits else rows.clear()


def _with_stamps(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    return rows.update(others.filter(pl.col("stamp") != 0).select("key", "stamp").unique("key"), on="key")


def _pool(given: pl.DataFrame, named: list[pl.DataFrame], settings: DataSettings) -> pl.DataFrame:
    if not named:
        parts = [given if settings.draws_labels else given.filter(~HAS_LABEL)]
    else:
        parts = named if settings.draws_labels else [*named, given.filter(~HAS_LABEL)]
    pool = pl.concat(parts).with_columns(label=pl.when(BY_PERSON & (pl.col("label") != UNCLEAR)).then("label"))
    if not named:
        return pool
    known = given.select("key", "subject", label=pl.when(BY_PERSON).then("label"))
    return pool.unique("key", keep="first", maintain_order=True).update(known, on="key")


def _check_classes(labelled: pl.DataFrame, classes: list[str], settings: DataSettings, titles: str) -> None:
    if not classes:
        raise FewlabelError(
            f"There are no labels in {titles}. Sort the images into a folder for each class, name a table of paths "
            f"and labels, or take labels from file names with {command('--set', 'name_pattern={label}_*')}. "
            "To start with no labels, name the classes with --classes."
        )
    if len(classes) == 1:
        raise FewlabelError(f"There is only one class, '{classes[0]}', in {titles}. At least two are needed.")
    if settings.labels_per_class is not None:
        counts = dict.fromkeys(sorted(labelled["label"].unique()), 0) | dict(
            labelled.filter(DRAWABLE)["label"].value_counts().rows()
        )
        refuse_short_classes(counts, settings.labels_per_class, "labelled")


def refuse_short_classes(counts: dict[str, int], wanted: int, kind: str) -> None:
    if short := [f"'{name}' has {count:,}" for name, count in counts.items() if count < wanted]:
        raise FewlabelError(f"--labels-per-class {wanted} asks for more {kind} images than there are: {listed(short)}.")


def _check_settings_apply(opened: list[Catalogue], settings: DataSettings) -> None:
    """A setting that fits none of the sources is a slip of the pen, and must not pass in silence."""
    if settings.subject is not None and all(found.rows.filter(HAS_SUBJECT).is_empty() for found in opened):
        kind = "matches no file name" if name_patterns.is_pattern(settings.subject) else "is not a column of any table"
        raise FewlabelError(f"--subject '{settings.subject}' {kind}. A pattern looks like {command('{subject}_*')}.")
    if settings.name_pattern is not None and not any("file name" in found.form for found in opened):
        example = opened[0].rows["name"][0]
        raise FewlabelError(f"name_pattern '{settings.name_pattern}' matches no file name, such as '{example}'.")
    if not (wanted := list(edits(settings))):
        return
    labels = [sorted(found.rows["label"].drop_nulls().unique()) for found in opened]
    used = {name for names in labels for name in match_names(names, wanted).values()}
    if unknown := [name for name in wanted if name not in used]:
        raise FewlabelError(
            f"There is no class {listed(unknown)} to rename, merge or drop. There are: {listed(labels[0])}."
        )
