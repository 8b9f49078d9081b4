"""A video file as numbered frames: upright RGB pictures, decoded when they are asked for and never kept."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, dropwhile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewlabel.data.catalogue import Pack, stamp_of
from fewlabel.data.pixels.pictures import Unreadable, demand_room
from fewlabel.data.video.frame_index import FrameIndex, open_video, read_index, timed_packets

if TYPE_CHECKING:
    from av import Packet, VideoFrame

_ROUNDING = 0.0006  # Matroska rounds times to milliseconds, which must not move a frame into the interval before

_this_thread = threading.local()  # each has one open decoder, so that frames asked for in order are decoded once


@dataclass(frozen=True, eq=False)
class Clip(Pack):
    """``clip.mp4#N`` is its frame number N, from 0. One that is cut short has one more, which says so."""

    index: FrameIndex | None
    """None if no frame can be read."""
    problem: str
    """Why it cannot be read to its end. Empty if it can."""

    def sampled(self, fps: float) -> np.ndarray:
        """The number of the first frame in each ``1 / fps`` seconds. No frame is repeated to fill a gap."""
        if self.index is None:
            return np.zeros(1, np.int64)
        frames = len(self.index.shown)
        intervals = np.floor((self.index.seconds(np.arange(frames)) + _ROUNDING) * fps)
        return np.concatenate([np.unique(intervals, return_index=True)[1], np.arange(frames, self.count)])

    def seconds(self, number: int) -> float | None:
        return round(float(self.index.seconds(number)), 6) if self.index and number < len(self.index.shown) else None


def open_clip(path: str) -> Clip:
    """A file that cannot be read at all gives a clip of one frame, which says why."""
    try:
        index = read_index(path)
        version, problem = stamp_of(path, Path(path).stat()), index.cut_short
    except Unreadable as error:
        index, version, problem = None, 0, str(error)
    frames = len(index.shown) if index else 0

    def fetch(number: int) -> np.ndarray:
        if index is None or number >= frames:
            raise Unreadable(problem)
        decoder = getattr(_this_thread, "decoder", None)
        if decoder is None or decoder.index is not index:
            decoder = _this_thread.decoder = _Decoder(path, index)
        return decoder.picture(number)

    return Clip(path, version, frames + bool(problem), fetch, index, problem)


class _OpenVideo:
    def __init__(self, path: str, index: FrameIndex) -> None:
        self.path, self.index = path, index
        self._container, self.stream = open_video(path)

    def close(self) -> None:
        self._container.close()

    def decoded_from(self, key: int) -> Iterator[tuple[int, VideoFrame | int]]:
        """Each frame's number, and the frame. From any damage to the next key frame, the damaged one's number instead.

        The decoder would paint over the damage with parts of other frames, and pass that on to those that follow.
        """
        from av import FFmpegError

        shown, start, damaged = self.index.shown, self.index.keys_shown[key], None
        number, last = int(np.searchsorted(shown, start)) - 1, len(shown) - 1
        for time, packet in chain(self._packets_from(key), [(shown[last], None)]):  # None drains the decoder
            try:
                frames = self.stream.codec_context.decode(packet)
            except FFmpegError:
                demand_room()
                frames, damaged = [], min(int(np.searchsorted(shown, time)), last if damaged is None else damaged)
            for frame in frames:
                if self.index.in_decoding_order:
                    number += 1
                elif frame.pts is None or frame.pts < max(start, shown[0]):
                    continue
                else:
                    number = int(np.searchsorted(shown, frame.pts))
                if frame.is_corrupt:
                    damaged = number if damaged is None else damaged
                elif damaged is not None and frame.key_frame and number > damaged:
                    yield number - 1, damaged
                    damaged = None
                yield number, frame if damaged is None else damaged
        yield last, number + 1 if damaged is None else damaged

    def _packets_from(self, key: int) -> Iterator[tuple[int, Packet]]:
        """Some containers seek only roughly. If this one misses the key frame, it is read from its start."""
        from av import FFmpegError

        start = self.index.keys_shown[key]
        with suppress(FFmpegError):
            self._container.seek(int(min(start, self.index.keys_decoded[key])), stream=self.stream)
            packets = timed_packets(self._container, self.stream)
            first = next((pair for pair in packets if pair[1].is_keyframe and pair[0] >= start), None)
            if first and first[0] == start:
                return chain([first], packets)
        self.close()
        self._container, self.stream = open_video(self.path)
        packets = timed_packets(self._container, self.stream)
        return dropwhile(lambda pair: pair[0] != start or not pair[1].is_keyframe, packets)


class _Decoder:
    """Moves forward through a clip, and jumps wherever that is shorter."""

    def __init__(self, path: str, index: FrameIndex) -> None:
        self.index, self._video = index, _OpenVideo(path, index)
        weakref.finalize(self, self._video.close)  # PyAV's objects form cycles, and would stay open for long
        from av.video.reformatter import VideoReformatter

        self._to_rgb = VideoReformatter()
        self._frames: Iterator[tuple[int, VideoFrame | int]] = iter(())
        self._asked = len(index.shown)
        self._reached: tuple[int, VideoFrame | int] = -1, 0
        self._matrix: np.ndarray | None = None

    def picture(self, number: int) -> np.ndarray:
        index = self.index
        key = max(0, int(np.searchsorted(index.keys_shown, index.shown[number], "right")) - 1)
        if number < self._asked or index.keys_shown[key] > index.shown[min(self._reached[0] + 1, number)]:
            self._frames, self._reached = self._video.decoded_from(key), (-1, 0)
        self._asked = number
        while self._reached[0] < number:  # a packet that holds no whole frame is stood for by the next that does
            self._reached = next(self._frames)
        if isinstance(frame := self._reached[1], int):
            raise Unreadable(f"the video is damaged at {index.seconds(min(frame, number)):.2f} s")
        return self._upright(frame)

    def _upright(self, frame: VideoFrame) -> np.ndarray:
        """As a player shows it: with square pixels, turned and mirrored as the file says."""
        if self._matrix is None:  # once, since side data ties a frame into a cycle that only the collector frees
            stored = frame.side_data.get("DISPLAYMATRIX")
            whole = np.eye(3) if stored is None else np.frombuffer(bytes(stored), np.int32).reshape(3, 3)
            self._matrix = whole[:2, :2]
        width = max(1, round(frame.width * min(self._video.stream.sample_aspect_ratio or 1, 4)))
        pixels = self._to_rgb.reformat(frame, width, frame.height, "rgb24", threads=1).to_ndarray()
        (a, b), (c, d) = self._matrix.tolist()  # the pixel at x, y is shown at ax + cy, bx + dy
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])
