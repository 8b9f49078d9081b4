"""Small results that are slow to work out, kept in the cache."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import cache_folder, replacing


def remembered(name: str, work_out: Callable[[], np.ndarray], part: str = "checks") -> np.ndarray:
    """``work_out()``, or what it gave before. ``name`` must change whenever its result could."""
    if (result := recalled(name, part)) is None:
        remember(name, result := work_out(), part)
    return result


def recalled(name: str, part: str = "checks") -> np.ndarray | None:
    with suppress(OSError, ValueError, EOFError):
        return np.load(cache_folder(part) / f"{name}.npy", allow_pickle=False)
    return None


def remember(name: str, array: np.ndarray, part: str = "checks") -> None:
    """A full disk costs only time."""
    with suppress(FewlabelError), replacing(cache_folder(part) / f"{name}.npy") as temporary:
        np.save(temporary, array)
