"""A quick way in for one picture in memory, such as a camera's frame. Listing it as a source takes milliseconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from xxhash import xxh3_64

from fewlabel.data.catalogue import Pack, fetch
from fewlabel.data.inputs import Chunk, Inputs
from fewlabel.data.pixels.pictures import Unreadable, resized, to_pixels
from fewlabel.data.pixels.pixel_ranges import PixelRanges
from fewlabel.data.readers.tables import IN_MEMORY
from fewlabel.model.outputs import as_images


@dataclass(frozen=True)
class _Frame(Inputs):
    """One picture, which needs no threads to decode it."""

    def chunks(self, count: int) -> Iterator[Chunk]:
        pixels = resized(np.asarray(fetch(self.keys[0], self.packs))[None], self.side)
        pixels = pixels if pixels.ndim == 4 else np.stack([pixels] * 3, 3)
        yield Chunk(self.keys, [""], None, as_images(pixels, self.keys), 1)


def open_frame(source: Any, side: int, faces: bool) -> Inputs | None:
    """What ``open_images`` would give, if the source is one picture of 8-bit grey or RGB."""
    alone = isinstance(source, list) or (isinstance(source, np.ndarray) and source.ndim > 2 and source.shape[-1] > 4)
    picture = source[0] if (alone or getattr(source, "ndim", 0) == 4) and len(source) == 1 else source
    if isinstance(picture, Image.Image) and picture.mode in ("L", "RGB"):
        try:
            picture = to_pixels(picture, 0)
        except Unreadable:
            return None
    if not (isinstance(picture, np.ndarray) and picture.dtype == np.uint8 and picture.shape[2:] in ((), (3,))):
        return None
    if picture.ndim < 2 or min(picture.shape[:2]) < 2:
        return None
    picture = np.ascontiguousarray(picture)
    digest = xxh3_64(repr((0, picture.shape)).encode())
    digest.update(picture.data)
    name = f"{IN_MEMORY}{digest.hexdigest()}"
    fields: Any = [f"{name}#0"], [], side, faces, {name: Pack(name, 0, 1, lambda _: picture)}, PixelRanges()
    return Inputs(*fields) if faces else _Frame(*fields)
