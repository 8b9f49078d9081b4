"""Following faces through a clip. Only where a face is counts, never what it looks like, so nobody is identified."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from PIL import Image

from fewlabel.data.pixels.detector import on_one_core
from fewlabel.data.pixels.faces import Box, Face, find_faces, followed

_SEARCH_SECONDS = 0.5  # searching a whole frame costs ten times as much as following a face
_HELD_PIXELS = 32_000_000  # of the frames that wait for the next search
_PATIENCE = 1.0  # seconds for which a face may go unseen and keep its track
_REACH = 1.0  # how many of its own widths a face may move from one sighting to the next


@dataclass
class Frame:
    key: str
    seconds: float | None
    picture: Image.Image | None
    """None if there is a problem."""
    problem: str = ""
    faces: list[Face] = field(default_factory=list)


def with_faces(frames: Iterable[Frame]) -> Iterator[Frame]:
    """The frames of one clip, in the same order, with their faces, largest first.

    A face is looked for where it was in the frame before. The whole frame is searched at intervals, and whenever a
    face is lost or there is none. A new face is then followed backwards, so it is not found late.
    """
    held: list[Frame] = []
    previous: list[Face] = []
    searched = latest = 0.0
    for frame in frames:
        if frame.picture is None or frame.seconds is None or not 0 < frame.seconds - latest <= _PATIENCE:
            _search(held)
            yield from _released(held)
            previous = []
        held.append(frame)
        if frame.picture is None or frame.seconds is None:
            continue
        _add(frame, previous)
        is_due = frame.seconds - searched >= _SEARCH_SECONDS
        is_full = len(held) * frame.picture.width * frame.picture.height >= _HELD_PIXELS
        if is_due or is_full or not previous or len(frame.faces) < len(previous):
            searched = frame.seconds
            _search(held)
            yield from _released(held)
        previous, latest = frame.faces, frame.seconds
    _search(held)
    yield from _released(held)


def _released(held: list[Frame]) -> Iterator[Frame]:
    while held:
        held[0].faces.sort(key=lambda face: (-face.area, face.box))
        yield held.pop(0)


@on_one_core()
def _search(frames: list[Frame]) -> None:
    """Add the new faces of the last frame, to it and to as many before it as show them."""
    if not frames or (last := frames[-1]).picture is None:
        return
    new = []
    for found in find_faces(last.picture):
        if _is_new(found, last) and _is_new(face := followed(last.picture, found) or found, last):
            last.faces.append(face)
            new.append(face)
    for frame in reversed(frames[:-1]):
        new = _add(frame, new)


@on_one_core()
def _add(frame: Frame, nearby: list[Face]) -> list[Face]:
    """Add to ``frame`` what has become of the faces of a neighbouring frame, and return those."""
    count = len(frame.faces)
    for known in nearby:
        if frame.picture and (face := followed(frame.picture, known)) and _is_new(face, frame):
            frame.faces.append(face)
    return frame.faces[count:]


def _is_new(face: Face, frame: Frame) -> bool:
    return all(_distance(face.box, other.box) > 0.4 for other in frame.faces)


def _distance(one: Box, other: Box) -> float:
    """Between the centres of two boxes, in their mean width."""
    centres = [complex(x + width / 2, y + height / 2) for x, y, width, height in (one, other)]
    return abs(centres[0] - centres[1]) * 2 / (one[2] + other[2])


class Tracks:
    """Numbers the faces of one clip, from 1. A number is never given to a second track."""

    def __init__(self) -> None:
        self._count = 0
        self._seen: dict[int, tuple[float, Box]] = {}
        self._latest = -1.0

    def number(self, seconds: float, boxes: list[Box]) -> list[int]:
        """The track of each box of the next frame. The closest pairs of an old and a new box are joined first."""
        since = min(seconds - _PATIENCE, self._latest)  # the frame before counts, however long ago it was taken
        self._seen = {track: seen for track, seen in self._seen.items() if since <= seen[0] <= seconds}
        pairs = sorted(
            (_distance(box, old), track, place)
            for track, (_, old) in self._seen.items()
            for place, box in enumerate(boxes)
            if 0.5 <= box[2] / old[2] <= 2
        )
        tracks = [0] * len(boxes)
        for distance, track, place in pairs:
            if distance <= _REACH and not tracks[place] and track not in tracks:
                tracks[place] = track
        for place, box in enumerate(boxes):
            if not tracks[place]:
                tracks[place] = self._count = self._count + 1
            self._seen[tracks[place]] = seconds, box
        self._latest = seconds
        return tracks
