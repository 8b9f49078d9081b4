"""What a label format does, and the questions that it writes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.data.images import Images
from fewlabel.data.readers.columns import Table
from fewlabel.data.settings import DataSettings


@dataclass(frozen=True)
class Questions:
    classes: list[str]
    keys: np.ndarray
    source: str
    token: str
    """Names the random draw that these are. Without one, the answers train but never vouch."""
    pictures: Callable[[], Images | None]
    """Gives the images that have no file of their own, among any others."""
    probabilities: np.ndarray | None = None
    """The model's. Questions that vouch have none, or a person might be led to agree."""

    def columns(self) -> dict[str, list[Any]]:
        count, shown = len(self.keys), self.probabilities
        return {
            "path": self.keys.tolist(),
            "label": [""] * count,
            "suggested": [""] * count if shown is None else [self.classes[guess] for guess in shown.argmax(1)],
            "confidence": [None] * count if shown is None else shown.max(1).round(4).tolist(),
            "source": [self.source] * count,
            "sampled": [self.token] * count,
        }

    @cached_property
    def previews(self) -> dict[str, np.ndarray | None]:
        """The pixels of each image that has no file, or None if they cannot be had."""
        return stored_pixels([key for key in self.keys if not Path(key).is_file()], self.pictures)

    @property
    def can_be_shown(self) -> bool:
        return all(pixels is not None for pixels in self.previews.values())


def stored_pixels(keys: list[str], pictures: Callable[[], Images | None]) -> dict[str, np.ndarray | None]:
    if not keys or (images := pictures()) is None:
        return dict.fromkeys(keys)
    row_of = {key: row for row, key in enumerate(images.keys)}
    return {key: images.pixels([row_of[key]])[0] if key in row_of else None for key in keys}


class LabelFormat(ABC):
    title: str
    """Of a file that it reads, as in "Read labels.csv as a table"."""
    writes: str
    """What its questions are called."""
    endings: tuple[str, ...]
    """Of the files that it may read. It writes the first."""

    @abstractmethod
    def read(self, path: Path, settings: DataSettings) -> Table | None:
        """A row for each label. None if the file turns out to be of another format."""

    @abstractmethod
    def write(self, questions: Questions, path: Path, inputs: Iterable[Path]) -> list[Path]:
        """Returns the files that it wrote. Each is ``guarded``, so that no input or answer is replaced."""

    def instructions(self) -> str | None:
        """How a person answers, unless by filling in the file."""
        return None

    def answers_file(self, questions: Path) -> Path:
        return questions

    def paths(self, table: Table, column: int, cells: list[str]) -> list[str]:
        """A column's cells, with the tool's addresses as paths. It sees every table, as a tool may export CSV too."""
        return cells

    def upload_key(self, path: str) -> str | None:
        """If the tool named this copy of an uploaded image, what is left of the image's own name."""
        return None

    def file_key(self, name: str) -> str:
        """What ``upload_key`` gives for the copy of a file of this name."""
        return name
