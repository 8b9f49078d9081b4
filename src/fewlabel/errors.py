"""The one exception that users are meant to see."""

import errno
import mmap
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Only Python's allocator and CUDA's have an exception of their own. The others are known by their words.
_NO_MEMORY = re.compile(
    r"OutOfMemoryError|out of memory|Invalid buffer size|_ALLOC(ATION)?_FAILED"  # CUDA, Apple's GPUs, cuBLAS and cuDNN
    r"|(can't|cannot|failed to) allocate memory|not enough memory|bad.alloc"  # torch on a CPU, onnxruntime, C++
    r"|failed to map segment|can't start new thread|paging file is too small",  # no room for a library or a stack
    re.IGNORECASE,
)


class FewlabelError(Exception):
    """A mistake in the user's input or settings. The message names the cause and, where it can, the way out."""


def out_of_memory(error: BaseException | None) -> bool:
    """Whether a failed allocation, on any device, is this error or its cause."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    if not isinstance(error, FewlabelError | OSError) and _nothing_left():  # libraries then fail in any odd way
        return True
    names_a_file = isinstance(error, FewlabelError) or getattr(error, "filename", None)
    return bool(not names_a_file and _NO_MEMORY.search(f"{type(error)} {error}")) or out_of_memory(error.__cause__)


def _nothing_left() -> bool:
    try:
        mmap.mmap(-1, 256 << 20).close()
    except (OSError, MemoryError):
        return True
    return False


@contextmanager
def naming_memory() -> Iterator[None]:
    """Within the block, running out of memory ends in one message, whatever else it was taken for on its way up."""
    try:
        yield
    except Exception as error:
        if not out_of_memory(error):
            raise
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        on_gpu = re.search(r"CUDA|CUBLAS|CUDNN|HIP|MPS|Invalid buffer size", str(cause))
        raise FewlabelError(
            f"{'The GPU' if on_gpu else 'This machine'} has too little free memory for this job. Close other programs"
            f"{', or use --device cpu' if on_gpu else ''}. To train with less memory, give a smaller --batch-size, "
            "--size or --backbone, or --tune head."
        ) from cause


@contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    """Around the import of an optional dependency."""
    try:
        yield
    except ImportError as error:
        command = f'{sys.executable} -m pip install "fewlabel[{extra}]"'  # which adds to the installed fewlabel
        raise FewlabelError(f"{what} needs {error.name}, which is not installed. Run: {command}") from error
