"""The one exception that users are meant to see."""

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
        raise FewlabelError(
            f'{what} needs {error.name}, which is not installed. In fewlabel\'s folder, run: pip install ".[{extra}]"'
        ) from error
