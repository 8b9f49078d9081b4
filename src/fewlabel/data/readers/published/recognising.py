"""Recognising a published data set by the files that only it has."""

import pickle
from collections.abc import Callable
from pathlib import Path

import polars as pl

from fewlabel.data.catalogue import Catalogue
from fewlabel.data.readers.folder_scan import is_clutter, subfolders
from fewlabel.data.readers.published import expressions, fer, hugging_face, objects
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

_READERS: tuple[Callable[[Path, DataSettings], Catalogue | None], ...] = (
    fer.read_ferplus,
    fer.read_ferplus_folders,
    fer.read_fer2013,
    expressions.read_rafdb,
    expressions.read_rafdb_table,
    expressions.read_affectnet_tables,
    expressions.read_affectnet_arrays,
    expressions.read_celeba,
    objects.read_svhn,
    objects.read_cifar,
    objects.read_tiny_imagenet,
    hugging_face.read_image_parquet,
)
_DAMAGE = (ValueError, LookupError, TypeError, EOFError, pickle.UnpicklingError, pl.exceptions.PolarsError)
_WRAPPING = (".gz", ".zip", ".tar", ".tgz", ".md", ".txt", ".pdf", ".py")
_HUB_FILES = ("dataset_infos.json", "dataset_info.json", "LICENSE")


def read_published(path: Path, settings: DataSettings) -> Catalogue | None:
    """None if ``path`` is no data set that we know, nor a folder or two wrapped around one."""
    for _ in range(3):
        try:
            found = next((found for read in _READERS if (found := read(path, settings)) is not None), None)
        except _DAMAGE as error:
            raise FewlabelError(f"{path} looks like a published data set, but cannot be read: {error}") from error
        if found is not None or (inner := _wrapped(path)) is None:
            return found
        path = inner
    return None


def _wrapped(path: Path) -> Path | None:
    inner = subfolders(path)
    if len(inner) != 1:
        return None
    beside = (other for other in path.iterdir() if other != inner[0] and other.is_file())
    papers = (is_clutter(file.name) or file.suffix in _WRAPPING or file.name in _HUB_FILES for file in beside)
    return inner[0] if all(papers) else None
