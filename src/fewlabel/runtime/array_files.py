"""The arrays from which a killed run resumes."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.runtime import distributed
from fewlabel.runtime.files import replacing


def save_arrays(file: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(file) as temporary:
        np.savez(temporary, **arrays)


def load_arrays(file: Path) -> dict[str, Any] | None:
    """None if the file is absent or damaged: the work is then done again, with the same result."""
    return distributed.current().from_first(lambda: _read(file))  # so that all ranks resume at the same round


def _read(file: Path) -> dict[str, Any] | None:
    try:
        with file.open("rb") as opened, np.load(opened) as saved:
            return dict(saved)
    except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
        return None
