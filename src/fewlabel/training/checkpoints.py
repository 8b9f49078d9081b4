"""Atomic checkpoints, and stopping between steps when the user or a scheduler asks."""

import copy
import signal
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, Self

import torch

from fewlabel.errors import out_of_memory
from fewlabel.runtime import distributed
from fewlabel.runtime.files import replacing
from fewlabel.runtime.progress import say

_SHORTEST_INTERVAL = 15.0  # seconds
_SAVING_SHARE = 0.02  # of the time, at most


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


class Checkpoint:
    """Saves and restores its parts all alike. Without a path it does nothing. Only the first rank uses the file."""

    def __init__(self, path: Path | None, parts: Mapping[str, Stateful]) -> None:
        self.path, self.parts = path, parts
        self._due = time.monotonic() + _SHORTEST_INTERVAL

    def restore(self) -> int:
        """The number of steps already done."""
        if (saved := distributed.current().from_first(self._read)) is None:
            return 0
        fresh = copy.deepcopy(self._state())
        try:
            self._load(saved)
        except (RuntimeError, KeyError, ValueError) as error:
            if out_of_memory(error):
                raise
            say(f"The checkpoint {self.path} is from another release, so this part of the run starts again.")
            self._load(fresh)
            return 0
        return saved["done"]

    def _state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts.items()}

    def _load(self, state: Mapping[str, Any]) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(state[name])

    def _read(self) -> dict[str, Any] | None:
        if self.path is None or not self.path.exists():
            return None
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:  # torch raises errors of many types on a damaged file
            if out_of_memory(error):
                raise
            say(f"The checkpoint {self.path} is damaged, so this part of the run starts again.")
            return None

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, done: int) -> None:
        start = time.monotonic()
        if self.path is not None and distributed.current().first:
            with replacing(self.path) as temporary, temporary.open("wb") as file:
                try:
                    torch.save({"done": done} | self._state(), file)
                except RuntimeError as error:  # behind which torch hides a full disk
                    raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None
        self._due = time.monotonic() + max(_SHORTEST_INTERVAL, (time.monotonic() - start) / _SAVING_SHARE)


class Interrupts:
    """After ``defer``, the first Ctrl-C or SIGTERM only sets ``asked``, and interrupts when the block ends."""

    def __init__(self) -> None:
        self.asked = False
        self._previous: dict[signal.Signals, Any] = {}

    def defer(self) -> None:
        if not self._previous and threading.current_thread() is threading.main_thread():
            self._previous = {kind: signal.signal(kind, self._note) for kind in (signal.SIGINT, signal.SIGTERM)}

    def _note(self, kind: int, _: object) -> None:
        if self.asked and kind == signal.SIGINT:  # SIGTERM may come twice: from a scheduler, and from a parent
            raise KeyboardInterrupt
        self.asked = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        for kind, handler in self._previous.items():
            signal.signal(kind, handler)
        if self.asked and error is None:
            raise KeyboardInterrupt
