"""CTAugment (Berthelot et al., 2020): strong augmentation that learns which strengths leave images recognisable.

Each operation's strength is cut into bins, and each bin has a score. The scores are a plain array that the caller
keeps. A probe is the view of untouched scores, under which all bins are equally likely.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from torch import Tensor

from fewlabel.augment import colour, geometry
from fewlabel.augment.choices import Operation, apply_chosen, between, identity, pick
from fewlabel.augment.views import MID_GREY, View, Weak

DECAY = 0.99
THRESHOLD = 0.8
DEPTH = 2  # operations for each image


def _ranged(operation: Operation, low: float, high: float) -> Operation:
    return lambda images, levels: operation(images, between(levels[:, 0], low, high))


def _faded_in(change: Callable[[Tensor], Tensor]) -> Operation:
    return lambda images, levels: colour.blend(images, change(images), levels[:, 0])


def _cutout(images: Tensor, levels: np.ndarray) -> Tensor:
    sides = 1 + np.floor(0.499 * levels[:, 0] * min(images.shape[2:]))
    return geometry.cutout(images, sides, levels[:, 2:], MID_GREY)


def _zoom(filter_name: str) -> Operation:
    def zoom(images: Tensor, levels: np.ndarray) -> Tensor:
        full = np.array(images.shape[2:])
        trim = np.rint(levels[:, :1] / 4 * full).astype(np.int64)
        return geometry.enlarge(images, np.column_stack([trim, np.maximum(1, full - 2 * trim)]), filter_name)

    return zoom


def _rescale(images: Tensor, levels: np.ndarray) -> Tensor:
    zooms = [_zoom(name) for name in geometry.FILTERS]
    return apply_chosen(images, zooms, pick(levels[:, 1:2], len(zooms)), levels[:, None])


#: Each takes four levels in [0, 1) for each image: the strength, rescale's filter, and Cutout's centre.
OPERATIONS: dict[str, Operation] = {
    "identity": identity,
    "autocontrast": _faded_in(colour.autocontrast),
    "equalize": _faded_in(colour.equalize),
    "invert": _faded_in(Tensor.bitwise_not),
    "blur": _faded_in(colour.blur),
    "smooth": _faded_in(colour.smooth),
    "brightness": _ranged(colour.brightness, 0.1, 2),
    "colour": _ranged(colour.saturation, 0.1, 2),
    "contrast": _ranged(colour.contrast, 0.1, 2),
    "sharpness": _ranged(colour.sharpness, 0.1, 2),
    "rotate": _ranged(geometry.rotate, -45, 45),
    "shear x": _ranged(geometry.shear_x, -0.3, 0.3),
    "shear y": _ranged(geometry.shear_y, -0.3, 0.3),
    "translate x": _ranged(geometry.translate_x, -0.3, 0.3),
    "translate y": _ranged(geometry.translate_y, -0.3, 0.3),
    "posterize": _ranged(colour.posterize, 1, 9),
    "solarize": lambda images, levels: colour.solarize(images, pick(levels[:, 0], 256)),
    "cutout": _cutout,
    "rescale": _rescale,
}
#: The table of scores has a row for each operation's strength, and a last one for rescale's filter.
ROWS = [*OPERATIONS, "rescale filter"]
BINS = np.array([{"posterize": 8, "rescale filter": len(geometry.FILTERS)}.get(name, 17) for name in ROWS])


def initial_scores() -> np.ndarray:
    """A table [rows, 17] of ones, with zeros where a row has fewer bins."""
    return (np.arange(BINS.max()) < BINS[:, None]).astype(np.float32)


def updated_scores(scores: np.ndarray, probe: "CTAugment", uniforms: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Move the score of each bin that a probed image used towards the probability given to its true class."""
    scores = scores.copy()
    rows, bins, _ = probe.choices(uniforms)
    used = np.stack([rows[..., 0] != ROWS.index("identity"), rows[..., 0] == ROWS.index("rescale")], axis=2)
    for image, row, bin_ in zip(used.nonzero()[0], rows[used], bins[used], strict=True):
        scores[row, bin_] = DECAY * scores[row, bin_] + (1 - DECAY) * matches[image]
    return scores


@dataclass(frozen=True)
class CTAugment(View):
    """A weak view, then two operations at strengths whose scores are near the best, then perhaps a full Cutout."""

    mirror: bool
    scores: bytes  # the table as float32, which keeps the view hashable
    cutout: bool = False
    draws: ClassVar[int] = Weak.draws + 2 + 7 * DEPTH

    @classmethod
    def from_scores(cls, mirror: bool, scores: np.ndarray, cutout: bool = False) -> Self:
        return cls(mirror, scores.astype("<f4").tobytes(), cutout)

    @classmethod
    def probe(cls, mirror: bool) -> Self:
        return cls.from_scores(mirror, initial_scores())

    def chances(self) -> np.ndarray:
        """How likely each bin of each row is to be drawn."""
        scores = np.frombuffer(self.scores, "<f4").reshape(len(ROWS), -1).astype(np.float64)
        weights = (scores + 1 - DECAY) * initial_scores()
        weights[weights < THRESHOLD * weights.max(1, keepdims=True)] = 0
        return weights / weights.sum(1, keepdims=True)

    def choices(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The table's rows and bins [N, DEPTH, 2] for each strength and filter, and the levels [N, DEPTH, 4]."""
        draws = uniforms[:, Weak.draws + 2 :].astype(np.float64).reshape(len(uniforms), DEPTH, 7)
        which, for_bins, within_bins, centres = np.split(draws, [1, 3, 5], axis=2)
        rows = np.concatenate([pick(which, len(OPERATIONS)), np.full(which.shape, len(OPERATIONS))], axis=2)
        cumulative = self.chances().cumsum(1)[rows]
        bins = (cumulative <= for_bins[..., None] * cumulative[..., -1:]).sum(3)
        return rows, bins, np.concatenate([(bins + within_bins) / BINS[rows], centres], axis=2)

    def transform(self, images: Tensor, uniforms: np.ndarray) -> Tensor:
        rows, _, levels = self.choices(uniforms)
        images = Weak(self.mirror).transform(images, uniforms[:, : Weak.draws])
        images = apply_chosen(images, list(OPERATIONS.values()), rows[..., 0], levels)
        if not self.cutout:
            return images
        return _cutout(images, np.column_stack([np.ones((len(images), 2)), uniforms[:, Weak.draws : Weak.draws + 2]]))
