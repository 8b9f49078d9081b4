"""Where we write, and how: whole files or nothing, and never over anyone's work."""

import errno
import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import platformdirs

from fewlabel.errors import FewlabelError

PathLike = str | os.PathLike[str]

MARKER = ".fewlabel"
"""A folder that holds a file of this name is one of our runs or caches. Scans for images skip it."""

PARTIAL = "." + "[0-9a-f]" * 12 + ".partial*"
"""Matches the temporary files of ``replacing``, which a kill can leave behind."""

PRIVATE = 0o700
"""The mode of the cache's folders: they hold the pixels of images that other users may have no right to see."""

_CACHE_ENTRY = re.compile(r"[0-9a-f]{16,}|[a-z0-9-]*[0-9a-f]{16}\.npy|\.fewlabel|\.DS_Store|\.[0-9a-f]{12}\.partial.*")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None)  # numpy gives a short write no number
_guarded: ContextVar[Path | None] = ContextVar("guarded", default=None)


def cache_root() -> Path:
    return Path(os.environ.get("FEWLABEL_CACHE") or platformdirs.user_cache_dir("fewlabel"))


def cache_folder(part: str) -> Path:
    """The cache's subfolder ``part``. Deleting any of it loses nothing but time."""
    folder = cache_root() / part
    with suppress(OSError):  # a read-only cache still serves what it holds, and a write to it says what is wrong
        folder.mkdir(PRIVATE, parents=True, exist_ok=True)
        (folder / MARKER).touch()
    for name in ("images", "features", "checks", "texts"):
        with suppress(OSError):  # not made yet, or another user's
            _make_private(cache_root() / name)
    return folder


def _make_private(folder: Path) -> None:
    """Close a part of the cache that lies open. If it holds files of the user's too, only ours are closed."""
    if folder.stat().st_mode & 0o077 and (folder / MARKER).exists() and os.name == "posix":
        entries = list(folder.iterdir())
        ours = [entry for entry in entries if _CACHE_ENTRY.fullmatch(entry.name)]
        for path in [folder] if ours == entries else ours:
            path.chmod(path.stat().st_mode & PRIVATE)


def explained(error: OSError) -> str:
    """What the system refused, and what a user can do about it."""
    reason = (error.strerror or str(error)).rstrip(".")
    if error.errno in _NO_ROOM:
        return f"{reason}. If the disk is full, make room, and run the same command again."
    if isinstance(error, PermissionError):
        return f"{reason}. Is it protected, or open in another program such as Excel?"
    return f"{reason}."


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Around work on ``path``, so that a full disk or a lock is told in plain words."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError(error.strerror) from error
        hint = " FEWLABEL_CACHE moves the cache." if path.is_relative_to(cache_root()) else ""
        raise FewlabelError(f"Cannot write {path}: {explained(error)}{hint}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes ``path`` once the block ends, so a crash leaves the old file whole."""
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if path == _guarded.get():
                _hand_over(temporary, path)
            else:
                temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def file_digest(path: Path, salt: bytes = b"") -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(salt)
    return digest.hexdigest()


@contextmanager
def guarded(path: Path, inputs: Iterable[Path] = ()) -> Iterator[None]:
    """Let the block write a file that the user named, unless that would replace an input or anyone else's work."""
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise FewlabelError(f"{path} is an input of this command. Choose another --out.")
    refuse_unless_ours(path)
    token = _guarded.set(path)
    try:
        yield
    finally:
        _guarded.reset(token)
    with suppress(OSError):  # without a receipt the file is merely safe from us
        _receipt(path).touch()


def refuse_unless_ours(path: Path) -> None:
    """Only a file that is exactly as we wrote it may be replaced."""
    if not path.exists():
        return
    if not path.is_file():
        raise FewlabelError(f"{path} is a folder or a device. Give --out the name of a file.")
    with writing(path), path.open("rb+"):  # which fails while a spreadsheet holds it on Windows
        is_ours = _receipt(path).exists()
    if not is_ours:
        raise FewlabelError(f"{path} exists, and is not as fewlabel wrote it. Move it away, or choose another --out.")


def _hand_over(finished: Path, path: Path) -> None:
    """The work may have taken hours. If someone has edited or opened the old file meanwhile, both files are kept."""
    try:
        refuse_unless_ours(path)
        finished.replace(path)
    except (FewlabelError, PermissionError) as error:
        kept = finished.replace(path.with_stem(f"{path.stem}-{uuid.uuid4().hex[:6]}"))
        raise FewlabelError(
            f"{path} was edited or opened while this command ran, and is left as it is. The new file is {kept}."
        ) from error


def _receipt(path: Path) -> Path:
    """An empty file in the cache whose name says that we wrote exactly this content to exactly this place."""
    return cache_folder("written") / file_digest(path, os.fsencode(path.resolve()))
