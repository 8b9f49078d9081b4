"""The time and peak memory of a command, and generated images to run it on. Linux only."""

import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simplejpeg

from fewlabel.data.pixels.pictures import resized

CLASSES, SIDE = 5, 32
FEWLABEL = [sys.executable, "-m", "fewlabel"]


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak apart from mapped files, sampled every 20 ms."""
    output: str


def measure(command, cache):
    peak, start = 0, time.perf_counter()
    environment = os.environ | {"FEWLABEL_CACHE": str(cache)}
    command = [str(part) for part in command]
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def watch():
        nonlocal peak
        with suppress(OSError):  # it has ended
            while found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]) * 1024)
                time.sleep(0.02)

    threading.Thread(target=watch).start()
    output, messages = process.communicate()
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{messages}")
    return Measured(time.perf_counter() - start, peak / 1e9, output)


def make_images(folder, count, seed, tinted=False):
    """Random blobs, with one bright corner that tells the class. One in fifty repeats its neighbour.

    ``tinted`` also gives each class a colour, which even an untrained backbone tells apart.
    """
    if (folder / ".complete").exists():
        return folder
    rng = np.random.default_rng(seed)
    blobs = rng.integers(0, 200, (count, 8, 8, 3), np.uint8)
    for label in range(CLASSES):
        blobs[label::CLASSES, :2, label] += 55
        if tinted:
            blobs[label::CLASSES] = blobs[label::CLASSES] // 2 + 100 * (label >> np.arange(3) & 1)
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
    blobs[CLASSES::50] = blobs[:-CLASSES:50]
    for number, pixels in enumerate(resized(blobs, SIDE)):
        path = folder / f"class{number % CLASSES}" / f"{number}.jpg"
        path.write_bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels)))
    (folder / ".complete").touch()
    return folder
