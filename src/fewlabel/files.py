"""Where we write, and how: whole files or nothing."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

MARKER = ".fewlabel"
"""A folder that holds a file of this name is one of our runs or caches. Scans for images skip it."""


def cache_folder(part: str) -> Path:
    """The cache's subfolder ``part``, created if need be. Deleting any of it loses nothing but time."""
    folder = Path(os.environ.get("FEWLABEL_CACHE") or platformdirs.user_cache_dir("fewlabel")) / part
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
