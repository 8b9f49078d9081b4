"""Small video files whose frames say which they are."""

from fractions import Fraction

import av
import numpy as np


def numbered(number, width=64, height=48):
    """Eight stripes that spell ``number`` in binary, over a red corner that shows which way is up."""
    bits = np.array([number >> bit & 1 for bit in range(8)], np.uint8) * 200 + 20
    pixels = np.broadcast_to(np.repeat(bits, width // 8)[None, :, None], (height, width, 3)).copy()
    pixels[:16] = 0
    pixels[:16, :16, 0] = 255
    return pixels


def number_of(pixels):
    stripes = pixels[-4, pixels.shape[1] // 16 :: pixels.shape[1] // 8, 1] > 120
    return int(stripes @ 2 ** np.arange(8))


def write_clip(path, frames=30, rate=10, codec="libx264", times=None, prepare=None, options=None, container=None):
    """``frames`` are pictures, or how many numbered ones. ``times`` are in milliseconds."""
    frames = list(map(numbered, range(frames))) if isinstance(frames, int) else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=container or {}) as file:
        regular_keys = {"g": "10"} | ({} if codec in ("mjpeg", "libvpx-vp9") else {"sc_threshold": "0"})
        stream = file.add_stream(codec, rate, options=regular_keys | (options or {}))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = (times[number], Fraction(1, 1000)) if times else (number, 1 / Fraction(rate))
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def packets(path):
    """Where each packet lies in the file, its size, and when it is shown."""
    with av.open(str(path)) as file:
        return [(one.pos, one.size, float(one.pts * one.time_base)) for one in file.demux(video=0) if one.size]
