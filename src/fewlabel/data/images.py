"""A selection of decoded images, which is all that the layers above know of the user's data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Selection = np.ndarray | Sequence[int] | slice

_COLUMNS = ("keys", "hashes", "labels", "label_sources", "sampled", "groups", "block_numbers", "block_rows")


@dataclass(frozen=True, eq=False, repr=False)
class Images:
    """Selecting and joining copy no pixels: those stay in ``blocks``, as a rule mapped files of the store."""

    keys: np.ndarray
    """Strings: an absolute path, or ``source#index`` for an image with no file of its own."""
    hashes: np.ndarray
    """uint64, of the stored pixels."""
    labels: np.ndarray
    """int64 class numbers, -1 for none."""
    label_sources: np.ndarray
    """Strings: ``given``, ``asked``, ``model``, or empty where there is no label."""
    sampled: np.ndarray
    """Strings: which random sample of a pool the image was labelled for, or empty."""
    groups: np.ndarray
    """int64. Exact copies, near copies and the images of one subject share a group."""
    side: int
    blocks: tuple[np.ndarray, ...]
    block_numbers: np.ndarray
    block_rows: np.ndarray

    def __post_init__(self) -> None:
        for name in _COLUMNS:
            getattr(self, name).setflags(write=False)

    def __len__(self) -> int:
        return len(self.keys)

    def __repr__(self) -> str:
        return f"Images({len(self):,} of {self.side} px)"

    def __getitem__(self, selection: Selection) -> "Images":
        return replace(self, **{name: getattr(self, name)[_index(selection)] for name in _COLUMNS})

    def pixels(self, indices: Selection | None = None) -> np.ndarray:
        """A fresh uint8 array ``[n, side, side, 3]`` of all the images, or of those at ``indices``."""
        chosen = _index(slice(None) if indices is None else indices)
        numbers, rows = self.block_numbers[chosen], self.block_rows[chosen]
        pixels = np.empty((len(rows), self.side, self.side, 3), np.uint8)
        for place, (number, row) in enumerate(zip(numbers.tolist(), rows.tolist(), strict=True)):
            pixels[place] = self.blocks[number][row]
        return pixels

    def with_labels(self, labels: np.ndarray | Sequence[int], sources: np.ndarray | Sequence[str] | str) -> "Images":
        """The same images with other labels. ``sources`` is one word for all of them, or one for each."""
        numbers = np.array(labels, np.int64).reshape(len(self))
        words = np.where(numbers < 0, "", np.asarray(sources, object))
        return replace(self, labels=numbers, label_sources=words)

    @staticmethod
    def join(parts: Sequence["Images"]) -> "Images":
        """One selection after the other. Groups are comparable only if the parts came from one ``Data``."""
        if len({part.side for part in parts}) != 1:
            raise ValueError("Images.join needs at least one part, and all parts of one side")
        blocks = {id(block): block for part in parts for block in part.blocks}
        place = {identity: number for number, identity in enumerate(blocks)}
        columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
        columns["block_numbers"] = np.concatenate(
            [np.array([place[id(block)] for block in part.blocks], np.int64)[part.block_numbers] for part in parts]
        )
        return Images(side=parts[0].side, blocks=tuple(blocks.values()), **columns)

    @staticmethod
    def unlabelled(
        keys: np.ndarray,
        hashes: np.ndarray,
        side: int,
        blocks: Sequence[np.ndarray],
        numbers: np.ndarray,
        rows: np.ndarray,
    ) -> "Images":
        """Freshly decoded images: no labels yet, and only exact copies share a group."""
        hashes = np.ascontiguousarray(hashes)
        labels, sources = np.full(len(keys), -1, np.int64), np.full(len(keys), "", object)
        groups = (hashes >> np.uint64(1)).astype(np.int64)
        return Images(keys, hashes, labels, sources, sources, groups, side, tuple(blocks), numbers, rows)


def _index(selection: Selection) -> np.ndarray | slice:
    if isinstance(selection, slice):
        return selection
    index = np.atleast_1d(np.asarray(selection))
    return index if index.size else index.astype(np.int64)
