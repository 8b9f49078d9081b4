"""Hugging Face data sets: Parquet files that hold the images themselves, and the objects of ``datasets``."""

import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from xxhash import xxh3_64

from fewlabel.data import limits
from fewlabel.data.catalogue import SPLIT_WORDS, Catalogue, Pack, fetch, file_rows
from fewlabel.data.pixels.pictures import Raw, Unreadable
from fewlabel.data.readers.columns import Table, label_column
from fewlabel.data.readers.folder_scan import is_clutter, subfolders
from fewlabel.data.readers.published.common import combined
from fewlabel.data.readers.tables import IN_MEMORY, as_text
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.progress import listed, say

_WINDOW_BYTES = 64_000_000


def read_image_parquet(path: Path, settings: DataSettings) -> Catalogue | None:
    """One file, or a folder of them whose names give their splits, as in ``data/train-00000-of-00002.parquet``."""
    if path.is_dir():
        folders = (path, path / "data", *(path / word for word in SPLIT_WORDS))
        files = sorted(file for folder in folders if folder.is_dir() for file in folder.glob("*.parquet"))
    else:
        files = [path] if path.suffix.lower() == ".parquet" else []
    columns = {file: name for file in files if not is_clutter(file.name) and (name := _image_column(file, settings))}
    if not columns and (path / "README.md").exists():
        _refuse_several_configurations(path, settings)
    splits = _splits({file: str(file.relative_to(path)) for file in columns}, "as a source of its own")
    return _combined(
        "Parquet files of images", [_read_file(file, columns[file], splits[file], settings) for file in splits]
    )


def is_data_set(source: Any) -> bool:
    """A ``datasets.Dataset`` or a ``DatasetDict``. That library is never imported here."""
    if isinstance(source, Mapping):
        return bool(source) and all(map(is_data_set, source.values()))
    return hasattr(source, "features") and hasattr(source, "cast_column")


def read_data_set(source: Any, settings: DataSettings, read_items: Callable[[Any], Catalogue]) -> Catalogue:
    """``read_items`` reads a sequence of pictures that are decoded already."""
    if not isinstance(source, Mapping):
        return _read_split(source, None, settings, read_items)
    splits = _splits({name: str(name) for name in source}, "as a source of its own, as in data['{}']")
    parts = [_read_split(source[name], split, settings, read_items) for name, split in splits.items()]
    return _combined(parts[0].form, parts) or parts[0]


def _combined(form: str, parts: list[Catalogue]) -> Catalogue | None:
    return combined(form, parts, all(part.mirror for part in parts))


def _splits(names: Mapping[Any, str], how: str) -> dict[Any, str | None]:
    """Beside the usual splits, one such as SVHN's ``extra`` is left out."""
    splits = {
        part: next((SPLIT_WORDS[word] for word in re.split(r"[\W_]+", name.lower()) if word in SPLIT_WORDS), None)
        for part, name in names.items()
    }
    if not any(splits.values()):
        return splits
    if unknown := [names[part] for part, split in splits.items() if split is None]:
        advice = f"To use it, name it {how.format(unknown[0])}."
        say(f"Left out {listed(unknown, 1)}: it is no training, validation or test split. {advice}")
    return {part: split for part, split in splits.items() if split}


def _refuse_several_configurations(path: Path, settings: DataSettings) -> None:
    firsts = [file for folder in subfolders(path) if (file := next(folder.glob("*.parquet"), None))]
    if len(found := sorted(str(file.parent) for file in firsts if _image_column(file, settings))) > 1:
        raise FewlabelError(f"{path} holds several data sets. Name one of them: {', '.join(found)}")


