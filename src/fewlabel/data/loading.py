"""Decoding what a run will use, and leaving out what would spoil its result."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from fewlabel.data.checks import copies, survey
from fewlabel.data.checks.groups import find_groups
from fewlabel.data.checks.pixel_statistics import note_foreignness
from fewlabel.data.checks.screening import FINE, Screen, among, decoded, flag, scorable
from fewlabel.data.findings import Exclusion, Finding
from fewlabel.data.images import Images
from fewlabel.data.labels.roles import DRAWABLE, Roles, refuse_short_classes
from fewlabel.data.labels.votes import class_numbers
from fewlabel.data.pixels.pixel_ranges import PixelRanges
from fewlabel.data.pixels.store import Store
from fewlabel.data.readers.tables import write_rows
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.progress import listed


@dataclass(frozen=True)
class Data:
    classes: list[str]
    labelled: Images
    pool: Images
    """Without labels, in seeded random order."""
    validation: Images
    test: Images
    hidden_labels: np.ndarray
    """The class of each pool image, or -1 if it is unknown. For diagnostics only."""
    labelled_in_pool: np.ndarray
    """Whether each labelled image, or an exact copy of it, also lies in a source named as unlabelled."""
    pool_total: int
    """The size of the whole pool, used or not, less the images that were found unfit."""
    excluded: list[Exclusion]
    findings: list[Finding]

    def write_excluded(self, path: Path) -> None:
        write_rows(path, ("path", "role", "reason"), self.excluded)


def load(roles: Roles, settings: DataSettings, ranges: PixelRanges, side: int, pool_limit: int | None) -> Data:
    store, ledger = Store(roles.packs, side, settings.faces, ranges), roles.ledger.copy()
    store.consult(roles.pool)  # a table of answers names images of the pool
    test, validation = decoded(roles.test, store, settings), decoded(roles.validation, store, settings)
    if settings.drop_leaks:  # or test images would help to choose the model
        validation = flag(validation, among(test.filter(FINE)["hash"]), "an exact copy of a test image")
    held = {"validation": scorable(validation, "validation", ledger), "test": scorable(test, "test", ledger)}
    screen = Screen(store, settings, roles.classes, pl.concat(held.values()))

    tried = _draw(roles, settings, screen)
    labelled = tried.filter(FINE)
    _refuse_empty_classes(tried)
    rest = pool_beside(roles, tried, labelled, settings)
    sampled = screen.pool(screen.examine(rest if pool_limit is None else rest.head(pool_limit)), labelled)
    pool = sampled.filter(FINE)
    ledger.exclude(tried.filter(~FINE), "labelled")
    ledger.exclude(sampled.filter(~FINE), "pool")

    survey.note_unusable([tried, sampled, validation, test], ledger)
    survey.note_copies(tried, sampled.filter(~pl.col("key").is_in(tried["key"].implode())), held, settings, ledger)
    survey.note_subjects(tried, sampled, held, ledger)
    if settings.check_rare and len(labelled):
        survey.note_rare_classes(labelled, ledger)

    parts = [labelled, pool.with_columns(label=pl.lit(None, pl.String), sampled=pl.lit("")), *held.values()]
    groups = np.split(
        find_groups(parts, store, roles.classes, settings, ledger), np.cumsum([len(part) for part in parts])
    )
    images = [replace(labelled_images(rows, store, roles.classes), groups=groups[n]) for n, rows in enumerate(parts)]
    if settings.check_foreign and roles.pool_is_named and len(labelled):
        note_foreignness(images[0], images[1], ledger)

    in_pool = pl.col("key").is_in(roles.pool["key"].implode()) | among(sampled["hash"])
    return Data(
        classes=roles.classes,
        labelled=images[0],
        pool=images[1],
        validation=images[2],
        test=images[3],
        hidden_labels=class_numbers(pool, roles.classes).to_numpy(),
        labelled_in_pool=labelled.select(in_pool & roles.pool_is_named).to_series().to_numpy(),
        pool_total=len(rest) - len(sampled) + len(pool),
        excluded=ledger.excluded,
        findings=ledger.findings,
    )


def pool_beside(roles: Roles, tried: pl.DataFrame, labelled: pl.DataFrame, settings: DataSettings) -> pl.DataFrame:
    """The pool in seeded order, once it is known which rows were tried as labels and which of them are kept."""
    rest = roles.pool.filter(~pl.col("key").is_in(tried["key"].implode()))
    rest = rest.head(settings.pool_size or len(rest))
    if not settings.labelled_in_pool:
        return rest
    # Spread evenly, so that a sample from the start of the pool holds them in proportion.
    again = labelled.sort("draw_order").select(rest.columns)
    places = np.concatenate([(np.arange(len(part)) + 0.5) / max(len(part), 1) for part in (rest, again)])
    return pl.concat([rest, again])[np.argsort(places, kind="stable")]


def labelled_images(rows: pl.DataFrame, store: Store, classes: list[str]) -> Images:
    images = replace(store.images(rows), sampled=rows["sampled"].to_numpy())
    return images.with_labels(class_numbers(rows, classes).to_numpy(), rows["label_source"].to_numpy())


def _draw(roles: Roles, settings: DataSettings, screen: Screen) -> pl.DataFrame:
    """Every labelled row that was tried. Those without a problem are the labels to train on.

    Under ``labels_per_class``, more are tried until each class has enough. The labels of the others are never read.
    """
    wanted = settings.labels_per_class
    if wanted is None:
        return screen.labelled(screen.examine(roles.labelled))
    examined = screen.examine(roles.labelled.filter(~DRAWABLE))
    waiting = roles.labelled.filter(DRAWABLE).sort("draw_order")
    counts = dict.fromkeys(roles.classes, 0)
    while True:
        lacking = pl.col("label").replace_strict({name: wanted - count for name, count in counts.items()})
        is_next = pl.int_range(pl.len()).over("label") < lacking
        if (more := waiting.filter(is_next)).is_empty():
            break
        examined, waiting = pl.concat([examined, screen.examine(more)]), waiting.filter(~is_next)
        counts = _usable(screen.labelled(screen.without_near_leaks(examined, DRAWABLE)), roles.classes)

    # A near copy of a held-out image is passed over while its class has others to give, so it costs no label.
    spare = pl.when(FINE & DRAWABLE & (pl.col("likeness") == copies.NEAR)).then("hash")
    needed = spare.is_not_null() & (
        (spare.is_not_null() & spare.is_first_distinct()).cum_sum().over("label") <= lacking
    )
    tried = screen.labelled(screen.without_near_leaks(examined, DRAWABLE & ~needed))
    refuse_short_classes(_usable(tried, sorted(roles.labelled["label"].unique())), wanted, "usable")
    return tried.sort("key")


def _usable(tried: pl.DataFrame, classes: list[str]) -> dict[str, int]:
    return dict.fromkeys(classes, 0) | dict(tried.filter(FINE, DRAWABLE)["label"].value_counts().rows())


def _refuse_empty_classes(tried: pl.DataFrame) -> None:
    if empty := sorted(set(tried["label"].drop_nulls()) - set(tried.filter(FINE)["label"].unique())):
        key, problem = tried.filter(pl.col("label") == empty[0]).select("key", "problem").row(0)
        raise FewlabelError(f"No usable labelled image is left of: {listed(empty)}. For example, {key}: {problem}.")
