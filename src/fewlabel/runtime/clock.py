"""The time that a command has spent, downloads apart."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_uncounted = 0.0


def _now() -> float:
    return time.monotonic() - _uncounted


@contextmanager
def off_the_clock() -> Iterator[None]:
    global _uncounted
    start = time.monotonic()
    try:
        yield
    finally:
        _uncounted += time.monotonic() - start


class Clock:
    def __init__(self) -> None:
        self._start = _now()

    @property
    def seconds(self) -> float:
        return _now() - self._start
