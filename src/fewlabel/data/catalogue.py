"""What every reader returns: a row for each image that a source names, and the means to fetch it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from fewlabel.data import limits
from fewlabel.data.findings import Finding
from fewlabel.data.pixels.pictures import Raw, Unreadable

SCHEMA: dict[str, Any] = {
    "key": pl.String,  # an absolute path, or "pack#index"
    "stamp": pl.UInt64,  # changes whenever the image may have; 0 if the image was not found
    "changed": pl.Int64,  # when its file last changed, in nanoseconds
    "name": pl.String,  # the path within its source, with forward slashes, for patterns to match
    "label": pl.String,
    "label_source": pl.String,
    "sampled": pl.String,  # names the random sample of a pool that the label was asked for
    "subject": pl.String,
    "split": pl.String,  # "train", "validation" or "test"; null in a source without splits
    "row": pl.Int64,  # the number of its row as a spreadsheet shows it, or of its JSON record; null outside tables
}

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "train_set", "training_set", "unlabelled", "unlabeled"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "val_set", "validation_set", "publictest"), "validation"),
    **dict.fromkeys(("test", "testing", "test_set", "privatetest"), "test"),
}

VIDEO_ENDINGS = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".3gp", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".flv", ".ogv"),
)
_VIDEO = rf"(?is)^(.+\.(?:{'|'.join(ending[1:] for ending in VIDEO_ENDINGS)}))"
IS_VIDEO = pl.col("key").str.contains(f"{_VIDEO}$")
CLIP = pl.col("key").str.extract(rf"{_VIDEO}#\d+$").alias("clip")
"""The video file of a row that is a frame, and null for any other."""
READING_ORDER = (pl.coalesce(CLIP, "key"), pl.col("key").str.len_bytes(), pl.col("key"))
"""By key, but with frame 9 before frame 10."""
HAS_SUBJECT = pl.col("subject").is_not_null() & pl.col("subject").ne_missing(CLIP)
"""A frame's clip stands in for a subject that nobody named. That does not count here."""

_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)  # never wait on a named pipe
_SMALL_FILE = 16_384


@dataclass(frozen=True)
class Pack:
    """Images with no files of their own, such as the rows of an array or of a Parquet file."""

    name: str
    version: int
    count: int
    fetch: Callable[[int], Raw]

    def rows(self, **columns: Any) -> pl.DataFrame:
        keys = [f"{self.name}#{index}" for index in range(self.count)]
        return make_rows(keys, stamp=list(map(self.stamp, keys)), **columns)

    def stamp(self, key: str) -> int:
        return xxh3_64_intdigest(key.encode(), self.version)

    @staticmethod
    def of_file(path: Path, count: int, fetch: Callable[[int], Raw]) -> "Pack":
        return Pack(str(path), stamp_of(str(path), path.stat()), count, fetch)


class TableFacts(NamedTuple):
    header: list[str]
    image_folder: str
    """The innermost folder that holds every file that the table's paths led to. Empty if there is none."""


@dataclass(frozen=True)
class Catalogue:
    form: str
    """How the source was read, in words: "class folders"."""
    rows: pl.DataFrame
    packs: Mapping[str, Pack] = field(default_factory=dict)
    mirror: bool = True
    tables: Mapping[Path, TableFacts] = field(default_factory=dict)
    """The tables that the rows came from."""
    findings: Sequence[Finding] = ()
    """What the reader passed over, or could have read another way."""


def make_rows(keys: Sequence[str] | pl.Series, **columns: Any) -> pl.DataFrame:
    """Rows in ``SCHEMA``. A column is a sequence, or one value for all rows."""
    values = {"key": keys, "changed": 0, "label_source": "given", "sampled": "", **columns}
    full = {name: values[name] for name in SCHEMA if isinstance(values.get(name), list | np.ndarray | pl.Series)}
    rows = pl.DataFrame([pl.Series(name, column, SCHEMA[name]) for name, column in full.items()])
    rows = rows.with_columns(pl.lit(values.get(name), SCHEMA[name]).alias(name) for name in SCHEMA if name not in full)
    return rows.select(list(SCHEMA))


def stamp_of(path: str, status: os.stat_result) -> int:
    """The change time is included because, unlike the modification time, copying tools cannot set it back."""
    return xxh3_64_intdigest(
        path.encode("utf-8", "replace"), hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    )


def file_rows(paths: Sequence[str], **columns: Any) -> pl.DataFrame:
    """Rows for files that a list names. Keys go through linked folders, so that one file has one key."""
    real: dict[str, str] = {}
    keys, stamps, changed = [], [], []
    for path in paths:
        folder, name = os.path.split(path)
        if folder not in real:
            real[folder] = os.path.realpath(folder).rstrip(os.sep) + os.sep if folder else ""  # none if in memory
        keys.append(key := real[folder] + name)
        try:
            status = os.stat(key)  # noqa: PTH116 - pathlib would triple the cost of a large source
        except (OSError, UnicodeError):  # the locale may be unable to spell the name
            stamps.append(0)
            changed.append(0)
        else:
            stamps.append(stamp_of(key, status))
            changed.append(status.st_ctime_ns)
    return make_rows(keys, stamp=stamps, changed=changed, **columns)


def fetch(key: str, packs: Mapping[str, Pack]) -> Raw:
    """The image that ``key`` names, still undecoded."""
    pack, _, index = key.rpartition("#")
    if pack in packs and index.isdecimal() and int(index) < packs[pack].count:
        return packs[pack].fetch(int(index))
    if pack in packs and pack.lower().endswith(VIDEO_ENDINGS):
        raise Unreadable("the video has no such frame")
    try:
        with open(key, "rb", opener=lambda path, _: os.open(path, _READING)) as file:
            size = os.fstat(file.fileno()).st_size
            if size > limits.IMAGE_BYTES:
                raise Unreadable(f"more than the limit of {limits.IMAGE_BYTES:,} bytes")
            return file.read(size)
    except UnicodeError as error:
        raise Unreadable("its name needs a UTF-8 locale; set PYTHONUTF8=1") from error
    except OSError as error:
        raise Unreadable("file not found" if isinstance(error, FileNotFoundError) else str(error.strerror)) from error


def fetch_small(key: str) -> bytes | None:
    """A small file's bytes, in the fewest system calls. Anything else gives None, and is left to ``fetch``."""
    try:
        handle = os.open(key, _READING)
        try:
            data = os.read(handle, _SMALL_FILE)
        finally:
            os.close(handle)
    except (OSError, UnicodeError):
        return None
    return data if len(data) < _SMALL_FILE else None
