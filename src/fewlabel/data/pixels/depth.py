"""Bit depth: which values of a picture with more than 8 bits stand for black and for white."""

from typing import NamedTuple

import numpy as np

from fewlabel.data.settings import PixelRange

_WHOLE_WHITES = (255, 1023, 4095, 16383, 65535)  # the depths that cameras have
_OVERSHOOT = 0.1  # filters and resampling carry floats a little past their range
_STRAY = 0.0005  # the share of a picture that may be hot or dead pixels
_MEASURED_PIXELS = 250_000


class Levels(NamedTuple):
    """The values that some pictures have."""

    low: float
    high: float
    floats: bool
    type_white: float
    pictures: int

    @staticmethod
    def of(values: np.ndarray) -> "Levels":
        step = max(1, int((values.shape[0] * values.shape[1] / _MEASURED_PIXELS) ** 0.5))
        some = (values[..., :3] if values.ndim == 3 else values)[::step, ::step]
        some = some[np.isfinite(some)]
        some = some if some.size else np.zeros(1, values.dtype)
        low, high = np.quantile(some, [_STRAY, 1 - _STRAY], method="nearest").tolist()
        floats = values.dtype.kind == "f"
        return Levels(low, high, floats, 1 if floats and high <= 1 + _OVERSHOOT else white_of_type(some), 1)

    @staticmethod
    def joined(parts: list["Levels"]) -> "Levels":
        low, high, floats, white, pictures = zip(*parts, strict=True)
        return Levels(min(low), max(high), any(floats), max(white), sum(pictures))

    def pixel_range(self, stretch: bool = False) -> tuple[float, float]:
        """The usual range that holds these values. With ``stretch``, their own where that leaves them few shades."""
        low, high, slack = float(self.low), float(self.high), 1 + _OVERSHOOT * self.floats
        if is_signed(low, high):
            return (-1.0, 1.0) if 0.5 <= max(-low, high) <= slack else (low, high if high > low else 0.0)
        whites = (1, *_WHOLE_WHITES) if self.floats else _WHOLE_WHITES
        white = next((float(white) for white in whites if high <= slack * white), high)
        if stretch and 0 < high - low < white / 8:
            return (low if low > high / 2 else 0.0, high)
        return (0.0, high if self.floats and slack < high < 4 else white)

    def in_other_units(self, black: float, white: float) -> bool:
        """Whether no exposure explains the difference, as between fractions and values up to 255."""
        return white - black >= 100 * self.type_white or (black == 0 and white in (1, 255) and self.high > 16 * white)


def is_signed(low: float, high: float) -> bool:
    return low < -_OVERSHOOT * max(high, 0)


def white_of_type(values: np.ndarray) -> int:
    """1 for fractions, 65,535 for 16-bit values, otherwise 255."""
    if values.dtype == np.uint8:
        return 255
    if (values.dtype.kind, values.dtype.itemsize) == ("u", 2) or values.max() > 256:
        return 65535
    return 1 if values.dtype.kind in "fb" and values.max() <= 1.001 else 255


def to_bytes(values: np.ndarray, pixel_range: PixelRange) -> np.ndarray:
    """Values outside the range are clipped, and what is not a number is black. A fourth channel is opacity."""
    if values.dtype == np.uint8:
        return values
    if pixel_range == "type":
        pixel_range = 0, white_of_type(np.nan_to_num(values))
    black, white = Levels.of(values).pixel_range() if pixel_range == "auto" else pixel_range
    with np.errstate(over="ignore"):
        scaled = (values.astype(np.float32) - black) * (255 / (white - black))
    return np.rint(np.nan_to_num(scaled, copy=False)).clip(0, 255).astype(np.uint8)
