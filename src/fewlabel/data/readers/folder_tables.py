"""The tables that lie in a folder of images, weighed against what its layout says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from fewlabel.data.catalogue import SPLIT_WORDS, Catalogue
from fewlabel.data.formats.registry import label_endings
from fewlabel.data.readers.label_tables import read_label_table
from fewlabel.data.readers.resolve_paths import UnsureFolder
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

_MOST_TABLES = 20  # a folder with more has a note beside each image


@dataclass(frozen=True)
class FolderTable:
    """A table that labels images in the folder."""

    found: Catalogue
    arguments: tuple[object, ...]
    """What a command needs to read it alone: its path, and perhaps ``--images``."""

    @property
    def name(self) -> str:
        return next(iter(self.found.tables)).name

    def completed(self, rows: pl.DataFrame) -> Catalogue:
        """With those of ``rows`` that the table does not list, and which so have no label."""
        unlisted = rows.join(self.found.rows, on="key", how="anti", maintain_order="left")
        unlisted = unlisted.with_columns(label=pl.lit(None, pl.String))
        return replace(self.found, rows=pl.concat([self.found.rows, unlisted]))


def tables_among(root: Path, names: Sequence[str]) -> list[Path]:
    """Likeliest form first."""
    tables = [root / name for ending in label_endings() for name in sorted(names) if name.lower().endswith(ending)]
    counts = Counter(table.parent for table in tables)
    return [table for table in tables if counts[table.parent] <= _MOST_TABLES]


def has_classes(rows: pl.DataFrame) -> bool:
    return rows["label"].drop_nulls().n_unique() > 1


def readings_of(
    tables: Sequence[Path], root: Path, rows: pl.DataFrame, settings: DataSettings
) -> tuple[list[FolderTable], list[FewlabelError]]:
    """The tables that say more about ``rows`` than their folders do, fullest first.

    Failing any, also what is wrong with the others, but for those that are likely to be notes or settings.
    """
    readings, faults = [], []
    for table in tables:
        try:
            reading = _read(table, root, settings)
        except FewlabelError as fault:
            is_inner = table.parent != root or rows["split"].is_not_null().any()
            if table.suffix.lower() not in (".txt", ".json" if is_inner else ""):
                faults.append(fault)
            continue
        given = reading.found.rows.filter(pl.col("label").is_not_null(), pl.col("label_source") != "model")
        pairs = given.join(rows.select("key", folder="label"), on="key").select("label", "folder").unique()
        one_to_one = len(pairs) == pairs["label"].n_unique() == pairs["folder"].n_unique()
        if len(pairs) and not (has_classes(rows) and one_to_one):
            readings.append(reading)
    readings.sort(key=lambda one: (not has_classes(one.found.rows), -one.found.rows["label"].count()))
    return readings, [] if readings else faults


def _read(table: Path, root: Path, settings: DataSettings) -> FolderTable:
    """By naming ``root``, the user has vouched for the folders in it."""
    try:
        return FolderTable(read_label_table(table, settings, labels_needed=True), (table,))
    except UnsureFolder as doubt:
        folders = [folder for folder in doubt.folders if SPLIT_WORDS.get(folder.name.lower(), "train") == "train"]
        if len(folders) != 1 or not folders[0].is_relative_to(root):
            raise
        settings = settings.model_copy(update={"images": str(folders[0])})
        return FolderTable(read_label_table(table, settings, labels_needed=True), (table, "--images", settings.images))
