"""A table of paths and labels as a source."""

from pathlib import Path
from typing import Any

from fewlabel.data import columns
from fewlabel.data.catalogue import SPLIT_WORDS, Catalogue, file_rows
from fewlabel.data.columns import Table
from fewlabel.data.label_studio import read_export
from fewlabel.data.locating import locate
from fewlabel.data.settings import DataSettings
from fewlabel.data.tables import read_numbered
from fewlabel.errors import FewlabelError


def read_label_table(path: Path, settings: DataSettings, labels_needed: bool) -> Catalogue:
    """Without ``labels_needed``, doubt about the label column just gives no labels."""
    export = read_export(path)
    numbered = {} if export else read_numbered(path)
    table = columns.find_header(path, *(export or (list(numbered.values()), list(numbered))), settings)
    paths = columns.path_column(table, settings)
    table = table.only(_rows_with_paths(table, paths))
    subjects = None if settings.subject is None else table.find(settings.subject)
    splits = next((column for column in range(len(table.header)) if _holds_splits(table, column)), None)
    try:
        labels = columns.label_column(table, settings, {paths, subjects, splits})
    except FewlabelError:
        if labels_needed:
            raise
        labels = None

    def words(column: int) -> list[str | None]:
        return [cell.strip() or None for cell in table.cells(column)]

    found: dict[str, Any] = {}
    if labels is not None:
        found["label"] = words(labels)
    if subjects is not None:
        found["subject"] = words(subjects)
    if splits is not None:
        found["split"] = [SPLIT_WORDS[(word or "train").lower()] for word in words(splits)]
    for column in table.named("source"):
        # The rows that grow refused are its hardest, so a person's labels for them are no fair draw.
        blank = "asked" if table.named("round") and table.named("problem") else "given"
        makers = (cell.strip().lower() or blank for cell in table.cells(column))
        found["label_source"] = [maker if maker in ("asked", "model") else "given" for maker in makers]
        for sample in table.named("sampled"):
            found["sampled"] = [cell.strip() for cell in table.cells(sample)]

    cells = table.cells(paths)
    names = [cell.strip().replace("\\", "/") for cell in cells]
    form = f"a table with paths in column '{table.title(paths)}'"
    form += "" if labels is None else f" and labels in column '{table.title(labels)}'"
    rows = file_rows(locate(cells, path, settings.images), name=names, row=list(table.numbers), **found)
    return Catalogue(form if export is None else "a Label Studio export", rows)


def _rows_with_paths(table: Table, paths: int) -> list[int]:
    """Leave out notes and totals: rows that name no file, in a table whose other rows do."""
    cells = table.cells(paths)
    rows = [place for place, cell in enumerate(cells) if cell.strip()]
    if not rows:
        raise FewlabelError(f"The column '{table.title(paths)}' of {table.path} is empty.")
    if any("\0" in cell for cell in cells):
        raise FewlabelError(f"The column '{table.title(paths)}' of {table.path} holds binary data, not paths.")
    if columns.names_an_image(cells[rows[0]]):
        while not columns.names_an_image(cells[rows[-1]]) and not _exists(table.path.parent, cells[rows[-1]]):
            rows.pop()
    return rows


def _exists(folder: Path, cell: str) -> bool:
    try:
        return (folder / cell).is_file()
    except OSError:
        return False


def _holds_splits(table: Table, column: int) -> bool:
    if table.header[column] and columns.bare(table.header[column]) not in columns.SPLIT_NAMES:
        return False
    words = {cell.strip().lower() for cell in table.cells(column)} - {""}
    return bool(words) and words <= SPLIT_WORDS.keys()
