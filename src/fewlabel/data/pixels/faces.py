"""Finding, aligning and cropping faces, the same way for training and for prediction."""

from typing import NamedTuple, cast

import numpy as np
from PIL import Image, ImageOps
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from fewlabel.data.pixels.detector import detect
from fewlabel.data.pixels.pictures import NO_FACE, NO_MAIN_FACE, Raw, Unreadable, to_pixels
from fewlabel.data.settings import PixelRange
from fewlabel.runtime.array_cache import remembered

Box = tuple[int, int, int, int]
"""x, y, width and height, in pixels of the upright photograph."""

# Where the eyes, the nose and the corners of the mouth land in the crop, as x + iy. The frame is FER2013's.
_TEMPLATE = np.array([0.31 + 0.37j, 0.69 + 0.37j, 0.5 + 0.58j, 0.34 + 0.76j, 0.66 + 0.76j])
_MIDDLE = _TEMPLATE.mean()
_REFINEMENTS, _REFINING_SIDE = 2, 192
_FOLLOWING_SIDE = 160
_SETTLED = 0.15  # a followed face is looked at again if its crop has changed by this share of its side
_SEARCH_SIDES = (640, 160)  # the second finds a face that fills the frame, or one in a tiny picture
_MARGIN = 0.1
_VERSION = 2  # raise it whenever the same photograph would give other faces
_MAIN = 2.0  # the main face has this many times the area of the next


class Face(NamedTuple):
    box: Box
    corner: complex
    across: complex
    """The crop's top left corner and its top edge."""

    @property
    def area(self) -> int:
        return self.box[2] * self.box[3]

    def crop(self, photograph: Image.Image, side: int) -> np.ndarray:
        return _cut(photograph, self.corner, self.across, side)


def all_faces(
    raw: Raw, side: int, pixel_range: PixelRange = "auto", cached: bool = True
) -> list[tuple[Box, np.ndarray]]:
    """The box and the aligned crop of each face, largest first."""
    photograph, faces = _detected(raw, pixel_range, cached)
    return [(face.box, face.crop(photograph, side)) for face in faces]


def main_face(raw: Raw, side: int, pixel_range: PixelRange = "auto") -> np.ndarray:
    """The crop of the one face that a label for the whole photograph must be about."""
    photograph, faces = _detected(raw, pixel_range)
    if not faces:
        raise Unreadable(NO_FACE)
    if len(faces) > 1 and faces[0].area < _MAIN * faces[1].area:
        raise Unreadable(NO_MAIN_FACE)
    return faces[0].crop(photograph, side)


def _detected(raw: Raw, pixel_range: PixelRange, cached: bool = True) -> tuple[Image.Image, list[Face]]:
    """The photograph and its faces, which the cache keeps under a hash of its pixels."""
    pixels = np.ascontiguousarray(to_pixels(raw, 1 << 16, pixel_range))  # in full: a face may be a small part
    photograph = Image.fromarray(pixels).convert("RGB")

    def search() -> np.ndarray:
        return np.array([[*face.box, *_aligned(photograph, face)] for face in find_faces(photograph)], complex)

    def name() -> str:
        way = xxh3_64_intdigest(repr(pixels.shape).encode())
        return f"faces-{_VERSION}-{xxh3_64_hexdigest(pixels.data, way)}"

    rows = (remembered(name(), search) if cached else search()).tolist()
    faces = [Face(cast(Box, tuple(int(value.real) for value in box)), corner, across) for *box, corner, across in rows]
    return photograph, faces


def find_faces(photograph: Image.Image) -> list[Face]:
    for search_side in _SEARCH_SIDES:
        scale = search_side / max(photograph.size)
        if scale > 2 and search_side != _SEARCH_SIDES[-1]:
            continue
        size = max(1, round(photograph.width * scale)), max(1, round(photograph.height * scale))
        margin = round(_MARGIN * search_side)
        framed = ImageOps.expand(photograph.resize(size, Image.Resampling.BILINEAR, reducing_gap=2), margin)
        faces = []
        for x, y, width, height, *points in detect(np.asarray(framed)):
            corners = (np.array([[x, y], [x + width, y + height]]) - margin) / scale
            where = (np.reshape(points, (5, 2)) - margin) @ [1, 1j] / scale
            faces.append(Face(_box(photograph, corners), *_frame(where)))
        if faces := [face for face in faces if face.area]:
            return sorted(faces, key=lambda face: (-face.area, face.box))
    return []


