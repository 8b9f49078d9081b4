"""Choosing the reader for a source."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl
from PIL import Image

from fewlabel.data.catalogue import CLIP, VIDEO_ENDINGS, Catalogue, file_rows
from fewlabel.data.formats.registry import label_endings
from fewlabel.data.pixels.detector import load_detector
from fewlabel.data.pixels.pictures import starts_like_image
from fewlabel.data.readers import name_patterns
from fewlabel.data.readers.folder_scan import ARCHIVE_ENDINGS, IMAGE_ENDINGS
from fewlabel.data.readers.folders import read_folder
from fewlabel.data.readers.label_tables import read_label_table
from fewlabel.data.readers.memory import read_memory
from fewlabel.data.readers.published.downloads import download, names_a_download
from fewlabel.data.readers.published.recognising import read_published
from fewlabel.data.readers.tables import IN_MEMORY
from fewlabel.data.readers.videos import FPS, with_frames
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import explained
from fewlabel.runtime.memo import shared


class Indexed(Protocol):
    """A list of images or paths, an ``(images, labels)`` pair, a tensor or a torch-style data set."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...


Source = str | os.PathLike[str] | np.ndarray | Image.Image | Indexed


def title_of(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the data in memory"


def path_of(source: Source) -> Path | None:
    """Where a source lies, after downloading it if it is a data set's name. None for one in memory."""
    if not isinstance(source, str | os.PathLike):
        return None
    if names_a_download(os.fspath(source), Path()):
        return download(os.fspath(source))
    path = Path(source).expanduser()
    if os.fspath(source) and os.path.exists(path):  # noqa: PTH110 - unlike pathlib's, it never raises
        return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    raise FewlabelError(f"'{source}' does not exist.")


def open_source(source: Source, settings: DataSettings, labels_needed: bool) -> Catalogue:
    """List one source. Its rows gain the column ``home``, which says where the store keeps their pixels."""
    if settings.faces:
        load_detector()  # so that a missing one is the first thing said
    path = path_of(source)
    key = path or object(), settings.reading, labels_needed
    return shared("source", key, lambda: _open(source, path, settings, labels_needed), keep=16)


def _open(source: Source, path: Path | None, settings: DataSettings, labels_needed: bool) -> Catalogue:
    try:
        found = read_memory(source, settings) if path is None else _read_path(path, settings, labels_needed)
    except OSError as error:
        reason = explained(error) if error.errno else error
        raise FewlabelError(f"Cannot read {error.filename or title_of(source)}: {reason}") from error
    if found.rows.is_empty():
        raise FewlabelError(f"There are no images in {title_of(source)}.")
    found = _with_packs(with_frames(found, settings.fps or FPS), settings)
    rows = found.rows.with_columns(home=pl.lit(IN_MEMORY if path is None else str(path)))
    if settings.subject is not None and name_patterns.is_pattern(settings.subject):
        subjects = name_patterns.extract(rows["name"], settings.subject, "subject")
        rows = rows.with_columns(subject=subjects.fill_null(rows["subject"]))
    if found.packs:  # so that no split parts the frames of a clip
        rows = rows.with_columns(subject=pl.coalesce("subject", CLIP))
    return replace(found, rows=rows)


def _read_path(path: Path, settings: DataSettings, labels_needed: bool) -> Catalogue:
    if (published := read_published(path, settings)) is not None:
        return published
    if path.is_dir():
        return read_folder(path, settings, labels_needed)
    if path.name.lower().endswith(label_endings()):
        return read_label_table(path, settings, labels_needed)
    if path.suffix.lower() in ARCHIVE_ENDINGS:
        raise FewlabelError(f"{path} is an archive. Unpack it, and name the folder.")
    if path.is_file():
        if path.name.lower().endswith(VIDEO_ENDINGS):
            return Catalogue("one video", file_rows([str(path)], name=path.name))
        with path.open("rb") as file:
            if path.name.lower().endswith(IMAGE_ENDINGS) or starts_like_image(file.read(12)):
                return Catalogue("one image", file_rows([str(path)], name=path.name))
    raise FewlabelError(f"{path} is neither a folder, an image, a video nor a table ({', '.join(label_endings())}).")


def _with_packs(found: Catalogue, settings: DataSettings) -> Catalogue:
    """Open the files that a table's ``source#index`` paths point into."""
    lost = found.rows.filter(pl.col("stamp") == 0)["key"].str.extract(r"(?s)^(.+)#\d+$").drop_nulls().unique()
    for name in lost:
        if os.path.isfile(name) and (packed := read_published(Path(name), settings)) is not None:  # noqa: PTH113
            rows = found.rows.update(packed.rows.select("key", "stamp"), on="key")
            found = replace(
                found, rows=rows, packs={**found.packs, **packed.packs}, mirror=found.mirror and packed.mirror
            )
    return found
