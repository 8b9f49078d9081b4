"""Settings of the whole process. A library call puts them back; only processes of our own keep them."""

import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_OPEN_FILES = 10_240  # the most that every system grants


def keep_heap() -> None:
    """Stop glibc from unmapping each freed activation, which is slow to fault in again. This cannot be undone."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, gibibyte = -1, -3, 1 << 30
        for parameter in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(parameter, gibibyte)


@contextmanager
def many_open_files() -> Iterator[None]:
    """Each mapped file of the cache holds a descriptor, and a process may start with as few as 256."""
    if sys.platform == "win32":
        yield
        return
    import resource

    import psutil

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))
    try:
        yield
    finally:
        if 0 <= soft < 2 * psutil.Process().num_fds():
            gc.collect()  # maps that only a cycle holds would leave the caller no descriptors
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
