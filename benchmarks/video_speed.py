"""Frames a second and peak memory of ``predict --faces`` on every frame of a 720p clip, and of one ten times longer.

    python benchmarks/video_speed.py small.onnx clip.mp4

A clip of another size is first scaled to 1280 x 720, and encoded as H.264 at 4 Mbit/s. The long clip is the short one
ten times over. Each time is that of the whole command, start-up included.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import av
from measuring import FEWLABEL, measure

WIDTH, HEIGHT, TIMES = 1280, 720, 10


def at_720p(source, target):
    with av.open(str(source)) as clip:
        pictures = clip.streams.video[0]
        if (pictures.codec_context.width, pictures.codec_context.height) == (WIDTH, HEIGHT):
            return source
        with av.open(str(target), "w") as file:
            stream = file.add_stream("libx264", pictures.average_rate, {"preset": "veryfast"})
            codec = stream.codec_context
            codec.width, codec.height, codec.bit_rate = WIDTH, HEIGHT, 4_000_000
            for frame in clip.decode(pictures):
                file.mux(stream.encode(frame.reformat(WIDTH, HEIGHT, interpolation="BICUBIC")))
            file.mux(stream.encode())
    return target


def repeated(source, target, times):
    with av.open(str(target), "w") as file:
        for turn in range(times):
            with av.open(str(source)) as clip:
                pictures = clip.streams.video[0]
                stream = file.streams[0] if turn else file.add_stream_from_template(pictures)
                for packet in filter(lambda packet: packet.size, clip.demux(pictures)):
                    shift = turn * pictures.duration
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    file.mux(packet)
    return target


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("clip", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        short = at_720p(arguments.clip, folder / "short.mp4")
        for title, clip in ("short", short), ("long", repeated(short, folder / "long.mp4", TIMES)):
            out = folder / f"{title}.csv"
            command = [*FEWLABEL, "predict", arguments.model, clip, "--faces", "--fps", 1000, "--out", out]
            took = measure(command, folder / "cache")
            with out.open(encoding="utf-8-sig") as file:
                rows = list(csv.DictReader(file))
            frames, faces = len({row["path"] for row in rows}), [row["track"] for row in rows if row["track"]]
            print(
                f"fewlabel, {title}: {frames:,} frames, {len(faces):,} faces in {len(set(faces))} tracks, "
                f"{took.seconds:.1f} s, {frames / took.seconds:.0f} frames a second, {took.gigabytes * 1000:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
