"""The time that a command has spent, downloads apart."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

_threads: WeakKeyDictionary["Clock", int] = WeakKeyDictionary()  # that started each running clock


class Clock:
    def __init__(self) -> None:
        self._start, _threads[self] = time.monotonic(), threading.get_ident()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start


@contextmanager
def off_the_clock() -> Iterator[None]:
    """Stops this thread's clocks. A command on another thread goes on working meanwhile."""
    start = time.monotonic()
    try:
        yield
    finally:
        for clock, thread in _threads.copy().items():
            if thread == threading.get_ident():
                clock._start += time.monotonic() - start
