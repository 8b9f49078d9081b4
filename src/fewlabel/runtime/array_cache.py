"""Small results that are slow to work out, kept in the cache."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import cache_folder, replacing


def remembered(name: str, work_out: Callable[[], np.ndarray], part: str = "checks") -> np.ndarray:
    """``work_out()``, or what it gave before. ``name`` must change whenever its result could."""
    path = cache_folder(part) / f"{name}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(path, allow_pickle=False)
    result = work_out()
    with suppress(FewlabelError), replacing(path) as temporary:  # a full disk costs only time
        np.save(temporary, result)
    return result
