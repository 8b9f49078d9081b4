"""Claiming the folder of a run or a study, so that no two commands work in one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import PARTIAL, writing

_LOCK = ".fewlabel.lock"


def is_unused(folder: Path) -> bool:
    """Absent, empty, or holding only what a kill can leave before a command's first file is whole."""
    if not folder.exists():
        return True
    return folder.is_dir() and all(file.name == _LOCK or file.match(PARTIAL) for file in folder.iterdir())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a process that dies."""
    lock = FileLock(folder / _LOCK, blocking=False)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise FewlabelError(
                f"Another fewlabel is running in {folder}. Wait for it, or choose another --out."
            ) from None
    try:
        yield
    finally:
        lock.release()
