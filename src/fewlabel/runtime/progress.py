"""Messages and progress bars. Messages go through the logger ``fewlabel``, whose level also governs the bars."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# A notebook gets plain lines, as a log does: its live bars would need widgets.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, force_jupyter=False)

_FIRST_LINE, _LOG_INTERVAL = 5.0, 20.0  # seconds to a progress line, where standard error is no terminal
_last_line = time.monotonic()
_diverted_to: ContextVar[TextIO | None] = ContextVar("diverted_to", default=None)
_level: ContextVar[int] = ContextVar("level", default=logging.INFO)


class _ToConsole(logging.Handler):
    """Prints above any live bar. It leaves that to the program's own handler, if one writes to the screen."""

    def emit(self, record: logging.LogRecord) -> None:
        handlers = _log.handlers + logging.root.handlers * _log.propagate
        if not any(getattr(handler, "stream", self) in (sys.stderr, sys.stdout) for handler in handlers):
            console.print(self.format(record))


_log = logging.getLogger("fewlabel")
_log.addHandler(_ToConsole())
_log.setLevel(_log.level or logging.INFO)


def say(message: str) -> None:
    if log := _diverted_to.get():
        print(message, file=log, flush=True)
    else:
        _show(message)


def _show(line: str) -> None:
    global _last_line
    _last_line = time.monotonic()
    if not console.quiet:
        _log.log(_level.get(), line)


@contextmanager
def quietly() -> Iterator[None]:
    """Within the block, this thread's messages are logged at the level DEBUG, and it draws no bar."""
    token = _level.set(logging.DEBUG)
    try:
        yield
    finally:
        _level.reset(token)


@contextmanager
def diverted(log: TextIO) -> Iterator[None]:
    """Within the block, messages go to ``log``. Progress is still shown, so that no wait is silent."""
    token = _diverted_to.set(log)
    try:
        yield
    finally:
        _diverted_to.reset(token)


def counted(count: int, text: str) -> str:
    """``{n}`` in the text becomes the count, and each ``{one|several}`` the form that goes with it."""
    chosen = re.sub(r"\{([\w ]*)\|([\w ]*)\}", lambda forms: forms[1 if count == 1 else 2], text)
    return chosen.replace("{n}", f"{count:,}")


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def finding_line(finding: Mapping[str, Any]) -> str:
    return finding["message"] + ("" if finding["action"] == "none" else f" Action: {finding['action']}.")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def bar(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show progress with the time left. Yields a function that advances it by a count."""
    shown = _level.get() == logging.INFO and _log.isEnabledFor(logging.INFO)
    if not (shown and console.is_terminal and console.file.isatty()):
        yield _logger(title, total, done)
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as progress:
        task = progress.add_task(title, total=total, completed=done)
        yield lambda count: progress.advance(task, count)


def _logger(title: str, total: int, first: int) -> Callable[[int], None]:
    """A line soon after the start and then at intervals. A long chain of short jobs gets one at intervals too."""
    start = time.monotonic()
    done, due = first, min(start + _FIRST_LINE, _last_line + _LOG_INTERVAL)

    def advance(count: int) -> None:
        nonlocal done, due
        done += count
        now = time.monotonic()
        if now >= due and first < done < total:
            due = now + _LOG_INTERVAL
            left = duration((now - start) * (total - done) / (done - first))
            _show(f"{title}: {done:,} of {total:,}, {left} left")

    return advance
