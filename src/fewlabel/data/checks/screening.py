"""Which decoded images may be trained on. A row that may not gets its reason in the column ``problem``."""

import numpy as np
import polars as pl

from fewlabel.analysis.clusters import clusters
from fewlabel.data.checks import copies
from fewlabel.data.findings import Ledger
from fewlabel.data.labels.votes import class_numbers, vote
from fewlabel.data.pixels.store import Store
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

FINE = pl.col("problem") == ""


def flag(rows: pl.DataFrame, condition: pl.Expr, reason: str) -> pl.DataFrame:
    """The first reason given for a row stands."""
    return rows.with_columns(problem=pl.when(FINE & condition).then(pl.lit(reason)).otherwise("problem"))


def among(hashes: pl.Series) -> pl.Expr:
    return pl.col("hash").is_in(hashes.implode())


def decoded(rows: pl.DataFrame, store: Store, settings: DataSettings) -> pl.DataFrame:
    """``rows`` with the store's columns, and ``readable``, which later problems leave as it is."""
    rows = store.add(rows).with_columns(readable=FINE)
    if not settings.skip_unreadable and len(failed := rows.filter(~FINE)):
        key, problem = failed.select("key", "problem").row(0)
        raise FewlabelError(f"Cannot use {key}: {problem}. skip_unreadable is off, and {len(failed):,} cannot be used.")
    return rows


def scorable(rows: pl.DataFrame, role: str, ledger: Ledger) -> pl.DataFrame:
    """Test and validation images are scored as given, blank or repeated, so that scores compare with others'."""
    ledger.exclude(rows.filter(~FINE), role)
    if len(rows) and not rows["readable"].any():
        key, problem = rows.select("key", "problem").row(0)
        raise FewlabelError(f"None of the {role} images can be used. For example, {key}: {problem}.")
    return rows.filter(FINE)


class Screen:
    """Judges training images against each other and against the held-out ones."""

    def __init__(self, store: Store, settings: DataSettings, classes: list[str], held_out: pl.DataFrame) -> None:
        self._store, self._settings, self._held_out = store, settings, held_out
        self._thumbnails = store.thumbnails(held_out if settings.near_copies else held_out.clear())
        cluster = clusters(len(self._thumbnails), copies.near_pairs(self._thumbnails))
        self._generic = copies.look_alikes(cluster, class_numbers(held_out, classes).to_numpy()[: len(cluster)])

    def examine(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Decode ``rows``, and add ``likeness``: how close each comes to a held-out image."""
        rows = decoded(rows, self._store, self._settings)
        verdicts, closest = copies.likeness(self._store.thumbnails(rows.filter(FINE)), self._thumbnails).T
        if len(self._generic):
            verdicts = np.where((verdicts == copies.NEAR) & self._generic[closest], copies.UNLIKE, verdicts)
        likeness = np.zeros(len(rows), np.int64)
        likeness[rows["readable"].to_numpy()] = verdicts
        rows = rows.with_columns(likeness=likeness)
        if self._settings.drop_leaks:
            rows = flag(rows, among(self._held_out["hash"]), "an exact copy of a test or validation image")
            rows = flag(rows, pl.col("likeness") == copies.SAME, "a resized or re-saved test or validation image")
        return flag(rows, pl.col("blank"), "a blank image") if self._settings.drop_blank else rows

    def without_near_leaks(self, rows: pl.DataFrame, among_rows: pl.Expr | bool = True) -> pl.DataFrame:
        is_near = (pl.col("likeness") == copies.NEAR) & among_rows & self._settings.drop_leaks
        return flag(rows, is_near, "a near copy of a test or validation image")

    def labelled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Settle exact copies among examined rows. Near copies cost a label if the settings say so, never a class."""
        has_others = (FINE & (pl.col("likeness") != copies.NEAR)).any().over("label")
        rows = self.without_near_leaks(rows, has_others & self._settings.drop_near_leaks)
        repeated = FINE & pl.col("hash").is_duplicated()
        voted = vote(rows.filter(repeated), "hash")
        if self._settings.drop_conflicts:
            lost = voted.filter(~pl.col("wins"), pl.col("disputed") | ~pl.col("counts"))["key"]
            rows = flag(rows, pl.col("key").is_in(lost.implode()), "an exact copy of it has another label")
        if self._settings.drop_copies:
            rows = flag(
                rows, ~pl.struct("hash", "label", "problem").is_first_distinct(), "an exact copy of another image"
            )
        return rows

    def pool(self, rows: pl.DataFrame, labelled: pl.DataFrame) -> pl.DataFrame:
        """A pool image costs no label, so here a near copy of a held-out image is reason enough."""
        rows = self.without_near_leaks(rows)
        if self._settings.drop_copies:
            if not self._settings.labelled_in_pool:
                rows = flag(rows, among(labelled["hash"]), "an exact copy of a labelled image")
            rows = flag(rows, ~pl.col("hash").is_first_distinct(), "an exact copy of another image")
        return rows
