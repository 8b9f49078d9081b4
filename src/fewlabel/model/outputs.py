"""What any model makes of images, whether it is a saved one or an exported file."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from xxhash import xxh3_64_intdigest

from fewlabel.data.images import Images
from fewlabel.data.pixels.pictures import resized
from fewlabel.model.card import Card
from fewlabel.runtime.seeds import generator


class Outputs(NamedTuple):
    """A row for each image."""

    probabilities: np.ndarray
    strangeness: np.ndarray
    """Above zero where the image is unlike the training images."""
    embeddings: np.ndarray

    @property
    def unfamiliar(self) -> np.ndarray:
        return self.strangeness > 0

    @staticmethod
    def join(parts: Sequence["Outputs"], card: Card) -> "Outputs":
        if len(parts) == 1:
            return parts[0]
        none = Outputs(np.empty((0, len(card.classes))), np.empty(0, np.float32), np.empty((0, card.width), np.float32))
        return Outputs(*map(np.concatenate, zip(*parts or [none], strict=True)))


class Predictor(Protocol):
    @property
    def card(self) -> Card: ...

    @property
    def batch(self) -> int:
        """How many images it computes at once. Fewer are padded, since kernels of other shapes may round otherwise."""

    @property
    def on_cpu(self) -> bool: ...

    def in_batches_of(self, batch: int) -> "Predictor": ...

    def outputs(self, images: Images) -> Outputs: ...

    def probabilities(self, images: Images) -> np.ndarray: ...


def as_images(pixels: np.ndarray, keys: Sequence[str] | None = None) -> Images:
    """Of uint8 pictures ``[n, side, side, 3]``."""
    pixels, rows = np.ascontiguousarray(pixels), np.arange(len(pixels))
    hashes = np.array([xxh3_64_intdigest(picture.data) for picture in pixels], np.uint64)
    return Images.unlabelled(np.array(keys or rows, object), hashes, pixels.shape[1], [pixels], 0 * rows, rows)


def made_up_images(count: int, side: int) -> Images:
    """Smooth random pictures to try a model on, since a saved one comes without images."""
    return as_images(resized(generator("export check").integers(0, 256, (count, 4, 4, 3), np.uint8), side))
