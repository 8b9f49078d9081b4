"""Where we write, and how: whole files or nothing."""

import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from fewlabel.errors import FewlabelError

MARKER = ".fewlabel"
"""A folder that holds a file of this name is one of our runs or caches. Scans for images skip it."""

PARTIAL = "." + "[0-9a-f]" * 12 + ".partial*"
"""Matches the temporary files of ``replacing``, which a kill can leave behind."""


def cache_root() -> Path:
    return Path(os.environ.get("FEWLABEL_CACHE") or platformdirs.user_cache_dir("fewlabel"))


def cache_folder(part: str) -> Path:
    """The cache's subfolder ``part``, created if need be. Deleting any of it loses nothing but time."""
    folder = cache_root() / part
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes ``path`` once the block ends, so a crash leaves the old file whole."""
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def _receipt(path: Path) -> Path:
    """An empty file in the cache whose name says that we wrote exactly this content to exactly this place."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(os.fsencode(path.resolve()))
    return cache_folder("written") / digest.hexdigest()


@contextmanager
def guarded(path: Path, inputs: Iterable[Path] = ()) -> Iterator[None]:
    """Let the block write a file that the user named, unless that would replace an input or anyone else's work."""
    if path.is_dir():
        raise FewlabelError(f"{path} is a folder. Give --out the name of a file.")
    if path.exists():
        if any(given.exists() and path.samefile(given) for given in inputs):
            raise FewlabelError(f"{path} is an input of this command. Choose another --out.")
        if not _receipt(path).exists():
            raise FewlabelError(
                f"{path} exists, and is not as fewlabel wrote it. Move it away, or choose another --out."
            )
    path.parent.mkdir(parents=True, exist_ok=True)
    yield
    _receipt(path).touch()
