"""How `fewlabel check` and `fewlabel train --tune head` grow from 30,000 to 300,000 images, each from an empty cache.

    python benchmarks/scaling.py scratch-folder

The folder is filled with small generated JPEG files, once. Memory is the peak apart from mapped files (Linux only).
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import simplejpeg

from fewlabel.data.pictures import resized

CLASSES, SIDE, PER_FOLDER = 5, 32, 10_000
STEPS = 700  # of 448 pool images each, so that every one of 300,000 is drawn and embedded
FEWLABEL = [sys.executable, "-c", "from fewlabel.cli import main; main()"]


def make_images(folder, count, seed):
    """Random blobs, with one bright corner that tells the class. One in fifty repeats its neighbour."""
    if (folder / ".complete").exists():
        return folder
    rng = np.random.default_rng(seed)
    blobs = rng.integers(0, 200, (count, 8, 8, 3), np.uint8)
    for label in range(CLASSES):
        blobs[label::CLASSES, :2, label] += 55
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
    blobs[CLASSES::50] = blobs[:-CLASSES:50]
    for number, pixels in enumerate(resized(blobs, SIDE)):
        path = folder / f"class{number % CLASSES}" / f"{number}.jpg"
        path.write_bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels)))
    (folder / ".complete").touch()
    return folder


def measure(arguments):
    """Seconds, and peak bytes of anonymous memory."""
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w+") as log:
        arguments = [str(argument).replace("{scratch}", scratch) for argument in arguments]
        start, peak = time.perf_counter(), 0
        environment = {**os.environ, "FEWLABEL_CACHE": f"{scratch}/cache"}
        process = subprocess.Popen([*FEWLABEL, *arguments], env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max(peak, *(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon")), 0)
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        log.seek(0)
        print(log.read(), file=sys.stderr)
        if process.returncode:
            sys.exit(f"fewlabel {arguments[0]} failed")
        return seconds, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[30_000, 300_000])
    parser.add_argument("--commands", nargs="*", default=["check", "train"], choices=["check", "train"])
    parser.add_argument("--backbone", default="tiny")
    options = parser.parse_args()

    labelled, test = make_images(options.folder / "labelled", 500, 0), make_images(options.folder / "test", 3000, 1)
    pools = [
        make_images(options.folder / f"pool{n}", PER_FOLDER, 2 + n) for n in range(max(options.counts) // PER_FOLDER)
    ]
    for command in options.commands:
        first = None
        for count in options.counts:
            arguments = [command, labelled, "--test", test]
            arguments += [part for pool in pools[: count // PER_FOLDER] for part in ("--unlabelled", pool)]
            if command == "train":
                arguments += ["--tune", "head", "--backbone", options.backbone, "--size", SIDE, "--steps", STEPS]
                arguments += ["--method", "fixmatch", "--set", f"pool_limit={count}", "--out", "{scratch}/run"]
            seconds, peak = measure(arguments)
            first = first or seconds
            print(
                f"{command} {count:9,} images {seconds:7.1f} s {seconds / first:5.1f}x {peak / 1e9:5.2f} GB", flush=True
            )


if __name__ == "__main__":
    main()
