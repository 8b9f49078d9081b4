"""Opening a video file, and listing its frames from the packets alone. Nothing is decoded here."""

from __future__ import annotations

import errno
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewlabel.data import limits
from fewlabel.data.pixels.pictures import Unreadable, demand_room
from fewlabel.errors import needing_extra

if TYPE_CHECKING:
    from av import Packet, VideoStream
    from av.container import InputContainer

# FFmpeg goes by content, and would follow a playlist that is called clip.mp4 to whatever files or hosts it names.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg", "protocol_whitelist": "file"}
_SLACK = 0.5  # seconds by which a sound file's header may overstate its length


@dataclass(frozen=True)
class FrameIndex:
    """Times are in ticks of ``time_base``. A frame's number is its place in ``shown``."""

    time_base: Fraction
    shown: np.ndarray
    """When each frame is shown, ascending."""
    keys_shown: np.ndarray
    keys_decoded: np.ndarray
    """When each key frame is shown, and when it is decoded. Decoding can start only at one of them."""
    in_decoding_order: bool
    """AVI keeps no times of showing. Where frames are stored out of order, they must then be counted as they come."""
    cut_short: str
    """Where and why the file ends too early. Empty if it does not."""

    def seconds(self, numbers: np.ndarray | int) -> np.ndarray:
        """Counted from the first frame."""
        return (self.shown[numbers] - self.shown[0]) * float(self.time_base)


def open_video(path: str) -> tuple[InputContainer, VideoStream]:
    with needing_extra("video", "A video"):
        import av

    try:
        if not Path(path).is_file():
            raise Unreadable("file not found")
        _refuse_above(Path(path).stat().st_size, limits.VIDEO_BYTES, "bytes")
        container = av.open(Path(path), container_options=_CONTAINERS)
    except (OSError, av.FFmpegError) as error:
        demand_room()
        reason = error.strerror if error.errno == errno.EACCES else "not a video, or one with a damaged header"
        raise Unreadable(reason) from error
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.disposition & stream.disposition.attached_pic:
        raise Unreadable("a file without a video track")
    if (codec := stream.codec_context) is None:
        raise Unreadable("a video in a codec that FFmpeg cannot decode")
    _refuse_above(codec.width * codec.height, limits.VIDEO_PIXELS, "pixels a frame")
    codec.options = {"max_pixels": str(limits.VIDEO_PIXELS)}  # later frames may be larger
    codec.thread_count = 1  # or damage would be reported late, and for other frames
    return container, stream


def timed_packets(container: InputContainer, stream: VideoStream) -> Iterator[tuple[int, Packet]]:
    """Each packet of pictures and when it is shown, as far as the file can be read."""
    from av import FFmpegError

    try:
        for packet in container.demux(stream):
            packet.pts = packet.dts if packet.pts is None else packet.pts
            if packet.size and packet.pts is not None:
                yield packet.pts, packet
    except FFmpegError:
        demand_room()


def read_index(path: str) -> FrameIndex:
    container, stream = open_video(path)
    with container:
        tick = stream.time_base or 1
        time_base, declared = Fraction(tick.numerator, tick.denominator), _declared_seconds(container, stream)
        _refuse_above(declared / 3600, limits.VIDEO_HOURS, "hours")
        _refuse_above(stream.frames, limits.VIDEO_FRAMES, "frames")
        shown, keys_shown, keys_decoded = array("q"), array("q"), array("q")
        end, fault = 0, ""
        for time, packet in timed_packets(container, stream):
            if packet.is_keyframe:
                if keys_shown and time <= keys_shown[-1]:
                    fault = "its time stamps jump back"
                    break
                keys_shown.append(time)
                keys_decoded.append(time if packet.dts is None else packet.dts)
            # A trimmed file keeps some frames that are never shown, and a cut stream some that cannot be decoded.
            if keys_shown and time >= keys_shown[0] and not packet.is_discard:
                shown.append(time)
                end = max(end, time + (packet.duration or 0))
                _refuse_above(len(shown), limits.VIDEO_FRAMES, "frames")
        if not shown:
            raise Unreadable("a video without a frame that can be read")
        times = np.unique(shown)
        unordered = container.format.name == "avi" and stream.codec_context.has_b_frames
        length = float((end - times[0]) * time_base)
        _refuse_above(length / 3600, limits.VIDEO_HOURS, "hours")
        if not fault and float((end - min(times[0], 0)) * time_base) < declared - _SLACK:
            fault = f"it should last {declared:.2f} s"
        return FrameIndex(
            time_base,
            times,
            np.array(keys_shown),
            np.array(keys_decoded),
            unordered and np.array_equal(times, shown),
            fault and f"the video stops at {length:.2f} s: {fault}",
        )


def _declared_seconds(container: InputContainer, stream: VideoStream) -> float:
    """How long the header says that the pictures last, or 0. The file as a whole may last longer, for its sound."""
    if container.format.name == "avi":  # FFmpeg shortens the duration of a cut file, but not its count of frames
        return float(stream.frames * (stream.time_base or 0))
    if "matroska" in container.format.name:
        try:
            hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        except (KeyError, ValueError):
            return (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0
        return 3600 * hours + 60 * minutes + seconds
    return float((stream.duration or 0) * (stream.time_base or 0)) if "mp4" in container.format.name else 0


def _refuse_above(value: float, limit: int, unit: str) -> None:
    if value > limit:
        raise Unreadable(f"a video of more than the limit of {limit:,} {unit}")
