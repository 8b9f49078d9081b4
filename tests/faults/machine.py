"""What users' machines do to a run, as mocks that work for any user on any system."""

import errno
import hashlib
import json
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from fewlabel.training.loop import Trainer

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_watchers = []


def _audit(event, arguments):
    for watcher in _watchers:
        watcher(event, arguments)


sys.addaudithook(_audit)  # which cannot be removed again


@contextmanager
def watching(watcher):
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def read_only(*places):
    """Permission bits would not stop root. For a single file, this is what Excel does on Windows."""

    def refuse(event, arguments):
        changes = event in ("os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.utime", "os.chmod", "os.truncate")
        if changes or (event == "open" and arguments[2] & _WRITING):
            for name in arguments[: 1 + (event == "os.rename")]:
                if not isinstance(name, int) and any(map(Path(os.fsdecode(name)).is_relative_to, places)):
                    raise PermissionError(errno.EACCES, "Permission denied", name)

    return watching(refuse)


def no_network():
    def refuse(event, _):
        if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
            raise OSError(errno.ENETUNREACH, "Network is unreachable")

    return watching(refuse)


@contextmanager
def stopped_at(step):
    """Ctrl-C, during this step of the first training."""
    take = Trainer.step

    def interrupting(self, number, *more, **named):
        if number == step:
            signal.raise_signal(signal.SIGINT)
        take(self, number, *more, **named)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Trainer, "step", interrupting)
        yield


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def outcome(run):
    """All that a finished run holds, but for the time that it took."""
    files = {name: content for name, content in contents(run).items() if not name.startswith(".fewlabel")}
    result = json.loads(files.pop("result.json")) | {"seconds": None}
    return result, {name: name == "report.html" or hashlib.sha256(data).hexdigest() for name, data in files.items()}
