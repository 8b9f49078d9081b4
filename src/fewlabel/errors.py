"""The one exception that users are meant to see."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class FewlabelError(Exception):
    """A mistake in the user's input or settings. The message names the cause and, where it can, the way out."""


@contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    """Around the import of an optional dependency."""
    try:
        yield
    except ImportError as error:
        command = f'{sys.executable} -m pip install "fewlabel[{extra}]"'  # which adds to the installed fewlabel
        raise FewlabelError(f"{what} needs {error.name}, which is not installed. Run: {command}") from error
