"""FER2013 in its CSV forms, and FER+."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from fewlabel.data import limits
from fewlabel.data.catalogue import SPLIT_WORDS, Catalogue, Pack, file_rows
from fewlabel.data.pixels.pictures import Unreadable
from fewlabel.data.readers.published.common import combined, first_existing, named
from fewlabel.data.readers.tables import read_grid, read_table
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

_CLASSES = ("angry", "disgust", "fear", "happy", "sad", "surprise", "neutral")
_VOTED = ("neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear", "contempt", "unknown", "NF")
_PIXEL_FILES = ("fer2013.csv", "icml_face_data.csv", "fer2013/fer2013.csv")
_FOLDERS = {"FER2013Train": "train", "FER2013Valid": "validation", "FER2013Test": "test"}
_SIDE = 48


def read_fer2013(path: Path, settings: DataSettings) -> Catalogue | None:
    file = first_existing(path, *_PIXEL_FILES, "train.csv") or path
    if "pixels" not in _header(file):
        return None
    if file.stat().st_size > limits.TABLE_BYTES:
        raise FewlabelError(f"{file} is larger than the limit for a table, {limits.TABLE_BYTES:,} bytes.")
    table = pl.read_csv(file, infer_schema=False, glob=False).rename(lambda name: name.strip().lower())
    table = table.filter(pl.col("pixels").is_not_null())
    texts = table["pixels"]

    def fetch(index: int) -> np.ndarray:
        try:
            return np.fromstring(texts[index], np.uint8, sep=" ").reshape(_SIDE, _SIDE)
        except ValueError as error:
            raise Unreadable(f"not {_SIDE} x {_SIDE} pixel values") from error

    pack = Pack.of_file(file, len(table), fetch)
    labels = named(table["emotion"], _CLASSES) if "emotion" in table else None
    splits = _splits(table["usage"]) if "usage" in table else None
    return Catalogue("FER2013", pack.rows(label=labels, split=splits), {pack.name: pack})


def read_ferplus(path: Path, settings: DataSettings) -> Catalogue | None:
    """The votes, joined by row position to FER2013's pixels, which lie beside them or under ``--images``."""
    file = first_existing(path, "fer2013new.csv") or path
    if not {"usage", "image name", "nf"} <= set(_header(file)):
        return None
    if (
        path.is_dir()
        and not first_existing(path, *_PIXEL_FILES)
        and first_existing(path, *_FOLDERS, "data/FER2013Train")
    ):
        return None
    beside = first_existing(Path(settings.images or file.parent).resolve(), *_PIXEL_FILES)
    if beside is None or (images := read_fer2013(beside, settings)) is None:
        raise FewlabelError(
            f"{file} holds FER+ votes but no images. Put fer2013.csv beside it, or name its folder with --images. "
            "The folder form of FER2013 will not do, since it has lost the order of the rows."
        )
    votes = {name.strip(): cells for name, cells in read_table(file).items()}
    if _splits(votes["Usage"]) != images.rows["split"].to_list():
        raise FewlabelError(f"{file} and {beside} must have the same rows in the same order, but they differ.")
    labels = majority(np.array([votes[name] for name in _VOTED], int).T)
    rows = images.rows.with_columns(label=pl.Series(labels, dtype=pl.String))
    rows = rows.filter(pl.Series(votes["Image name"]) != "", pl.col("label").is_not_null())
    return replace(images, form="FER+ (by its publisher's majority rule)", rows=rows)


def read_ferplus_folders(path: Path, settings: DataSettings) -> Catalogue | None:
    """The tree that the publisher's script makes, or one of its three folders."""
    parts = []
    for folder in (
        [path] if path.name in _FOLDERS else [base / name for base in (path, path / "data") for name in _FOLDERS]
    ):
        if first_existing(folder, "label.csv"):
            lines = read_grid(folder / "label.csv")
            labels = majority(np.array([line[-len(_VOTED) :] for line in lines], int))
            names = [line[0] for line in lines]
            split = None if folder == path else _FOLDERS[folder.name]
            rows = file_rows([str(folder / name) for name in names], name=names, label=labels, split=split)
            parts.append(Catalogue("", rows.filter(pl.col("label").is_not_null())))
    return combined("FER+ (by its publisher's majority rule)", parts)


def majority(votes: np.ndarray) -> list[str | None]:
    """The expression with over half of an image's votes, lone votes aside. None if there is no such expression."""
    votes = np.where(votes == 1, 0, votes)
    winners = votes.argmax(axis=1)
    kept = (2 * votes.max(axis=1) > votes.sum(axis=1)) & (winners < _VOTED.index("unknown"))
    return [_VOTED[winner] if keep else None for winner, keep in zip(winners, kept, strict=True)]


def _splits(usage: Sequence[str] | pl.Series) -> list[str]:
    return [SPLIT_WORDS[str(word).strip().lower()] for word in usage]


def _header(path: Path) -> list[str]:
    if path.suffix.lower() != ".csv" or not path.is_file():
        return []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return [name.strip(' "\n').lower() for name in file.readline(1000).split(",")]