def _read_split(
    data: Any, split: str | None, settings: DataSettings, read_items: Callable[[Any], Catalogue]
) -> Catalogue:
    if not hasattr(data, "__len__"):
        raise FewlabelError("A streamed data set cannot be read twice. Load it without streaming=True.")
    kinds = {name: type(feature).__name__ for name, feature in data.features.items()}
    found = [name for name, kind in kinds.items() if kind == "Image"]
    found = found or [name for name in ("image", "img", "pixel_values") if name in kinds][:1]
    if settings.path_column in kinds:
        found = [settings.path_column]
    if len(found) != 1:
        raise FewlabelError(f"Name the data set's column of images with path_column=: {', '.join(found or kinds)}.")
    column, stored = found[0], data.with_format(None)
    if kinds[column] == "Image" and data.format["type"] != "custom":
        pack = _undecoded(stored.select_columns(column), column)
        images = Catalogue("", pack.rows(), {pack.name: pack})
    elif kinds[column] == "Value":
        images = read_items(list(stored[column]))  # paths
    else:  # arrays, or what the user's transform makes
        images = read_items(_Column(data if data.format["type"] else data.with_format("numpy"), column))
    plain = [name for name, kind in kinds.items() if name != column and kind in ("Value", "ClassLabel")]
    cells = zip(*(stored.with_format("arrow")[name].to_pylist() for name in plain), strict=True)
    table = Table(Path("the data set"), plain, [[as_text(value) for value in row] for row in cells])
    columns, mirror = _labels(table, lambda name: getattr(data.features[name], "names", []), settings)
    rows = images.rows.with_columns(
        *(pl.Series(name, values, pl.String) for name, values in columns.items()), split=pl.lit(split, pl.String)
    )
    return replace(images, form="a Hugging Face data set", rows=rows, mirror=mirror)


def _undecoded(data: Any, column: str) -> Pack:
    """Read from their bytes, the pictures are decoded once, on all cores, and a damaged one is only skipped."""
    plain = data.cast_column(column, type(data.features[column])(decode=False))

    def raw(index: int) -> Raw:
        cell = plain[index][column] or {"bytes": b""}
        if cell["bytes"] is not None:
            return cell["bytes"]
        return data[index][column] if "://" in cell["path"] else fetch(cell["path"], {})  # as within an archive

    digest, paths = xxh3_64(), []
    for row in plain:
        cell = row[column] or {"bytes": b""}
        paths += [cell["path"]] if cell["bytes"] is None else []
        digest.update(cell["bytes"] or b"-")
    digest.update(file_rows(paths).select("key", "stamp").write_csv().encode())
    return Pack(f"{IN_MEMORY}{digest.hexdigest()}", 0, len(data), raw)


class _Column:
    def __init__(self, data: Any, name: str) -> None:
        self._data, self._name = data, name

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: int) -> Any:
        item = self._data[index]
        return item[self._name if self._name in item else "pixel_values"]


def _labels(
    table: Table, class_names: Callable[[str], Sequence[str]], settings: DataSettings
) -> tuple[dict[str, Any], bool]:
    """The columns ``label`` and ``subject``, where there are any, and whether the pictures may be mirrored."""
    subjects = None if settings.subject is None else table.find(settings.subject)
    labels = label_column(table, settings, {subjects}) if table.rows else None
    columns, classes = {}, [] if labels is None else list(class_names(table.header[labels]))
    if labels is not None:  # they are stored as numbers
        names = {"-1": "", **{str(number): name for number, name in enumerate(classes)}}
        columns["label"] = [names.get(cell, cell).strip() or None for cell in table.cells(labels)]
    if subjects is not None:
        columns["subject"] = [cell or None for cell in table.cells(subjects)]
    return columns, sorted(classes) != list("0123456789")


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
    columns, mirror = _labels(table, lambda name: _class_names(file, name), settings)
    image = pl.col(column) if schema[column] == pl.Binary else pl.col(column).struct.field("bytes")
    if settings.subject and "subject" not in columns and "path" in dict(getattr(schema[column], "to_schema", dict)()):
        columns["name"] = lazy.select(pl.col(column).struct.field("path")).collect(engine="streaming").to_series()
    window = max(1, _WINDOW_BYTES * count // file.stat().st_size)
    pack = Pack.of_file(file, count, _Windows(lazy.select(image), window).fetch)
    return Catalogue("", pack.rows(split=split, **columns), {pack.name: pack}, mirror)


def _class_names(file: Path, column: str) -> list[str]:
    info = json.loads(pl.read_parquet_metadata(file).get("huggingface", "{}")).get("info", {})
    return info.get("features", {}).get(column, {}).get("names", [])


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
