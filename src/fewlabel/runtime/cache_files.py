"""The files that we made in the cache, and its size limit.

``FEWLABEL_CACHE`` may name a folder that holds other things too, so a file is ours only if its whole path is of a
form that we write.
"""

import math
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import cache_root
from fewlabel.runtime.memo import is_sharing
from fewlabel.runtime.process import many_open_files

GIGABYTE = 10**9
SOURCE_NOTE = "source.txt"
"""Lies beside a source's decoded images, and holds its path."""
DOWNLOADED = ".complete"
"""Lies in the folder of a data set once that is downloaded, and lists the files that the download made."""

_DEFAULT_GIGABYTES = 30
_ABANDONED_SECONDS = 3600
_PARTIAL = r"\.[0-9a-f]{12}\.partial\.\w+"
_OURS = {
    "images": rf"[0-9a-f]{{16}}/v\d+-\d+(-faces)?/(\d+-[0-9a-f]{{32}}\.images|[0-9a-f]{{32}}\.partial|{_PARTIAL})",
    "features": rf"[0-9a-f]{{24}}/[0-9a-f]{{12}}/([0-9a-f]{{32}}\.(hashes|outputs)\.npy|{_PARTIAL})",
    "checks": rf"[a-z]+(-\d+)?(-[0-9a-f]{{16}})+\.npy|{_PARTIAL}",
    "texts": rf"[0-9a-f]{{64}}\.npy|{_PARTIAL}",
}
PARTS = tuple(_OURS)


@dataclass(frozen=True)
class CachedFile:
    path: Path
    size: int
    used: float
    """When it was last read or written, as far as the file system says."""


def size_limit() -> int:
    text = os.environ.get("FEWLABEL_CACHE_LIMIT") or str(_DEFAULT_GIGABYTES)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return round(float(text) * GIGABYTE)
    raise FewlabelError(f"FEWLABEL_CACHE_LIMIT must be a number of gigabytes, such as 50, not '{text}'.")


def cached_files(part: str) -> list[CachedFile]:
    folder = cache_root() / part
    paths = folder.glob("*/*/*" if part in ("images", "features") else "*")
    return _present(path for path in paths if re.fullmatch(_OURS[part], path.relative_to(folder).as_posix()))


def downloaded_files() -> list[CachedFile]:
    """Each list comes before its files, so that a data set that is half deleted never counts as complete."""
    paths = []
    for listed in (cache_root() / "datasets").glob(f"*/{DOWNLOADED}"):
        paths += [listed, *(listed.parent / name for name in listed.read_text(encoding="utf-8").splitlines())]
    return _present(paths)


def _present(paths: Iterable[Path]) -> list[CachedFile]:
    found = []
    for path in paths:
        with suppress(OSError):  # another run has just renamed or deleted it
            status = path.stat()
            found.append(CachedFile(path, status.st_size, max(status.st_atime, status.st_mtime)))
    return found


def delete(files: Iterable[CachedFile]) -> int:
    """Returns the bytes freed. On Windows, a file that a run has mapped stays."""
    freed = 0
    for file in files:
        with suppress(OSError):
            file.path.unlink()
            freed += file.size
    return freed


@contextmanager
def within_limit() -> Iterator[None]:
    """Around a verb that fills the cache. One that fails trims nothing, since it may be resumed."""
    limit = size_limit()
    with many_open_files():
        yield
    if not is_sharing():  # a study's next run needs what this one used
        trim(limit)


def trim(limit: int) -> int:
    """Delete the least recently used files until the rest fit into ``limit`` bytes. Returns the bytes freed."""
    units: dict[Path, list[CachedFile]] = {}
    for file in (file for part in PARTS for file in cached_files(part)):
        if ".partial" not in file.path.name:
            units.setdefault(shard_of(file.path), []).append(file)
        elif time.time() - file.used > _ABANDONED_SECONDS:  # a newer one may be in the making
            delete([file])
    excess, freed = sum(file.size for unit in units.values() for file in unit) - limit, 0
    for unit in sorted(units.values(), key=lambda unit: max(file.used for file in unit)):
        if freed >= excess:
            break
        freed += delete(unit)
    return freed


def shard_of(path: Path) -> Path:
    """The same for the two files of a feature shard, which are of no use apart."""
    return path.with_name(path.name.replace(".outputs.", ".hashes."))
