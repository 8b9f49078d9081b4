"""A table of paths and labels as a source."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from fewlabel.data.catalogue import SPLIT_WORDS, Catalogue, TableFacts, file_rows
from fewlabel.data.findings import Ledger
from fewlabel.data.formats.registry import FORMATS, read_labels_file
from fewlabel.data.labels.names import folded
from fewlabel.data.readers import columns
from fewlabel.data.readers.columns import Table
from fewlabel.data.readers.label_cells import read_labels
from fewlabel.data.readers.resolve_paths import locate
from fewlabel.data.readers.tables import names_an_image
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError


def read_label_table(path: Path, settings: DataSettings, labels_needed: bool) -> Catalogue:
    """Rows keep the file's order. Without ``labels_needed``, doubt about the labels just gives none."""
    label_format, table = read_labels_file(path, settings)
    paths = columns.path_column(table, settings)
    table = table.only(_rows_with_paths(table, paths))
    subjects = None if settings.subject is None else table.find(settings.subject)
    splits = _split_column(table, settings, labels_needed)
    form = f"{label_format.title} with paths in column '{table.title(paths)}'"
    found: dict[str, Any] = {}
    ledger = Ledger()
    try:
        if labels := columns.label_columns(table, settings, {paths, subjects, splits}):
            table, found["label"] = read_labels(table, labels, settings, ledger)
            form += f" and labels in column '{table.title(labels[0])}'" if len(labels) == 1 else " and one-hot labels"
    except FewlabelError:
        if labels_needed:
            raise

    if subjects is not None:
        found["subject"] = [cell.strip() or None for cell in table.cells(subjects)]
    if splits is not None:
        found["split"] = [_split(cell) or "train" for cell in table.cells(splits)]
    for column in table.named("source"):
        # The rows that grow refused are its hardest, so a person's labels for them are no fair draw.
        blank = "asked" if table.named("round") and table.named("problem") else "given"
        makers = (cell.strip().lower() or blank for cell in table.cells(column))
        found["label_source"] = [maker if maker in ("asked", "model") else "given" for maker in makers]
        for sample in table.named("sampled"):
            found["sampled"] = [cell.strip() for cell in table.cells(sample)]

    cells = table.cells(paths)
    for tool in FORMATS:
        cells = tool.paths(table, paths, cells)
    names = [cell.strip().replace("\\", "/") for cell in cells]
    rows = file_rows(locate(cells, path, settings.images), name=names, row=list(table.numbers), **found)
    folder = _common_folder(rows)
    form += f", whose images are in {folder}" if folder else ""
    return Catalogue(form, rows, tables={path: TableFacts(table.header, folder)}, findings=ledger.findings)


def _common_folder(rows: pl.DataFrame) -> str:
    keys = rows.filter(pl.col("stamp") != 0)["key"]
    return os.path.dirname(os.path.commonprefix([str(keys.min()), str(keys.max())]))  # noqa: PTH120, RUF071


def _rows_with_paths(table: Table, paths: int) -> list[int]:
    """Leave out notes and totals: rows that name no file, in a table whose other rows do."""
    cells = table.cells(paths)
    rows = [place for place, cell in enumerate(cells) if cell.strip()]
    if not rows:
        raise FewlabelError(f"The column '{table.title(paths)}' of {table.path} is empty.")
    if any("\0" in cell for cell in cells):
        raise FewlabelError(f"The column '{table.title(paths)}' of {table.path} holds binary data, not paths.")
    if names_an_image(cells[rows[0]]):
        while not names_an_image(cells[rows[-1]]) and not os.path.isfile(table.path.parent / cells[rows[-1]]):  # noqa: PTH113
            rows.pop()
    return rows


@lru_cache
def _split(cell: str) -> str | None:
    return SPLIT_WORDS.get(folded(cell).rstrip(".").replace(" ", "_"))


def _split_column(table: Table, settings: DataSettings, labels_needed: bool) -> int | None:
    """One odd word in it must not turn the test images into training images."""
    chosen = {table.find(name) for name in (settings.label_column, settings.subject) if name is not None}
    for column, name in enumerate(table.header):
        if column in chosen or (name and columns.bare(name) not in columns.SPLIT_NAMES):
            continue
        cells = table.cells(column)
        words = {cell: _split(cell) for cell in set(cells) if cell.strip()}
        if words and all(words.values()):
            return column
        if name and labels_needed and any(words.values()):
            place = next(place for place, cell in enumerate(cells) if cell.strip() and not words[cell])
            raise FewlabelError(
                f"In {table.path}, {table.describe_row(place)} has the split {cells[place][:30]!r}. Write train, "
                f"validation or test. If the column '{table.title(column)}' holds no splits, give it another name."
            )
    return None
