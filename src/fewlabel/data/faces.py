"""Finding, aligning and cropping faces with YuNet, the same way for training and for prediction."""

import threading
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from fewlabel.data.pictures import NO_FACE, NO_MAIN_FACE, Raw, Unreadable, to_pixels
from fewlabel.errors import FewlabelError

Box = tuple[int, int, int, int]
"""x, y, width and height, in pixels of the upright photograph."""

# Where the eyes, the nose and the corners of the mouth land in the crop, as x + iy. The frame is FER2013's.
_TEMPLATE = np.array([0.31 + 0.37j, 0.69 + 0.37j, 0.5 + 0.58j, 0.34 + 0.76j, 0.66 + 0.76j])
_SEARCH_SIDES = (640, 160)  # the second finds a face that fills the frame, or one in a tiny picture
_MARGIN = 0.1
_CONFIDENCE = 0.7
_MAIN = 2.0  # the main face has this many times the area of the next

_detecting = threading.Lock()  # the detector has one buffer


class _Face(NamedTuple):
    box: Box
    landmarks: np.ndarray

    @property
    def area(self) -> int:
        return self.box[2] * self.box[3]


def all_faces(raw: Raw, side: int) -> list[tuple[Box, np.ndarray]]:
    """The box and the aligned crop of each face, largest first."""
    photograph = _photograph(raw)
    return [(face.box, _crop(photograph, face, side)) for face in _find(photograph)]


def main_face(raw: Raw, side: int) -> np.ndarray:
    """The crop of the one face that a label for the whole photograph must be about."""
    photograph = _photograph(raw)
    faces = _find(photograph)
    if not faces:
        raise Unreadable(NO_FACE)
    if len(faces) > 1 and faces[0].area < _MAIN * faces[1].area:
        raise Unreadable(NO_MAIN_FACE)
    return _crop(photograph, faces[0], side)


def require_detector() -> None:
    try:
        import yuface  # noqa: F401
    except ImportError as error:
        raise FewlabelError("--faces needs a face detector. Install it with: pip install 'fewlabel[faces]'") from error


def _photograph(raw: Raw) -> Image.Image:
    return Image.fromarray(to_pixels(raw, least_side=1 << 16)).convert("RGB")  # in full: a face may be a small part


def _find(photograph: Image.Image) -> list[_Face]:
    require_detector()
    import yuface

    for search_side in _SEARCH_SIDES:
        scale = search_side / max(photograph.size)
        if scale > 2 and search_side != _SEARCH_SIDES[-1]:
            continue
        size = max(1, round(photograph.width * scale)), max(1, round(photograph.height * scale))
        margin = round(_MARGIN * search_side)
        framed = ImageOps.expand(photograph.resize(size, Image.Resampling.BILINEAR, reducing_gap=2), margin)
        with _detecting:
            _, boxes, landmarks = yuface.detect(np.ascontiguousarray(np.asarray(framed)[..., ::-1]), _CONFIDENCE)
        faces = []
        for box, points in zip(boxes.astype(np.int16).tolist(), landmarks.astype(np.int16), strict=True):
            x, y, width, height = box
            corners = (np.array([[x, y], [x + width, y + height]]) - margin) / scale
            (left, top), (right, bottom) = corners.clip(0, photograph.size).round().astype(int).tolist()
            where = (points[0:10:2] - margin + 1j * (points[1:10:2] - margin)) / scale
            faces.append(_Face((left, top, right - left, bottom - top), where))
        if faces := [face for face in faces if face.area]:
            return sorted(faces, key=lambda face: (-face.area, face.box))
    return []


def _crop(photograph: Image.Image, face: _Face, side: int) -> np.ndarray:
    """Turn, scale and shift the template onto the landmarks by least squares, and cut out its frame."""
    template = _TEMPLATE - _TEMPLATE.mean()
    across = np.vdot(template, face.landmarks) / np.vdot(template, template)  # the frame's top edge
    corner = face.landmarks.mean() - across * _TEMPLATE.mean()
    size = int(np.clip(abs(across), side, 4096))  # cut at the face's own size, since a transform does not antialias
    step = across / size
    matrix = (step.real, -step.imag, corner.real, step.imag, step.real, corner.imag)
    upright = photograph.transform((size, size), Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)
    return np.asarray(upright.resize((side, side), Image.Resampling.BICUBIC))
