"""Finding the image files under a folder."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from fewlabel.data import limits
from fewlabel.data.catalogue import make_rows, stamp_of
from fewlabel.data.pixels.pictures import starts_like_image
from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import MARKER

IMAGE_ENDINGS = (
    *(".jpg", ".png", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".heic", ".heif", ".avif", ".pgm", ".ppm"),
)
ARCHIVE_ENDINGS = (".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".rar", ".7z")
RAW_ENDINGS = (
    ".dng",
    ".cr2",
    ".cr3",
    ".nef",
    ".arw",
    ".pef",
    ".srw",
)  # these start like TIFF, but hold no finished picture
_NEVER_IMAGES = (".npy", ".json", ".xml", ".csv", ".xmp", ".aae", *RAW_ENDINGS)
_CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "__pycache__")


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _CLUTTER


def subfolders(folder: Path) -> list[Path]:
    """The visible folders directly in ``folder``, without our own runs and caches."""
    try:
        with os.scandir(folder) as entries:
            found = [Path(entry) for entry in entries if not is_clutter(entry.name) and _is_folder(entry)]
        return sorted(path for path in found if not os.path.exists(path / MARKER))  # noqa: PTH110 - never raises
    except OSError:
        return []


def scan(root: Path, others: list[str] | None = None) -> pl.DataFrame:
    """A catalogue row for each image under ``root``, a resolved path, sorted by name.

    Each real folder is visited once. Links are followed last, so a link never renames a folder that is there anyway.
    The names of the files that are no images are added to ``others``.
    """
    seen = {str(folder) for folder in root.parents}
    folders = deque([(str(root), "")])
    links: deque[tuple[str, str]] = deque()
    found: dict[str, list[Any]] = {"key": [], "name": [], "stamp": [], "changed": []}
    while folders or links:
        folder, prefix = (folders or links).popleft()
        start = folder.rstrip(os.sep) + os.sep
        if folder in seen or (prefix and os.path.exists(start + MARKER)):  # noqa: PTH110
            continue
        seen.add(folder)
        if prefix.count("/") > limits.FOLDER_DEPTH:
            raise FewlabelError(f"{root} has folders nested deeper than the limit of {limits.FOLDER_DEPTH}.")
        for name, is_link in sorted(_read_folder(start, prefix, found, [] if others is None else others)):
            (links if is_link else folders).append((os.path.realpath(start + name), f"{prefix}{name}/"))
    keys, names = as_unicode(found["key"]), as_unicode(found["name"])
    return make_rows(keys, name=names, stamp=found["stamp"], changed=found["changed"]).sort("name")


def _read_folder(start: str, prefix: str, found: dict[str, list[Any]], others: list[str]) -> list[tuple[str, bool]]:
    """Add one folder's images to ``found``. Returns the name of each subfolder, and whether it is a link.

    This loop is nearly the whole cost of opening a source again, so the usual file takes the shortest way.
    """
    inner = []
    keys, names, stamps, changed = found.values()
    with _entries(start) as entries:
        for entry in entries:
            name = entry.name
            key = start + name
            if not (name.endswith(IMAGE_ENDINGS) and name[0] not in ".~" and entry.is_file(follow_symlinks=False)):
                if is_clutter(name):
                    continue
                if _is_folder(entry):
                    inner.append((name, entry.is_symlink()))
                    continue
                if not _is_image(key, entry):
                    others.append(prefix + name)
                    continue
            keys.append(key)
            names.append(prefix + name)
            try:
                status = entry.stat()
                stamps.append(stamp_of(key, status))
                changed.append(status.st_ctime_ns)
            except OSError:  # a broken link, which will be listed as unreadable
                stamps.append(0)
                changed.append(0)
    return inner


@contextmanager
def _entries(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """List through an open handle where the system allows it, which spares each ``stat`` a walk down the path."""
    handle = None
    try:
        handle = os.open(folder, os.O_RDONLY) if os.scandir in os.supports_fd else None
        with os.scandir(folder if handle is None else handle) as entries:
            yield entries
    except OSError as error:
        raise FewlabelError(f"Cannot list the folder {folder}: {error.strerror}.") from error
    finally:
        if handle is not None:
            os.close(handle)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads back to itself
        return False


def _is_image(path: str, entry: os.DirEntry[str]) -> bool:
    """By its ending, or failing that by its first bytes."""
    if path.lower().endswith(IMAGE_ENDINGS):
        return True
    try:
        if path.lower().endswith(_NEVER_IMAGES) or not entry.is_file():
            return False
        with Path(path).open("rb") as file:
            return starts_like_image(file.read(12))
    except OSError:
        return False


def as_unicode(names: list[str]) -> list[str]:
    """A name that is not valid Unicode cannot stand in a table. Made valid, it is listed as a file not found."""
    joined = "\0".join(names)
    return names if joined.isascii() else joined.encode(errors="replace").decode().split("\0")
