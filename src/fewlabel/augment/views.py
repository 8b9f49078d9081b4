"""Views: the random changes that an image goes through before a network sees it.

A view is a pure function of the pixels and of uniform numbers that the caller draws, so there is no generator state.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from fewlabel.augment import colour, geometry
from fewlabel.augment.choices import Operation, apply_chosen, between, identity, pick

#: Part of every recipe. Raise it whenever a view's output changes, so that cached features are not reused.
VERSION = 1
#: A CPU works through a batch in pieces of about this many bytes, whose temporaries stay in its cache.
_PIECE_BYTES = 1 << 22
_GPU_PIECE_BYTES = 1 << 26  # which only bounds the temporaries


@dataclass(frozen=True)
class View(ABC):
    """A subclass declares its parameters as fields, says how many numbers it ``draws``, and writes ``transform``."""

    #: How many uniform numbers each image needs.
    draws: ClassVar[int] = 0

    @property
    def recipe(self) -> str:
        """A stable text that names the view and all its parameters."""
        return f"{self!r} v{VERSION}"

    def __call__(self, images: Tensor, uniforms: np.ndarray) -> Tensor:
        """New uint8 images [N, 3, H, W], channels last in memory. Row i depends only on row i of both inputs."""
        if uniforms.shape != (len(images), self.draws):
            raise ValueError(f"{self!r} needs uniforms of shape {(len(images), self.draws)}, not {uniforms.shape}")
        result = torch.empty_like(images, memory_format=torch.channels_last)
        piece = max(1, (_PIECE_BYTES if images.is_cpu else _GPU_PIECE_BYTES) // images.shape[1:].numel())
        for start in range(0, len(images), piece):
            rows = slice(start, start + piece)
            planes = self.transform(images[rows].contiguous(), uniforms[rows].astype(np.float64))
            for channel in range(3):  # several times faster than one copy, whose inner loop would be 3 long
                result[rows, channel] = planes[:, channel]
        return result

    @abstractmethod
    def transform(self, images: Tensor, uniforms: np.ndarray) -> Tensor:
        """The view of at least one contiguous image. It must not write to ``images``."""


@dataclass(frozen=True)
class Plain(View):
    """The image as it is."""

    def __call__(self, images: Tensor, uniforms: np.ndarray) -> Tensor:
        return images.clone(memory_format=torch.channels_last)

    def transform(self, images: Tensor, uniforms: np.ndarray) -> Tensor:
        return images


@dataclass(frozen=True)
class Weak(View):
    """Mirror half the images, and shift by up to an eighth of the side, reflecting at the border."""

    mirror: bool
    draws: ClassVar[int] = 3

    def transform(self, images: Tensor, uniforms: np.ndarray) -> Tensor:
        reach = np.array(images.shape[2:]) // 8
        down, right = (pick(uniforms[:, :2], 2 * reach + 1) - reach).T
        return geometry.shift_and_mirror(images, down, right, self.mirror & (uniforms[:, 2] < 0.5))


@dataclass(frozen=True)
class Turned(View):
    """Another view, turned anticlockwise by some quarter turns. For square images."""

    view: View
    quarters: int

    @property
    def draws(self) -> int:  # type: ignore[override]
        return self.view.draws

    def transform(self, images: Tensor, uniforms: np.ndarray) -> Tensor:
        return self.view.transform(images, uniforms).rot90(self.quarters, (2, 3))


#: RandAugment's 14 operations, each with the range of its value in the continuous recipe.
RANDAUGMENT: dict[Operation, tuple[float, float]] = {
    identity: (0, 0),
    (lambda images, _: colour.autocontrast(images)): (0, 0),
    (lambda images, _: colour.equalize(images)): (0, 0),
    colour.brightness: (0.05, 0.95),
    colour.saturation: (0.05, 0.95),
    colour.contrast: (0.05, 0.95),
    colour.sharpness: (0.05, 0.95),
    colour.posterize: (4, 8),
    colour.solarize: (0, 256),
    geometry.rotate: (-30, 30),
    geometry.shear_x: (-0.3, 0.3),
    geometry.shear_y: (-0.3, 0.3),
    geometry.translate_x: (-0.3, 0.3),
    geometry.translate_y: (-0.3, 0.3),
}
MID_GREY = (127, 127, 127)


@dataclass(frozen=True)
class Jostled(View):
    """The weak view, tilted and zoomed a little, with a Cutout of up to a third of the side. Colours stay."""

    mirror: bool
    draws: ClassVar[int] = Weak.draws + 5

    def transform(self, images: Tensor, uniforms: np.ndarray) -> Tensor:
        for_weak, centres, rest = np.split(uniforms, [Weak.draws, Weak.draws + 2], axis=1)
        tilt, zoom, side = rest.T
        images = Weak(self.mirror).transform(images, for_weak)
        images = geometry.rotate(images, between(tilt, -12, 12), between(zoom, 0.9, 1.15))
        return geometry.cutout(images, np.rint(side * images.shape[3] / 3), centres, MID_GREY)


@dataclass(frozen=True)
class Strong(View):
    """RandAugment with Cutout and a weak view, in either of the two recipes that go by that name.

    ``continuous`` (TorchSSL's, and the expression study's) applies three operations of any strength, a Cutout of up
    to half the side, then the weak view. ``levelled`` (the FixMatch authors') applies the weak view, two operations
    that each run half the time at one of nine levels, then a Cutout of half the side.
    """

    mirror: bool
    recipe_name: Literal["continuous", "levelled"] = "continuous"
    draws: ClassVar[int] = Weak.draws + 2 + 8

    def __post_init__(self) -> None:
        if self.recipe_name not in ("continuous", "levelled"):
            raise ValueError(f"RandAugment is 'continuous' or 'levelled', not {self.recipe_name!r}")

    def transform(self, images: Tensor, uniforms: np.ndarray) -> Tensor:
        for_weak, centres, rest = np.split(uniforms, [Weak.draws, Weak.draws + 2], axis=1)
        weak, operations, width = Weak(self.mirror), list(RANDAUGMENT), images.shape[3]
        if self.recipe_name == "levelled":
            images = apply_chosen(weak.transform(images, for_weak), operations, *_levelled_choices(rest))
            return geometry.cutout(images, np.full(len(images), width // 2), centres, MID_GREY)
        images = apply_chosen(images, operations, *_continuous_choices(rest))
        images = geometry.cutout(images, np.rint(rest[:, 6] * width / 2), centres, (125, 123, 114))
        return weak.transform(images, for_weak)


def _continuous_choices(uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chosen = pick(uniforms[:, :3], len(RANDAUGMENT))
    low, high = np.array(list(RANDAUGMENT.values())).T
    return chosen, low[chosen] + (high - low)[chosen] * uniforms[:, 3:6]


def _levelled_choices(uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    which, runs, level, sign = np.split(uniforms, 4, axis=1)
    chosen = np.where(runs < 0.5, pick(which, len(RANDAUGMENT)), 0)
    level = 1 + pick(level, 9)
    signed = np.where(sign < 0.5, -level, level)
    factor, bits, threshold = 0.1 + 0.18 * level, 4 - 4 * level // 10, 256 - 256 * level // 10
    in_table_order = [0, 0, 0, *[factor] * 4, bits, threshold, 3 * signed, *[0.03 * signed] * 2, *[signed / 32] * 2]
    return chosen, np.choose(chosen, in_table_order)


_JITTER: list[Operation] = [
    identity,
    lambda images, level: colour.brightness(images, between(level, 0.6, 1.4)),
    lambda images, level: colour.contrast(images, between(level, 0.6, 1.4)),
    lambda images, level: colour.saturation(images, between(level, 0.6, 1.4)),
    lambda images, level: colour.hue(images, between(level, -0.1, 0.1)),
    lambda images, _: colour.grey(images).to(torch.uint8).expand_as(images),
]
_CROP_TRIES = 10


@dataclass(frozen=True)
class Contrastive(View):
    """SimCLR's view: a random resized crop, mirroring, colour jitter (80% of images) and greyscale (20%)."""

    mirror: bool
    smallest_area: float = 0.2
    draws: ClassVar[int] = 13 + 2 * _CROP_TRIES

    def transform(self, images: Tensor, uniforms: np.ndarray) -> Tensor:
        mirrored, jittered, greyed = (uniforms[:, :3] < (0.5 * self.mirror, 0.8, 0.2)).T
        order, levels, for_crop = np.split(uniforms[:, 3:], [4, 8], axis=1)
        images = geometry.enlarge(images, self._boxes(for_crop, *images.shape[2:]), "bilinear")
        flips: list[Operation] = [identity, lambda images, _: images.flip(3)]
        images = apply_chosen(images, flips, mirrored[:, None].astype(int), levels)
        chosen = np.column_stack([(1 + order.argsort(1)) * jittered[:, None], 5 * greyed])
        return apply_chosen(images, _JITTER, chosen, np.pad(levels, ((0, 0), (0, 1))))

    def _boxes(self, uniforms: np.ndarray, height: int, width: int) -> np.ndarray:
        """The first of several tries at an area and an aspect (3:4 to 4:3) that fits, or else the whole image."""
        corner, area, aspect = np.split(uniforms, [2, 2 + _CROP_TRIES], axis=1)
        area = between(area, self.smallest_area, 1) * height * width
        aspect = (4 / 3) ** between(aspect, -1, 1)
        tries = np.rint(np.sqrt(np.stack([area / aspect, area * aspect], axis=2))).astype(np.int64).clip(min=1)
        full = np.array([height, width])
        fits = (tries <= full).all(2)
        sizes = np.where(fits.any(1)[:, None], tries[np.arange(len(tries)), fits.argmax(1)], full)
        return np.column_stack([pick(corner, full - sizes + 1), sizes])