def _aligned(photograph: Image.Image, face: Face) -> tuple[complex, complex]:
    """The detector understates a tilt, so it looks again at the face once that is nearly upright and of one size."""
    _, corner, across = face
    for _ in range(_REFINEMENTS):
        wide_corner, wide = corner - across * (0.5 + 0.5j), 2 * across
        seen = detect(_cut(photograph, wide_corner, wide, _REFINING_SIDE))[:, 4:].reshape(-1, 5, 2) @ [1, 1j]
        frames = [_frame(wide_corner + wide * points / _REFINING_SIDE) for points in seen]
        same_face = [
            (at, edge) for at, edge in frames if abs(at - corner + (edge - across) * _MIDDLE) < abs(across) / 4
        ]
        corner, across = next(iter(same_face), (corner, across))
    return corner, across


def followed(photograph: Image.Image, face: Face) -> Face | None:
    """The face that lies about where ``face`` does, aligned. It takes one quick look, or more if the face has moved."""
    found = None
    for _ in range(1 + _REFINEMENTS):
        _, corner, across = found or face
        step, near = 2 * across / _REFINING_SIDE, []  # the scale at which photographs are aligned, in a smaller window
        wide = step * _FOLLOWING_SIDE
        wide_corner = corner - (wide - across) * (0.5 + 0.5j)
        seen = detect(_glance(photograph, wide_corner, wide, _FOLLOWING_SIDE))
        for x, y, width, height, *points in seen:
            at, edge = _frame(wide_corner + step * (np.reshape(points, (5, 2)) @ [1, 1j]))
            centre = wide_corner + step * complex(x + width / 2, y + height / 2)
            box = _box(photograph, [centre.real, centre.imag] + np.outer([-0.5, 0.5], [width, height]) * abs(step))
            if box[2] and box[3] and (moved := abs(at - corner + (edge - across) * _MIDDLE)) < abs(across) / 2:
                near.append((moved + abs(edge - across), Face(box, at, edge)))
        if not near:
            break
        change, found = min(near, key=lambda pair: pair[0])
        if change < _SETTLED * abs(across):
            break
    return found


def _box(photograph: Image.Image, corners: np.ndarray) -> Box:
    (left, top), (right, bottom) = corners.clip(0, photograph.size).round().astype(int).tolist()
    return left, top, right - left, bottom - top


def _frame(landmarks: np.ndarray) -> tuple[complex, complex]:
    """The crop's top left corner and its top edge: the template turned, scaled and shifted by least squares."""
    template = _TEMPLATE - _MIDDLE
    across = complex(np.vdot(template, landmarks) / np.vdot(template, template))
    return complex(landmarks.mean() - across * _MIDDLE), across


def _cut(photograph: Image.Image, corner: complex, across: complex, side: int) -> np.ndarray:
    shrink = max(1, int(abs(across) / side / 2))  # a transform does not antialias, so it must not shrink much
    size = max(side, int(abs(across) / shrink))
    upright = _turned(photograph, corner, across, shrink, size, Image.Resampling.BICUBIC)
    return np.asarray(upright.resize((side, side), Image.Resampling.BICUBIC))


def _glance(photograph: Image.Image, corner: complex, across: complex, side: int) -> np.ndarray:
    """A rougher cut in a fraction of the time, which is good enough for the detector."""
    shrink = max(1, round(abs(across) / side))
    return np.asarray(_turned(photograph, corner, across, shrink, side, Image.Resampling.BILINEAR))


def _turned(
    photograph: Image.Image, corner: complex, across: complex, shrink: int, size: int, method: Image.Resampling
) -> Image.Image:
    corners = corner + across * np.array([0, 1, 1j, 1 + 1j])
    bounds = [(corners.real.min() - 2, corners.imag.min() - 2), (corners.real.max() + 3, corners.imag.max() + 3)]
    (left, top), (right, bottom) = np.clip(bounds, 0, photograph.size).astype(int).tolist()
    part = photograph.crop((left, top, right, bottom)).reduce(shrink)
    start, step = (corner - complex(left, top)) / shrink, across / shrink / size
    matrix = (step.real, -step.imag, start.real, step.imag, step.real, start.imag)
    return part.transform((size, size), Image.Transform.AFFINE, matrix, method)
