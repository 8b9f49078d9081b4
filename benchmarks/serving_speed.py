"""What one frame costs a loaded model, and how near `fewlabel predict` comes to bare onnxruntime.

    python benchmarks/serving_speed.py fer2013/train small.onnx [other models...]

The first model must be an exported one. Both commands are timed whole, start-up included, by their best of three.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import FEWLABEL, measure
from PIL import Image

import fewlabel

BARE = """
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np, onnxruntime
from PIL import Image
session = onnxruntime.InferenceSession(sys.argv[1])
files = [os.path.join(folder, name) for folder, _, names in os.walk(sys.argv[2]) for name in names]
for at in range(0, len(files), 32):
    session.run(None, {"images": np.stack([np.asarray(Image.open(f).convert("RGB")) for f in files[at : at + 32]])})
"""


def milliseconds(work, calls):
    times = []
    for call in calls:
        start = time.perf_counter()
        work(call)
        times.append(1000 * (time.perf_counter() - start))
    return np.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=3, help="of the two commands")
    options = parser.parse_args()
    files = sorted(options.images.rglob("*.jpg"))
    frames = np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files[:128]])

    print("| Model | One frame | Its share of 128 | Same result |\n|---|---|---|---|")
    for path in options.models:
        model = fewlabel.load(path)
        one = milliseconds(model.predict, frames[:21])
        share = milliseconds(model.predict, [frames] * (9 if one < 10 else 1)) / len(frames)
        same = (model.predict_proba(frames[:32])[3] == model.predict_proba(frames[3])).all()
        print(f"| {path.name} | {one:.2f} ms | {share:.2f} ms | {same} |", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        given = options.models[0], options.images
        commands = [sys.executable, "-c", BARE, *given], [*FEWLABEL, "predict", *given, "--out", f"{scratch}/p.csv"]
        seconds = [[measure(command, scratch).seconds for command in commands] for _ in range(options.repeats)]
    if seconds:
        bare, ours = len(files) / np.min(seconds, axis=0)
        print(f"Images a second: bare onnxruntime {bare:,.0f}, fewlabel predict {ours:,.0f} ({ours / bare:.0%})")


if __name__ == "__main__":
    main()
