"""Parquet files that hold the images themselves, as the Hugging Face hub serves data sets."""

import json
import re
import threading
from pathlib import Path

import polars as pl

from fewlabel.data import limits
from fewlabel.data.catalogue import SPLIT_WORDS, Catalogue, Pack
from fewlabel.data.columns import Table, label_column
from fewlabel.data.pictures import Unreadable
from fewlabel.data.published.common import combined
from fewlabel.data.scanning import is_clutter
from fewlabel.data.settings import DataSettings
from fewlabel.data.tables import as_text
from fewlabel.errors import FewlabelError

_WINDOW_BYTES = 64_000_000


def read_image_parquet(path: Path, settings: DataSettings) -> Catalogue | None:
    """One file, or a folder of them whose names give their splits, as in ``data/train-00000-of-00002.parquet``."""
    if path.is_dir():
        folders = (path, path / "data", *(path / word for word in SPLIT_WORDS))
        files = sorted(file for folder in folders if folder.is_dir() for file in folder.glob("*.parquet"))
    else:
        files = [path] if path.suffix.lower() == ".parquet" else []
    parts = []
    for file in files:
        if not is_clutter(file.name) and (column := _image_column(file, settings)):
            words = re.split(r"[\W_]+", str(file.relative_to(path)).lower())
            split = next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), None)
            parts.append(_read_file(file, column, split, settings))
    return combined("Parquet files of images", parts)


def _image_column(file: Path, settings: DataSettings) -> str | None:
    try:
        schema = pl.scan_parquet(file, glob=False).collect_schema()
    except pl.exceptions.PolarsError:
        return None  # the table reader will say what is wrong with it
    found = [
        name
        for name, kind in schema.items()
        if kind == pl.Binary or "bytes" in dict(getattr(kind, "to_schema", dict)())
    ]
    if len(found) > 1 and settings.path_column not in found:
        raise FewlabelError(f"{file} has images in {' and '.join(found)}. Choose with --set path_column=NAME.")
    return settings.path_column if settings.path_column in found else next(iter(found), None)


def _read_file(file: Path, column: str, split: str | None, settings: DataSettings) -> Catalogue:
    lazy = pl.scan_parquet(file, glob=False)
    schema, count = lazy.collect_schema(), lazy.select(pl.len()).collect().item()
    if count > limits.TABLE_ROWS:
        raise FewlabelError(f"{file} is larger than the limit for a table, {limits.TABLE_ROWS:,} rows.")
    plain = [name for name, kind in schema.items() if name != column and not kind.is_nested() and kind != pl.Binary]
    table = Table(file, plain, [[as_text(value) for value in row] for row in lazy.select(plain).collect().iter_rows()])
    subjects = None if settings.subject is None else table.find(settings.subject)
    labels = label_column(table, settings, {subjects}) if table.rows else None

    columns: dict[str, object] = {"split": split}
    if labels is not None:
        names = {"-1": "", **_class_names(file, plain[labels])}
        columns["label"] = [names.get(cell, cell).strip() or None for cell in table.cells(labels)]
    if subjects is not None:
        columns["subject"] = [cell or None for cell in table.cells(subjects)]
    image = pl.col(column) if schema[column] == pl.Binary else pl.col(column).struct.field("bytes")
    if settings.subject and subjects is None and "path" in dict(getattr(schema[column], "to_schema", dict)()):
        columns["name"] = lazy.select(pl.col(column).struct.field("path")).collect(engine="streaming").to_series()
    window = max(1, _WINDOW_BYTES * count // file.stat().st_size)
    pack = Pack.of_file(file, count, _Windows(lazy.select(image), window).fetch)
    return Catalogue("", pack.rows(**columns), {pack.name: pack})


def _class_names(file: Path, column: str) -> dict[str, str]:
    """Labels are stored as numbers, and their names in the file's metadata."""
    info = json.loads(pl.read_parquet_metadata(file).get("huggingface", "{}")).get("info", {})
    return {str(number): name for number, name in enumerate(info.get("features", {}).get(column, {}).get("names", []))}


class _Windows:
    """Reads images a stretch of rows at a time. Only the last two stretches, of any file, stay in memory."""

    _lock = threading.Lock()
    _recent: "list[tuple[_Windows, int, pl.Series]]" = []  # noqa: RUF012 - shared on purpose

    def __init__(self, images: pl.LazyFrame, size: int) -> None:
        self._images, self._size = images, size

    def fetch(self, index: int) -> bytes:
        start = index - index % self._size
        with self._lock:
            window = next((rows for owner, first, rows in self._recent if owner is self and first == start), None)
            if window is None:
                try:
                    window = self._images.slice(start, self._size).collect().to_series()
                except (pl.exceptions.PolarsError, OSError) as error:
                    raise Unreadable(f"damaged Parquet file ({error})") from error
                self._recent[:] = [*self._recent[-1:], (self, start, window)]
        return window[index - start] or b""
