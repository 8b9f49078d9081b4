"""The frames of a clip for prediction: decoded in order, a few ahead of their use, and reduced to crops at once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from fewlabel.data.catalogue import Pack, fetch
from fewlabel.data.pixels.decoding import in_batches
from fewlabel.data.pixels.faces import Box
from fewlabel.data.pixels.pictures import NO_FACE, Unreadable
from fewlabel.data.video.clips import Clip
from fewlabel.data.video.tracks import Frame, Tracks, with_faces
from fewlabel.runtime.progress import say


class Shot(NamedTuple):
    """What one frame gives: the whole picture, or a crop for each face, or a problem."""

    key: str
    seconds: float | None
    problem: str
    pictures: Sequence[np.ndarray] = ()
    boxes: Sequence[Box] = ()
    tracks: Sequence[int] = ()


def shots(clip: Clip, keys: Sequence[str], side: int, tracks: Tracks | None) -> Iterator[Shot]:
    """With ``tracks``, of the faces in each frame."""
    packs: Mapping[str, Pack] = {clip.name: clip}

    def decoded(batch: Sequence[str]) -> Frame:
        (key,) = batch
        seconds = clip.seconds(int(key.rpartition("#")[2]))
        try:
            return Frame(key, seconds, Image.fromarray(np.asarray(fetch(key, packs))))
        except Unreadable as problem:
            return Frame(key, seconds, None, str(problem))

    frames, told = in_batches(decoded, keys, most=1, workers=1), False
    for frame in with_faces(frames) if tracks else frames:
        key, seconds, picture, boxes = frame.key, frame.seconds, frame.picture, [face.box for face in frame.faces]
        if picture is None or seconds is None:
            if not told or seconds is None:
                say(f"{clip.name}: {frame.problem}.")
            told = True
            yield Shot(key, seconds, frame.problem)
        elif tracks:
            crops = [face.crop(picture, side) for face in frame.faces]
            yield Shot(key, seconds, "" if crops else NO_FACE, crops, boxes, tracks.number(seconds, boxes))
        else:
            yield Shot(key, seconds, "", [np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))])
