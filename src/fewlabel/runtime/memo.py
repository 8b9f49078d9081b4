"""Letting the runs of one study share what is slow to open, such as a listed folder or a loaded backbone."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Shelf = dict[str, dict[Hashable, Any]]

_shelf: ContextVar[Shelf | None] = ContextVar("shelf", default=None)


@contextmanager
def sharing(shelf: Shelf) -> Iterator[None]:
    """Within the block, ``shared`` keeps what it makes on ``shelf``."""
    token = _shelf.set(shelf)
    try:
        yield
    finally:
        _shelf.reset(token)


def is_sharing() -> bool:
    return _shelf.get() is not None


def shared[Made](kind: str, key: Hashable, make: Callable[[], Made], keep: int = 1) -> Made:
    """``make()``, or within ``sharing`` what it gave before. Of each kind, the ``keep`` last used are kept."""
    if (shelf := _shelf.get()) is None:
        return make()
    kept = shelf.setdefault(kind, {})
    if key in kept:
        kept[key] = kept.pop(key)
    else:
        if len(kept) >= keep:
            del kept[next(iter(kept))]  # before making the next, so that two backbones never fill the memory
        kept[key] = make()
    return kept[key]
