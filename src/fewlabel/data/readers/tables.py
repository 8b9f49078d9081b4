"""Tables as text: reading every supported form, and writing our own."""

import csv
import io
import json
import os
import re
import shutil
import threading
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import polars as pl

from fewlabel.data import limits
from fewlabel.data.catalogue import VIDEO_ENDINGS
from fewlabel.data.readers.folder_scan import IMAGE_ENDINGS
from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import explained, replacing

TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".json", ".parquet")
IN_MEMORY = "memory:"
"""How the key of an image that came from no file at all begins."""

Grid = list[list[str]]

_setting_limit = threading.Lock()
_SAVE_AS = "Save it as 'CSV UTF-8', or as xlsx."
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def write_table(path: Path, columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
    """Write a CSV file whole or not at all. ``path`` cells become relative to it; None and NaN become empty."""
    write_rows(path, list(columns), zip(*columns.values(), strict=True))


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """``write_table`` for rows that are made as they are written.

    Excel misreads UTF-8 without a byte-order mark, and a careless script trips on one. So ASCII text gets none.
    """
    relative = RelativePaths(path.resolve().parent)
    formats = [relative if name == "path" else _cell for name in header]
    with replacing(path) as temporary, TemporaryFile("w+", encoding="utf-8", newline="", dir=path.parent) as text:
        writer = csv.writer(text)
        writer.writerow(map(_cell, header))
        writer.writerows([form(value) for form, value in zip(formats, row, strict=True)] for row in rows)
        text.seek(0)
        with temporary.open("w", encoding="utf-8" if all(map(str.isascii, text)) else "utf-8-sig", newline="") as file:
            text.seek(0)
            shutil.copyfileobj(text, file)


class RelativePaths:
    """Turns keys into the paths that a file in ``folder`` holds."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._routes: dict[str, str] = {}

    def __call__(self, key: str | Path) -> str:
        head, name = os.path.split(key)
        if head not in self._routes:
            self._routes[head] = self._route(head)
        path = self._routes[head] + name
        return f"./{path}" if _FORMULA.match(path) or path.startswith(" ") else path

    def _route(self, head: str) -> str:
        try:
            route = os.path.relpath(head, self._folder) if Path(head).is_absolute() else head
        except ValueError:  # on another Windows drive
            route = head
        return "" if route in ("", ".") else route.replace(os.sep, "/") + "/"


def _cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def read_table(path: Path) -> dict[str, list[str]]:
    """The columns of a table that starts with its header, as text. It undoes ``write_table``, but for paths."""
    header, *rows = read_grid(path) or [[]]
    return {name: [row[place] for row in rows] for place, name in enumerate(header)}


def read_grid(path: Path, delimiter: str | None = None) -> Grid:
    """Every row that is not empty, header and titles included, padded to one width."""
    return list(read_numbered(path, delimiter).values())


@contextmanager
def _long_cells() -> Iterator[None]:
    """A cell may hold a whole picture. The csv module has one limit for the whole process."""
    with _setting_limit:
        before = csv.field_size_limit(limits.TABLE_BYTES)
        try:
            yield
        finally:
            csv.field_size_limit(before)


@_long_cells()
def read_numbered(path: Path, delimiter: str | None = None) -> dict[int, list[str]]:
    """``read_grid``, by the number that a person sees. A header made of field names is row 0."""
    try:
        _refuse_above(path, path.stat().st_size, limits.TABLE_BYTES, "bytes")
        grid: dict[int, list[str]] = {}
        width = 0
        for number, row in _numbered_rows(path, delimiter):
            if any(map(str.strip, row)):
                grid[number] = [_unescaped(cell) for cell in row]
            width = max(width, len(row))
            _refuse_many(path, number, number * width)
    except FewlabelError:
        raise
    except PermissionError as error:
        raise FewlabelError(f"Cannot read the table {path}: {explained(error)}") from error
    except UnicodeDecodeError as error:
        raise FewlabelError(f"{path} is not UTF-8 text. {_SAVE_AS}") from error
    except (Exception, pl.exceptions.PanicException) as error:  # each format's library has errors of its own
        raise FewlabelError(f"Cannot read the table {path}: {error}") from error
    for row in grid.values():
        row.extend([""] * (width - len(row)))
    return grid


def _numbered_rows(path: Path, delimiter: str | None) -> Iterator[tuple[int, list[str]]]:
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            return enumerate(_sheet_rows(path), 1)
        case ".parquet":
            return enumerate(_parquet_rows(path))
        case ".jsonl" | ".ndjson" | ".json":
            return enumerate(_record_rows(path))
    return enumerate(_text_rows(path, delimiter), 1)


def _refuse_above(path: Path, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise FewlabelError(f"{path} is larger than the limit for a table, {limit:,} {unit}. Split it into several.")


def _refuse_many(path: Path, rows: int, cells: int) -> None:
    _refuse_above(path, rows, limits.TABLE_ROWS, "rows")
    _refuse_above(path, cells, limits.TABLE_CELLS, "cells")


def _text_rows(path: Path, delimiter: str | None) -> Iterator[list[str]]:
    data = path.read_bytes()
    file = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
    head = [line[:1_000_000] for line in file.readlines(1_000_000)[:100]]
    mark = delimiter or _delimiter(head, path)
    _refuse_many(path, max(data.count(b"\n"), data.count(b"\r")), data.count(mark.encode()))
    file.seek(0)
    spaced = mark == " " or any(f'{mark} "' in line for line in head)
    reader, read = csv.reader(file, delimiter=mark, skipinitialspace=spaced, strict=True), 0
    try:
        for row in reader:
            read = reader.line_num
            yield row
    except csv.Error as error:
        raise FewlabelError(f"Cannot read line {read + 1} of {path}: {error}. Check its quotes.") from error


def _delimiter(lines: list[str], path: Path) -> str:
    """The mark that frees the most image names, and cuts the most lines into one and the same number of cells.

    ``csv.Sniffer`` gives up on a small table with a title or a short row.
    """
    if lines and lines[0].startswith("path,"):  # one of ours, whatever marks its labels hold
        return ","

    def fit(mark: str) -> tuple[int, ...]:
        rows = list(filter(None, csv.reader(lines, delimiter=mark, skipinitialspace=True)))
        width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (1, 0)
        images = sum(any(map(names_an_image, row)) for row in rows)
        return (images, count, sum(len(row) > 1 for row in rows)) if width > 1 else ()

    best = max("\t;,|", key=fit)
    if fit(best):
        return best
    return " " if path.suffix.lower() == ".txt" and fit(" ") else ","


def names_an_image(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_ENDINGS + VIDEO_ENDINGS) or bool(re.search(r"\S#\d+$", cell))


def _sheet_rows(path: Path) -> Iterator[list[str]]:
    """The first visible sheet that holds a table. It is streamed, so that a stray far-off cell costs little."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _refuse_above(path, sum(part.file_size for part in archive.infolist()), limits.TABLE_BYTES, "bytes")
    book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    try:
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()
        tabular = (s for s in sheets if any(sum(map(bool, row)) > 1 for row in islice(s.values, 50)))
        for row in next(tabular, sheets[0]).iter_rows():
            yield [_shown(cell.value, cell.number_format or "") for cell in row]
    finally:
        book.close()


def _shown(value: Any, number_format: str) -> str:
    """A spreadsheet keeps 007 as the number 7 with the format 000."""
    text = as_text(value)
    return text.zfill(len(number_format)) if text.isdecimal() and set(number_format) == {"0"} else text


def _parquet_rows(path: Path) -> Iterator[list[str]]:
    table = pl.scan_parquet(path, glob=False)
    count, names = table.select(pl.len()).collect().item(), table.collect_schema().names()
    _refuse_many(path, count, count * len(names))
    sizes = table.select(pl.col(pl.String).str.len_bytes().cast(pl.Int64).sum()).collect(engine="streaming")
    _refuse_above(path, int(sizes.to_numpy().sum()), limits.TABLE_BYTES, "bytes")
    yield names
    yield from ([as_text(value) for value in row] for row in table.collect().iter_rows())


def _record_rows(path: Path) -> Iterator[list[str]]:
    records = json_records(path)
    names = list(dict.fromkeys(name for record in records for name in record))
    _refuse_many(path, len(records), len(records) * len(names))
    yield names
    yield from ([as_text(record.get(name)) for name in names] for record in records)


def json_records(path: Path) -> list[dict[str, Any]]:
    """The objects of a JSON list, or of a file with one on each line."""
    _refuse_above(path, path.stat().st_size, limits.TABLE_BYTES, "bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        _refuse_many(path, text.count("{"), text.count(","))
        if text.lstrip().startswith("["):
            records = json.loads(text)
        else:
            records = [_json_line(line, number) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    except (ValueError, RecursionError) as error:
        raise FewlabelError(f"{path} is neither a JSON list nor JSON Lines in UTF-8: {error}") from error
    if not all(isinstance(record, dict) for record in records):
        raise FewlabelError(f'{path} must hold one JSON object for each image, as in {{"path": ..., "label": ...}}.')
    return records


def _json_line(line: str, number: int) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg} on line {number}") from error


def as_text(value: Any) -> str:
    """A typed cell as a person would have typed it: 3.0, from a column with gaps, is 3."""
    if isinstance(value, float):
        return "" if value != value else str(int(value) if value.is_integer() else value)
    return "" if value is None else str(value)
